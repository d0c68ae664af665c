// Collectives as reads and writes of pooled memory, so that their traffic is counted, not computed.
#include <algorithm>
#include <stdexcept>

#include "racktwin/emulator/pooled_memory.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

// The same run of values in every member's buffer.
class Piece {
 public:
  Piece(PooledMemory& pool, std::span<const Address> buffers, std::size_t offset, std::size_t count)
      : pool_(pool), count_(count) {
    for (const Address buffer : buffers) {
      addresses_.push_back(buffer + offset);
      gpus_.push_back(pool.place_of(buffer).index);
    }
  }

  // Leaves the sum with `owner`.
  void reduce_to(std::size_t owner, Algorithm algorithm) {
    if (uses_switch(algorithm)) return pool_.read_sum(gpus_[owner], addresses_, own(owner));
    for (std::size_t hop = 1; hop < members(); ++hop) {
      const std::size_t from = (owner + hop) % members();
      const std::size_t to = algorithm == Algorithm::direct ? owner : (from + 1) % members();
      add(from, to, own(to));
    }
  }

  void spread_from(std::size_t owner, Algorithm algorithm) {
    if (uses_switch(algorithm)) return pool_.multicast(gpus_[owner], addresses_, own(owner));
    for (std::size_t hop = 1; hop < members(); ++hop) {
      const std::size_t from = algorithm == Algorithm::direct ? owner : (owner + hop - 1) % members();
      pool_.write(gpus_[from], addresses_[(owner + hop) % members()], own(from));
    }
  }

  // Each member reads every buffer.
  void reduce_everywhere() {
    std::vector<std::vector<float>> sums(members(), std::vector<float>(count_));
    for (std::size_t to = 0; to < members(); ++to) {
      for (std::size_t from = 0; from < members(); ++from) add(from, to, sums[to]);
    }
    for (std::size_t to = 0; to < members(); ++to) std::ranges::copy(sums[to], own(to).begin());
  }

 private:
  std::size_t members() const { return gpus_.size(); }
  std::span<float> own(std::size_t member) const {
    return pool_.local(gpus_[member], addresses_[member], count_);
  }

  bool uses_switch(Algorithm algorithm) const {
    const auto is_near = [&](int gpu) { return pool_.domain_of(gpu) == pool_.domain_of(gpus_[0]); };
    return algorithm == Algorithm::in_switch && std::ranges::all_of(gpus_, is_near);
  }

  void add(std::size_t from, std::size_t to, std::span<float> sums) {
    received_.resize(count_);
    pool_.read(gpus_[to], addresses_[from], received_);
    add_scaled(received_, 1, sums);
  }

  PooledMemory& pool_;
  std::size_t count_;
  std::vector<Address> addresses_;
  std::vector<int> gpus_;
  std::vector<float> received_;
};

using Movement = void (Piece::*)(std::size_t owner, Algorithm algorithm);

void move_parts(PooledMemory& pool, std::span<const Address> buffers, std::span<const std::size_t> counts,
                Algorithm algorithm, Movement movement) {
  if (counts.size() != buffers.size()) throw std::invalid_argument("give one count for each buffer");
  if (algorithm == Algorithm::tree || algorithm == Algorithm::hierarchical) {
    throw std::invalid_argument("pooled memory's collectives are direct, ring or in_switch");
  }
  if (buffers.size() < 2) return;
  std::size_t offset = 0;
  for (std::size_t owner = 0; owner < buffers.size(); offset += counts[owner++]) {
    if (counts[owner] > 0) (Piece(pool, buffers, offset, counts[owner]).*movement)(owner, algorithm);
  }
}

}  // namespace

void reduce_scatter(PooledMemory& pool, std::span<const Address> buffers, std::span<const std::size_t> counts,
                    Algorithm algorithm) {
  move_parts(pool, buffers, counts, algorithm, &Piece::reduce_to);
}

void all_gather(PooledMemory& pool, std::span<const Address> buffers, std::span<const std::size_t> counts,
                Algorithm algorithm) {
  move_parts(pool, buffers, counts, algorithm, &Piece::spread_from);
}

void all_reduce(PooledMemory& pool, std::span<const Address> buffers, std::size_t count,
                Algorithm algorithm) {
  if (buffers.size() < 2 || count == 0) return;
  if (algorithm == Algorithm::direct) return Piece(pool, buffers, 0, count).reduce_everywhere();
  std::vector<std::size_t> counts(buffers.size(), count / buffers.size());
  std::fill_n(counts.begin(), count % buffers.size(), counts[0] + 1);
  reduce_scatter(pool, buffers, counts, algorithm);
  all_gather(pool, buffers, counts, algorithm);
}

}  // namespace racktwin::emulator
