#include "racktwin/emulator/pooled_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <stdexcept>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

// Large extents take host memory only where they are touched, so a rack's 13 TB can be allocated on a laptop.
std::shared_ptr<float> zeroed_values(std::size_t count) {
  constexpr std::size_t kMappedFrom = std::size_t{32} << 20;
  const std::size_t size = count * sizeof(float);
  if (count == 0) return nullptr;
  if (size < kMappedFrom) {
    void* values = std::calloc(count, sizeof(float));
    if (values == nullptr) throw std::bad_alloc();
    return {static_cast<float*>(values), [](float* held) { std::free(held); }};
  }
  void* pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    throw InputError("this host cannot map {} more; ask for less", show(Bytes(static_cast<double>(size))));
  }
  return {static_cast<float*>(pages), [size](float* held) { munmap(held, size); }};
}

Bytes size_of(std::size_t count, Format format) {
  return static_cast<double>(count) * bytes_per_element(format);
}

}  // namespace

void Allocation::Release::operator()(PooledMemory* pool) const {
  const auto begin = pool->extents_.lower_bound(first);
  const auto end = pool->extents_.upper_bound(first + count);
  for (auto each = begin; each != end; ++each)
    pool->used_[pool->slot(each->second.place)] -= each->second.size;
  pool->extents_.erase(begin, end);
}

PooledMemory::PooledMemory(const System& system, int gpus, int gpus_per_domain)
    : gpus_(gpus),
      gpus_per_domain_(gpus_per_domain > 0 ? gpus_per_domain : system.gpus_per_domain()),
      tray_(system.tray),
      hbm_(system.gpu.hbm),
      cpu_memory_(system.cpu.memory) {
  if (gpus < 1 || gpus > kMostGpus) throw InputError("a pool has 1 to {} GPUs", show_count(kMostGpus));
  used_.resize(gpus + cpus());
}

int PooledMemory::cpu_of(int gpu) const {
  const int cpus_per_domain = divide_up(gpus_per_domain_ * tray_.cpus, tray_.gpus);
  return domain_of(gpu) * cpus_per_domain + gpu % gpus_per_domain_ * tray_.cpus / tray_.gpus;
}

int PooledMemory::domain_of(Place place) const {
  return place.index / (place.kind == Place::Kind::hbm ? gpus_per_domain_ : cpu_of(gpus_per_domain_));
}

std::size_t PooledMemory::slot(Place place) const {
  const bool is_hbm = place.kind == Place::Kind::hbm;
  if (place.index < 0 || place.index >= (is_hbm ? gpus_ : cpus())) {
    throw std::out_of_range(fmt::format("the pool has no {} {}", is_hbm ? "GPU" : "CPU", place.index));
  }
  return place.index + (is_hbm ? 0 : gpus_);
}

const std::pair<const Address, PooledMemory::Extent>& PooledMemory::extent_at(Address address) const {
  if (auto found = extents_.upper_bound(address); found != extents_.begin()) {
    --found;
    if (address - found->first < found->second.count) return *found;
  }
  throw std::out_of_range(fmt::format("address {} is not allocated", address));
}

void PooledMemory::require_room(Place place, Bytes size, std::string_view purpose) const {
  const Bytes room = capacity(place) - used(place);
  if (size <= room) return;
  throw Infeasible("{} {} needs {} for {}, and has {} of its {} free: {} short",
                   place.kind == Place::Kind::hbm ? "GPU" : "CPU", place.index, show(size), purpose,
                   show(room), show(capacity(place)), show(size - room));
}

// Addresses are never used again, and a gap follows each allocation, so a stale or overrunning one is caught.
Allocation PooledMemory::claim(std::size_t count) {
  Allocation allocation;
  allocation.pool_ = {this, {next_, count}};
  next_ += count + 1;
  return allocation;
}

void PooledMemory::add_extent(Address address, Extent extent) {
  const Bytes now = used_[slot(extent.place)] += extent.size;
  if (extent.place.kind == Place::Kind::hbm) most_hbm_used_ = std::max(most_hbm_used_, now);
  extents_.emplace_hint(extents_.end(), address, std::move(extent));
}

Allocation PooledMemory::allocate_parts(std::span<const Part> parts, Format format,
                                        std::string_view purpose) {
  std::size_t count = 0;
  for (const Part& part : parts) {
    require_room(part.place, size_of(part.count, format), purpose);
    count += part.count;
  }
  Allocation allocation = claim(count);
  Address address = allocation.address();
  for (const Part& part : parts) {
    if (part.count == 0) continue;
    add_extent(address, {part.place, size_of(part.count, format), part.count, zeroed_values(part.count)});
    address += part.count;
  }
  return allocation;
}

Allocation PooledMemory::allocate(Place place, std::size_t count, Format format) {
  return allocate(place, count, size_of(count, format), "a buffer");
}

Allocation PooledMemory::allocate(Place place, std::size_t count, Bytes size, std::string_view purpose) {
  require_room(place, size, purpose);
  Allocation allocation = claim(count);
  if (count > 0 || size > Bytes())
    add_extent(allocation.address(), {place, size, count, zeroed_values(count)});
  return allocation;
}

