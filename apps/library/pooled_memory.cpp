#include "racktwin/emulator/pooled_memory.hpp"

// Last, since it brings names into racktwin that the headers above use for their own types.
#include "racktwin/pooled_memory.hpp"

namespace racktwin::v1 {
namespace {

emulator::PooledMemory& inner(const std::shared_ptr<void>& pool) {
  return *static_cast<emulator::PooledMemory*>(pool.get());
}

Algorithm algorithm_of(Collective how) {
  if (how == Collective::direct) return Algorithm::direct;
  return how == Collective::ring ? Algorithm::ring : Algorithm::in_switch;
}

// The pool lives as long as any of its allocations.
Allocation share(std::shared_ptr<void> pool, emulator::Allocation allocation) {
  struct Owner {
    std::shared_ptr<void> pool;
    emulator::Allocation allocation;
  };
  const Address address = allocation.address();
  return {address, std::make_shared<Owner>(Owner{std::move(pool), std::move(allocation)})};
}

}  // namespace

PooledMemory::PooledMemory(const std::string& system, int gpus)
    : pool_(std::make_shared<emulator::PooledMemory>(load_system(system), gpus)) {}

Allocation PooledMemory::allocate_hbm(int gpu, std::size_t count) {
  return share(pool_, inner(pool_).allocate(emulator::Place::hbm(gpu), count));
}

Allocation PooledMemory::allocate_cpu(int cpu, std::size_t count) {
  return share(pool_, inner(pool_).allocate(emulator::Place::cpu(cpu), count));
}

Allocation PooledMemory::allocate_striped(std::size_t count) {
  return share(pool_, inner(pool_).allocate_striped(count));
}

Allocation PooledMemory::allocate_near(int gpu, std::size_t count) {
  return share(pool_, inner(pool_).allocate_near(gpu, count));
}

std::span<float> PooledMemory::local(int gpu, Address address, std::size_t count) {
  return inner(pool_).local(gpu, address, count);
}

void PooledMemory::read(int gpu, Address from, std::span<float> values) {
  inner(pool_).read(gpu, from, values);
}

void PooledMemory::write(int gpu, Address to, std::span<const float> values) {
  inner(pool_).write(gpu, to, values);
}

void PooledMemory::multicast(int gpu, std::span<const Address> to, std::span<const float> values) {
  inner(pool_).multicast(gpu, to, values);
}

void PooledMemory::read_sum(int gpu, std::span<const Address> from, std::span<float> sums) {
  inner(pool_).read_sum(gpu, from, sums);
}

void PooledMemory::all_reduce(std::span<const Address> buffers, std::size_t count, Collective how) {
  emulator::all_reduce(inner(pool_), buffers, count, algorithm_of(how));
}

void PooledMemory::reduce_scatter(std::span<const Address> buffers, std::span<const std::size_t> counts,
                                  Collective how) {
  emulator::reduce_scatter(inner(pool_), buffers, counts, algorithm_of(how));
}

void PooledMemory::all_gather(std::span<const Address> buffers, std::span<const std::size_t> counts,
                              Collective how) {
  emulator::all_gather(inner(pool_), buffers, counts, algorithm_of(how));
}

Traffic PooledMemory::traffic() const {
  const emulator::Traffic& moved = inner(pool_).traffic();
  return {moved.local.value(), moved.nvlink.value(), moved.c2c.value(), moved.scale_out.value()};
}

}  // namespace racktwin::v1
