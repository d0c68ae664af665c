#pragma once

namespace racktwin {

enum class Collective { all_reduce, all_gather, reduce_scatter, alltoall, broadcast, sendrecv };

// Where the ranks of a communication group sit.
struct GroupSpan {
  int ranks = 1;
  // Of those, how many share each NVLink domain.
  int per_domain = 1;

  bool crosses_domains() const { return per_domain < ranks; }
  friend bool operator==(GroupSpan, GroupSpan) = default;
};

}  // namespace racktwin
