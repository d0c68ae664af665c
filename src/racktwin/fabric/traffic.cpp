#include "racktwin/fabric/traffic.hpp"

#include <algorithm>

namespace racktwin {
namespace {

// In the binary tree whose leaves are the odd nodes and whose root is 0.
std::size_t parent_of(std::size_t node, std::size_t nodes) {
  const std::size_t lowest_bit = node & (~node + 1);
  const std::size_t above = (node ^ lowest_bit) | (lowest_bit << 1);
  return above < nodes ? above : node ^ lowest_bit;
}

class Traffic {
 public:
  Traffic(Collective op, Bytes size, const RankPlaces& places) : op_(op), size_(size), places_(places) {
    for (const std::vector<int>& domain : places) {
      gpus_.insert(gpus_.end(), domain.begin(), domain.end());
      nics_ = std::min(nics_, domain.size());
    }
  }

  std::vector<Transfer> of(Algorithm algorithm) && {
    if (gpus_.size() < 2) return {};
    if (op_ == Collective::sendrecv) {
      shift(1, size_);
    } else if (op_ == Collective::alltoall || algorithm == Algorithm::direct) {
      for (std::size_t by = 1; by < gpus_.size(); ++by)
        shift(by, op_ == Collective::all_reduce ? size_ : part());
    } else if (algorithm == Algorithm::ring) {
      rings();
    } else if (algorithm == Algorithm::tree && op_ != Collective::all_reduce) {
      for (std::size_t by = 1; by < gpus_.size(); by *= 2)
        shift(by, part() * count(std::min(by, gpus_.size() - by)));
    } else {
      for (const std::vector<int>& domain : places_)
        algorithm == Algorithm::tree ? chain(domain) : in_switch(domain);
      trees();
    }
    return std::move(transfers_);
  }

 private:
  static double count(std::size_t number) { return static_cast<double>(number); }
  Bytes part() const { return size_ / count(gpus_.size()); }
  void send(int from, int to, Bytes size) { transfers_.push_back({{from}, {to}, size}); }

  void shift(std::size_t by, Bytes size) {
    for (std::size_t rank = 0; rank < gpus_.size(); ++rank)
      send(gpus_[rank], gpus_[(rank + by) % gpus_.size()], size);
  }

  void between_domains(std::size_t from, std::size_t to, Bytes size) {
    for (std::size_t nic = 0; nic < nics_; ++nic)
      send(places_[from][nic], places_[to][nic], size / count(nics_));
  }

  // Ring r leaves each domain through its rank r. A broadcast's rings stop short of the root.
  void rings() {
    const bool is_chain = op_ == Collective::broadcast;
    const Bytes sent = is_chain ? size_ : (size_ - part()) * (op_ == Collective::all_reduce ? 2 : 1);
    const bool crosses = places_.size() > 1;
    for (std::size_t domain = 0; domain < places_.size(); ++domain) {
      const std::vector<int>& gpus = places_[domain];
      for (std::size_t at = 0; at + (is_chain && !crosses ? 1 : 0) < gpus.size() && gpus.size() > 1; ++at)
        send(gpus[at], gpus[(at + 1) % gpus.size()],
             crosses && at < nics_ ? sent - sent / count(nics_) : sent);
      const std::size_t next = (domain + 1) % places_.size();
      if (crosses && (next != 0 || !is_chain)) between_domains(domain, next, sent);
    }
  }

  void chain(const std::vector<int>& gpus) {
    for (std::size_t at = 1; at < gpus.size(); ++at) {
      send(gpus[at], gpus[at - 1], size_);
      send(gpus[at - 1], gpus[at], size_);
    }
  }

  void in_switch(const std::vector<int>& gpus) {
    const Bytes own = size_ / count(gpus.size());
    const Bytes reduced = op_ == Collective::all_gather ? Bytes() : size_;
    const Bytes multicast = op_ == Collective::reduce_scatter ? Bytes() : size_;
    for (const int gpu : gpus) {
      const Endpoint switches{gpu, Endpoint::Kind::switches};
      transfers_.push_back({{gpu}, switches, reduced + own * (multicast / size_)});
      transfers_.push_back({switches, {gpu}, multicast + own * (reduced / size_)});
    }
  }

  // The second tree is the first mirrored, or moved on by one, so that its inner nodes are the first's
  // leaves.
  void trees() {
    const std::size_t domains = places_.size();
    const auto twin = [&](std::size_t node) {
      return domains % 2 == 0 ? domains - 1 - node : (node + 1) % domains;
    };
    for (std::size_t node = 1; node < domains; ++node) {
      const std::size_t parent = parent_of(node, domains);
      for (const auto& [a, b] : {std::pair(node, parent), std::pair(twin(node), twin(parent))}) {
        between_domains(a, b, size_ / 2);
        between_domains(b, a, size_ / 2);
      }
    }
  }

  Collective op_;
  Bytes size_;
  const RankPlaces& places_;
  std::vector<int> gpus_;
  std::size_t nics_ = kMostGpus;  // that every domain has
  std::vector<Transfer> transfers_;
};

}  // namespace

std::vector<Transfer> collective_traffic(Collective op, Algorithm algorithm, Bytes size,
                                         const RankPlaces& places) {
  if (size <= Bytes()) return {};
  return Traffic(op, size, places).of(algorithm);
}

}  // namespace racktwin
