#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/core/units.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/numerics/format.hpp"

namespace racktwin {

inline constexpr int kMostGpus = 1'000'000;
inline constexpr int kMostLinksPerGpu = 64;

// Oldest first. It decides which kernels, engine factors and launch settings apply. From Blackwell on, tensor
// cores also apply block scales themselves.
enum class Generation { hopper, blackwell, cdna4 };
inline constexpr std::array kGenerationNames = {"hopper", "blackwell", "cdna4"};
const char* name_of(Generation generation);

// What a GPU is programmed through. Launch files, training, NCCL's logs and DCGM's metrics are CUDA's alone.
enum class Software { cuda, rocm };
inline constexpr std::array kSoftwareNames = {"cuda", "rocm"};
// Each has its own files of what was measured: `stem`, or `stem`-rocm.
std::string measured_file(std::string_view stem, Software software);

struct Gpu {
  std::string name;
  Generation generation = Generation::blackwell;
  Software software = Software::cuda;
  // The measured GPU whose fitted coefficients price this one: a file in data/kernels.
  std::string kernels;
  int multiprocessors = 0;
  Bytes hbm;
  BytesPerSecond hbm_bandwidth;
  // Dense rates. Zero where the GPU lacks the format.
  FlopsPerSecond fp4, fp8, bf16, fp32, fp64;
  Format fp4_format = Format::nvfp4;  // the one that engines multiply at the FP4 rate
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

// One NVLink domain, or its like.
struct Nvlink {
  std::string name = "NVLink";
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

  // Without switches, a GPU's links are divided evenly among the other GPUs of its tray.
  bool is_mesh() const { return switch_chips == 0; }
  // To all of its peers together.
  BytesPerSecond gpu_bandwidth() const { return link_bandwidth * links_per_gpu; }
  int switch_trays_per_island() const { return (switch_trays - spine_trays) / islands; }
};

// The network between NVLink domains: a fat tree.
struct ScaleOut {
  std::string kind;              // a file in data/networks
  BytesPerSecond nic_bandwidth;  // one way
  double nics_per_gpu = 1;
  std::string coefficients;  // a file in data/fabric
  Seconds latency;           // one way, of a write that a GPU starts itself
  // Leaf switches that a tray's NICs are divided among.
  int rails = 1;
  // Trays that share a leaf switch where each GPU has its own rail. With fewer rails, fewer trays fill it.
  int trays_per_leaf = 1;
  // A leaf's bandwidth to its NICs over its bandwidth to the spines.
  double oversubscription = 1;

  BytesPerSecond gpu_bandwidth() const { return nic_bandwidth * nics_per_gpu; }
};

struct Price {
  DollarsPerSecond per_gpu;
  std::string basis;
};

// A kind of machine. A cluster is any number of its NVLink domains on the scale-out network.
struct System {
  std::string name;
  std::string description;
  std::string default_engine;  // empty where the usual one runs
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
  int trays_under_leaf() const;
  // One way between a GPU and CPU memory, while every GPU of the tray copies.
  BytesPerSecond cpu_link_rate() const;
};

// The same trays, wired into NVLink domains of `gpus`, which is a whole number of trays and no more than now.
System with_domain(System system, int gpus);

// A built-in name or a TOML file.
System load_system(const std::string& name_or_path);
std::vector<std::string> system_names();

}  // namespace racktwin