Allocation PooledMemory::allocate_striped(std::size_t count, Format format) {
  std::vector<Part> parts;
  const auto stripes = static_cast<std::size_t>(gpus_);
  parts.reserve(stripes);
  for (std::size_t gpu = 0; gpu < stripes; ++gpu) {
    parts.push_back({Place::hbm(static_cast<int>(gpu)), count / stripes + (gpu < count % stripes ? 1 : 0)});
  }
  return allocate_parts(parts, format, "its stripe of a buffer");
}

Allocation PooledMemory::allocate_near(int gpu, std::size_t count, Format format) {
  std::vector<Part> parts;
  std::size_t left = count;
  const auto fill = [&](Place place) {
    const double room = std::floor((capacity(place) - used(place)) / bytes_per_element(format));
    parts.push_back({place, static_cast<double>(left) <= room ? left : static_cast<std::size_t>(room)});
    left -= parts.back().count;
  };
  const auto fill_from = [&](Place own, int places) {
    fill(own);
    for (Place other{own.kind, 0}; other.index < places; ++other.index) {
      if (other != own && domain_of(other) == domain_of(own)) fill(other);
    }
  };
  fill_from(Place::hbm(gpu), gpus_);
  fill_from(Place::cpu(cpu_of(gpu)), cpus());
  if (left > 0) {
    throw Infeasible("a buffer of {} does not fit the HBM and CPU memory of GPU {}'s domain: {} short",
                     show(size_of(count, format)), gpu, show(size_of(left, format)));
  }
  return allocate_parts(parts, format, "a buffer");
}

std::span<float> PooledMemory::local(int gpu, Address address, std::size_t count) const {
  if (count == 0) return {};
  const auto& [first, extent] = extent_at(address);
  if (extent.place != Place::hbm(gpu) || count > extent.count - (address - first)) {
    throw std::logic_error(fmt::format("GPU {} touched memory that is not its own", gpu));
  }
  return {extent.values.get() + (address - first), count};
}

// Calls visit(place, size, values, offset) for each part of the range that lies in one extent.
template <typename Visit>
void PooledMemory::for_each_run(Address address, std::size_t count, Visit visit) const {
  for (std::size_t done = 0; done < count;) {
    const auto& [first, extent] = extent_at(address + done);
    const std::size_t offset = address + done - first;
    const std::size_t run = std::min(count - done, extent.count - offset);
    const Bytes size = extent.size * static_cast<double>(run) / static_cast<double>(extent.count);
    visit(extent.place, size, std::span(extent.values.get() + offset, run), done);
    done += run;
  }
}

void PooledMemory::count_traffic(int gpu, Place place, Bytes size) {
  const bool is_own = slot(place) == slot(Place::hbm(gpu));
  if (place.kind == Place::Kind::cpu) traffic_.c2c += size;
  if (is_own) traffic_.local += size;
  if (is_own || place == Place::cpu(cpu_of(gpu))) return;
  (domain_of(place) == domain_of(gpu) ? traffic_.nvlink : traffic_.scale_out) += size;
}

void PooledMemory::require_switch(int gpu, Place place) const {
  if (place.kind != Place::Kind::hbm || domain_of(place) != domain_of(gpu)) {
    throw std::logic_error(fmt::format("GPU {}'s switch reaches only the HBM of its own domain", gpu));
  }
}

void PooledMemory::read(int gpu, Address from, std::span<float> values) {
  for_each_run(from, values.size(), [&](Place place, Bytes size, std::span<float> held, std::size_t offset) {
    count_traffic(gpu, place, size);
    std::ranges::copy(held, values.begin() + offset);
  });
}

void PooledMemory::write(int gpu, Address to, std::span<const float> values) {
  for_each_run(to, values.size(), [&](Place place, Bytes size, std::span<float> held, std::size_t offset) {
    count_traffic(gpu, place, size);
    std::ranges::copy(values.subspan(offset, held.size()), held.begin());
  });
}

void PooledMemory::multicast(int gpu, std::span<const Address> to, std::span<const float> values) {
  for (const Address& copy : to) {
    for_each_run(copy, values.size(),
                 [&](Place place, Bytes size, std::span<float> held, std::size_t offset) {
                   require_switch(gpu, place);
                   // The values cross the writer's link once.
                   if (&copy == to.data()) traffic_.nvlink += size;
                   if (held.data() != &values[offset])
                     std::ranges::copy(values.subspan(offset, held.size()), held.begin());
                 });
  }
}

void PooledMemory::read_sum(int gpu, std::span<const Address> from, std::span<float> sums) {
  std::vector<float> total(sums.size());
  for (const Address term : from) {
    for_each_run(term, sums.size(), [&](Place place, Bytes size, std::span<float> held, std::size_t offset) {
      require_switch(gpu, place);
      // The reader's own term goes up to the switch too.
      traffic_.nvlink += size;
      add_scaled(held, 1, std::span(total).subspan(offset, held.size()));
    });
  }
  std::ranges::copy(total, sums.begin());
}

}  // namespace racktwin::emulator
