#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "racktwin/fabric/fabric.hpp"

// One address space over every GPU's HBM and every CPU's memory. Addresses count values. The host keeps each
// value as a float; its format sets the bytes that it takes in memory and on a link. One thread at a time.
namespace racktwin::emulator {

using Address = std::uint64_t;

struct Place {
  enum class Kind { hbm, cpu };

  Kind kind = Kind::hbm;
  int index = 0;

  static Place hbm(int gpu) { return {Kind::hbm, gpu}; }
  static Place cpu(int cpu) { return {Kind::cpu, cpu}; }
  friend bool operator==(Place, Place) = default;
};

// Bytes moved by reads and writes. Another superchip's CPU memory lies behind NVLink and then C2C, and counts
// on both.
struct Traffic {
  Bytes local;
  Bytes nvlink;
  Bytes c2c;  // PCIe, on a system without NVLink-C2C
  Bytes scale_out;

  Bytes fabric() const { return nvlink + scale_out; }
};

class PooledMemory;

// Consecutive addresses, zero at first, and freed with this object. The pool must outlive it.
class Allocation {
 public:
  Allocation() = default;
  Address address() const { return pool_.get_deleter().first; }
  std::size_t size() const { return pool_.get_deleter().count; }

 private:
  friend class PooledMemory;
  struct Release {
    Address first;
    std::size_t count;
    void operator()(PooledMemory* pool) const;
  };
  std::unique_ptr<PooledMemory, Release> pool_;
};

// A request that does not fit throws Infeasible, with the shortfall. An address that is not allocated, or a
// GPU or CPU that does not exist, throws std::out_of_range.
class PooledMemory {
 public:
  // GPUs fill one NVLink domain after another, `gpus_per_domain` in each; by default all that it has.
  PooledMemory(const System& system, int gpus, int gpus_per_domain = 0);
  PooledMemory(const PooledMemory&) = delete;
  PooledMemory& operator=(const PooledMemory&) = delete;

  int gpus() const { return gpus_; }
  int cpus() const { return cpu_of(gpus_ - 1) + 1; }
  int cpu_of(int gpu) const;
  int domain_of(int gpu) const { return gpu / gpus_per_domain_; }
  Bytes capacity(Place place) const { return place.kind == Place::Kind::hbm ? hbm_ : cpu_memory_; }
  Bytes used(Place place) const { return used_[slot(place)]; }
  Bytes most_hbm_used() const { return most_hbm_used_; }
  Place place_of(Address address) const { return extent_at(address).second.place; }
  const Traffic& traffic() const { return traffic_; }

  Allocation allocate(Place place, std::size_t count, Format format = Format::fp32);
  // For values of any packing. With a `count` of zero it takes capacity for data that the host holds
  // elsewhere, such as weights that replicas share.
  Allocation allocate(Place place, std::size_t count, Bytes size, std::string_view purpose);
  // Equal parts in every GPU's HBM, in order.
  Allocation allocate_striped(std::size_t count, Format format = Format::fp32);
  // Fills the GPU's HBM, then its peers' in the domain, its own CPU's memory, and the domain's other CPUs'.
  Allocation allocate_near(int gpu, std::size_t count, Format format = Format::fp32);
  void require_room(Place place, Bytes size, std::string_view purpose) const;

  // For a GPU to compute on. Throws std::logic_error unless the values lie in its own HBM.
  std::span<float> local(int gpu, Address address, std::size_t count) const;

  // By `gpu`, anywhere in the pool.
  void read(int gpu, Address from, std::span<float> values);
  void write(int gpu, Address to, std::span<const float> values);
  // The switch copies one write to HBM all over the GPU's domain, or sums what it reads there, in order.
  void multicast(int gpu, std::span<const Address> to, std::span<const float> values);
  void read_sum(int gpu, std::span<const Address> from, std::span<float> sums);

 private:
  friend class Allocation;
  struct Extent {
    Place place;
    Bytes size;
    std::size_t count = 0;
    std::shared_ptr<float> values;
  };
  struct Part {
    Place place;
    std::size_t count = 0;
  };

  std::size_t slot(Place place) const;
  int domain_of(Place place) const;
  const std::pair<const Address, Extent>& extent_at(Address address) const;
  Allocation claim(std::size_t count);
  void add_extent(Address address, Extent extent);
  Allocation allocate_parts(std::span<const Part> parts, Format format, std::string_view purpose);
  void count_traffic(int gpu, Place place, Bytes size);
  void require_switch(int gpu, Place place) const;
  template <typename Visit>
  void for_each_run(Address address, std::size_t count, Visit visit) const;

  int gpus_;
  int gpus_per_domain_;
  Tray tray_;
  Bytes hbm_;
  Bytes cpu_memory_;
  std::vector<Bytes> used_;
  Bytes most_hbm_used_;
  std::map<Address, Extent> extents_;
  Address next_ = 1;
  Traffic traffic_;
};

// In place, over one whole buffer in the HBM of each member. Member i's part of a buffer is the next
// `counts[i]` values. Sums take a fixed order, and all members get the same bits. The algorithm is direct,
// ring or in_switch; a switch reaches only its own domain, so a wider group takes the ring in its place.
void all_reduce(PooledMemory& pool, std::span<const Address> buffers, std::size_t count, Algorithm algorithm);
void reduce_scatter(PooledMemory& pool, std::span<const Address> buffers, std::span<const std::size_t> counts,
                    Algorithm algorithm);
void all_gather(PooledMemory& pool, std::span<const Address> buffers, std::span<const std::size_t> counts,
                Algorithm algorithm);

}  // namespace racktwin::emulator
