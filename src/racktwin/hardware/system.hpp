#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/core/units.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/numerics/format.hpp"

namespace racktwin {

inline constexpr int kMostGpus = 1'000'000;
inline constexpr int kMostLinksPerGpu = 64;

// Oldest first. It decides which kernels, engine factors and launch settings apply. Blackwell's tensor cores
// also apply block scales themselves.
enum class Generation { hopper, blackwell };

struct Gpu {
  std::string name;
  Generation generation = Generation::blackwell;
  // The measured GPU whose fitted coefficients price this one: a file in data/kernels.
  std::string kernels;
  int multiprocessors = 0;
  Bytes hbm;
  BytesPerSecond hbm_bandwidth;
  // Dense rates. Zero where the GPU lacks the format.
  FlopsPerSecond fp4, fp8, bf16, fp32, fp64;
  Watts max_power;
  Watts idle_power;

  FlopsPerSecond rate(Arithmetic arithmetic) const;
  bool computes_in(Arithmetic arithmetic) const { return rate(arithmetic) > FlopsPerSecond(); }
  // What products with these weights run in: 16 bits where the GPU lacks tensor cores for the format.
  Arithmetic arithmetic_for(WeightFormat weights) const;
};

struct Cpu {
  std::string name;
  int cores = 0;
  Bytes memory;
  BytesPerSecond memory_bandwidth;
  // To the CPU's GPUs, one way and shared by them: NVLink-C2C on a superchip, otherwise PCIe.
  BytesPerSecond gpu_link_bandwidth;
  BytesPerSecond single_gpu_bandwidth;  // the most of that for one GPU
  Watts power;
  DollarsPerSecond per_terabyte;  // of memory that holds cache, beside the GPUs' price
};

// One operating system: a compute tray, or an HGX server.
struct Tray {
  int gpus = 0;
  int cpus = 0;
  // NICs, drives and fans, and an HGX board's switches.
  Watts other_power;
};

// A tray's drives that are free for data, together.
struct Ssd {
  Bytes capacity;
  BytesPerSecond read_bandwidth, write_bandwidth;
  DollarsPerSecond per_terabyte;
};

// One NVLink domain.
struct Nvlink {
  int compute_trays = 0;
  int switch_trays = 0;
  int switch_chips = 0;
  int links_per_gpu = 0;
  BytesPerSecond link_bandwidth;  // one way
  Watts switch_tray_power;
  // The fitted coefficients of this generation of links: a file in data/fabric.
  std::string coefficients;
  // An island is the compute trays that are one switch apart. Trunks as wide as its GPUs' links join it to
  // the other islands: directly where there are two, or through `spine_trays` of the switch trays.
  int islands = 1;
  int spine_trays = 0;
  Seconds trunk_latency;  // added on the way from one island to another

  BytesPerSecond gpu_bandwidth() const { return link_bandwidth * links_per_gpu; }
  int switch_trays_per_island() const { return (switch_trays - spine_trays) / islands; }
};

// The network between NVLink domains, with one NIC for each GPU: a fat tree with a rail for each GPU of a
// tray.
struct ScaleOut {
  BytesPerSecond nic_bandwidth;  // one way
  std::string coefficients;      // a file in data/fabric
  Seconds latency;               // one way, of a write that a GPU starts itself
  // Trays that share a leaf switch on each rail.
  int trays_per_leaf = 1;
  // A leaf's bandwidth to its NICs over its bandwidth to the spines.
  double oversubscription = 1;
};

struct Price {
  DollarsPerSecond per_gpu;
  std::string basis;
};

// A kind of machine. A cluster is any number of its NVLink domains on the scale-out network.
struct System {
  std::string name;
  std::string description;
  Gpu gpu;
  Cpu cpu;
  Tray tray;
  std::optional<Ssd> ssd;
  Nvlink nvlink;
  ScaleOut scale_out;
  int trays_per_rack = 0;
  // Power reaching the parts over power at the wall.
  double supply_efficiency = 1;
  Price price;
  std::vector<Figure> figures;

  int gpus_per_domain() const { return nvlink.compute_trays * tray.gpus; }
  int gpus_per_island() const { return gpus_per_domain() / nvlink.islands; }
  int gpus_per_rack() const { return trays_per_rack * tray.gpus; }
  // One way between a GPU and CPU memory, while every GPU of the tray copies.
  BytesPerSecond cpu_link_rate() const;
};

// The same trays, wired into NVLink domains of `gpus`, which is a whole number of trays and no more than now.
System with_domain(System system, int gpus);

// A built-in name or a TOML file.
System load_system(const std::string& name_or_path);
std::vector<std::string> system_names();

}  // namespace racktwin
