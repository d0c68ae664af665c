#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

// One address space of floats over every GPU's HBM and every CPU's memory, which counts the bytes on each
// kind of link. For one thread at a time.
//
// An unknown system, or an allocation that does not fit, throws std::runtime_error. An address that is not
// allocated, or a GPU or CPU that does not exist, throws std::out_of_range.
#pragma GCC visibility push(default)
namespace racktwin::v1 {

using Address = std::uint64_t;

// Consecutive addresses, zero at first. They are freed with the last copy of this.
struct Allocation {
  Address address = 0;
  std::shared_ptr<void> owner;
};

struct Traffic {
  double local_bytes = 0;
  double nvlink_bytes = 0;
  double c2c_bytes = 0;
  double scale_out_bytes = 0;
};

// A switch reaches only its own NVLink domain, so a wider group takes the ring in its place.
enum class Collective { direct, ring, in_switch };

class PooledMemory {
 public:
  // `system` is a built-in name or a TOML file.
  PooledMemory(const std::string& system, int gpus);
  PooledMemory(const PooledMemory&) = delete;
  PooledMemory& operator=(const PooledMemory&) = delete;

  Allocation allocate_hbm(int gpu, std::size_t count);
  Allocation allocate_cpu(int cpu, std::size_t count);
  // Equal parts in every GPU's HBM, in order.
  Allocation allocate_striped(std::size_t count);
  // Fills the GPU's HBM, then its peers' in the domain, its own CPU's memory, and the domain's other CPUs'.
  Allocation allocate_near(int gpu, std::size_t count);

  // For a GPU to compute on. Throws std::logic_error unless the values lie in its own HBM.
  std::span<float> local(int gpu, Address address, std::size_t count);

  // By `gpu`, anywhere in the pool.
  void read(int gpu, Address from, std::span<float> values);
  void write(int gpu, Address to, std::span<const float> values);
  // The switch copies one write to HBM all over the GPU's domain, or sums what it reads there.
  void multicast(int gpu, std::span<const Address> to, std::span<const float> values);
  void read_sum(int gpu, std::span<const Address> from, std::span<float> sums);

  // In place, over one whole buffer in the HBM of each member, whose part is the next `counts[i]` values.
  void all_reduce(std::span<const Address> buffers, std::size_t count, Collective how);
  void reduce_scatter(std::span<const Address> buffers, std::span<const std::size_t> counts, Collective how);
  void all_gather(std::span<const Address> buffers, std::span<const std::size_t> counts, Collective how);

  Traffic traffic() const;

 private:
  std::shared_ptr<void> pool_;
};

}  // namespace racktwin::v1
#pragma GCC visibility pop

namespace racktwin {
using namespace v1;
}
