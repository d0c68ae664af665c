#include "racktwin/hardware/system.hpp"

#include <algorithm>
#include <array>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

constexpr int kMostParts = 10'000;

int parts(const Settings& table, std::string_view key, int least = 1) {
  return static_cast<int>(table.count(key, least, kMostParts));
}

// `names` are in the order of the enumerators.
template <typename Choice>
Choice named(const Settings& table, std::string_view key, const auto& names) {
  const std::vector<std::string> known(names.begin(), names.end());
  return static_cast<Choice>(
      table.parsed(key, [&](std::string_view name) { return find_name(key, name, known); }));
}

// A file that gives dense_fp4 and no generation is Hopper's if the rate is zero and Blackwell's otherwise,
// whichever of the two its base says.
Generation read_generation(const Settings& table) {
  const Generation implied = table.quantity<FlopsPerSecond>("dense_fp4") > FlopsPerSecond()
                                 ? Generation::blackwell
                                 : Generation::hopper;
  if (!table.has("generation")) return implied;
  const auto stated = named<Generation>(table, "generation", kGenerationNames);
  if (stated > Generation::blackwell) return stated;

  const auto file_of = [&](std::string_view key) {
    const std::string where = table.where(key);  // file:line: key
    return where.substr(0, where.rfind(':', where.rfind(':') - 1));
  };
  // A file's own keys come before those of its base.
  const std::vector<std::string> keys = table.keys();
  const auto place_of = [&](std::string_view key) {
    return std::ranges::find(keys, fold_name(key), fold_name);
  };
  const bool is_older_than_rate =
      file_of("generation") != file_of("dense_fp4") && place_of("generation") > place_of("dense_fp4");
  return is_older_than_rate ? implied : stated;
}

Gpu read_gpu(const Settings& table) {
  Gpu gpu{.name = table.text("name"),
          .generation = read_generation(table),
          .kernels = table.text("kernels"),
          .multiprocessors = parts(table, "multiprocessors"),
          .hbm = table.positive<Bytes>("hbm"),
          .hbm_bandwidth = table.positive<BytesPerSecond>("hbm_bandwidth"),
          .fp4 = table.quantity<FlopsPerSecond>("dense_fp4"),
          .fp8 = table.quantity<FlopsPerSecond>("dense_fp8"),
          .bf16 = table.positive<FlopsPerSecond>("dense_bf16"),
          .fp32 = table.positive<FlopsPerSecond>("fp32"),
          .fp64 = table.positive<FlopsPerSecond>("fp64"),
          .max_power = table.positive<Watts>("max_power"),
          .idle_power = table.quantity<Watts>("idle_power")};
  if (table.has("software")) gpu.software = named<Software>(table, "software", kSoftwareNames);
  if (table.has("fp4_format")) gpu.fp4_format = table.parsed("fp4_format", parse_format);
  if (traits(gpu.fp4_format).element != Element::e2m1) table.fail("fp4_format", "give nvfp4 or mxfp4");
  if (gpu.idle_power > gpu.max_power) table.fail("idle_power", "this exceeds max_power; lower it");
  return gpu;
}

DollarsPerSecond terabyte_price(const Settings& table) {
  constexpr double kHoursInMonth = 730;
  return (table.has("usd_per_tb_month") ? table.number("usd_per_tb_month", 0, 1e6) : 0) / kHoursInMonth *
         kDollarPerHour;
}

Ssd read_ssd(const Settings& table) {
  return {table.positive<Bytes>("capacity"), table.positive<BytesPerSecond>("read_bandwidth"),
          table.positive<BytesPerSecond>("write_bandwidth"), terabyte_price(table)};
}

Cpu read_cpu(const Settings& table) {
  return {.name = table.text("name"),
          .cores = parts(table, "cores"),
          .memory = table.quantity<Bytes>("memory"),
          .memory_bandwidth = table.positive<BytesPerSecond>("memory_bandwidth"),
          .gpu_link_bandwidth = table.positive<BytesPerSecond>("gpu_link_bandwidth_one_way"),
          .single_gpu_bandwidth = table.positive<BytesPerSecond>("single_gpu_bandwidth_one_way"),
          .power = table.quantity<Watts>("power"),
          .per_terabyte = terabyte_price(table)};
}

Tray read_tray(const Settings& table) {
  const Tray tray{.gpus = static_cast<int>(table.count("gpus", 1, 100)),
                  .cpus = parts(table, "cpus"),
                  .other_power = table.quantity<Watts>("other_power")};
  if (tray.gpus % tray.cpus != 0)
    table.fail("cpus", "each CPU needs the same number of GPUs; give a divisor of gpus");
  return tray;
}

Nvlink read_nvlink(const Settings& table, const Tray& tray) {
  Nvlink nvlink{
      .name = table.text("name", Nvlink().name),
      .compute_trays = parts(table, "compute_trays"),
      .switch_trays = parts(table, "switch_trays", 0),
      .switch_chips = parts(table, "switch_chips", 0),
      .links_per_gpu = static_cast<int>(table.count("links_per_gpu", 1, kMostLinksPerGpu)),
      .link_bandwidth = table.positive<BytesPerSecond>("link_bandwidth_one_way"),
      .switch_tray_power = table.quantity<Watts>("switch_tray_power"),
      .coefficients = table.text("coefficients"),
      .islands = table.has("islands") ? parts(table, "islands") : 1,
      .spine_trays = table.has("spine_trays") ? parts(table, "spine_trays", 0) : 0,
      .trunk_latency = table.has("trunk_latency") ? table.quantity<Seconds>("trunk_latency") : Seconds()};
  if (nvlink.is_mesh() && (nvlink.compute_trays > 1 || nvlink.switch_trays > 0))
    table.fail("switch_chips", "a mesh is one tray with no switch trays; give the number of switch chips");
  if (nvlink.is_mesh() && nvlink.links_per_gpu % std::max(1, tray.gpus - 1) != 0)
    table.fail("links_per_gpu",
               "a mesh has the same links to each peer; give a multiple of the tray's gpus less one");
  if (nvlink.compute_trays % nvlink.islands != 0)
    table.fail("islands", "each island needs the same number of trays; give a divisor of compute_trays");
  if (nvlink.spine_trays > 0 && nvlink.spine_trays >= nvlink.switch_trays)
    table.fail("spine_trays", "these count among switch_trays; give fewer");
  if ((nvlink.switch_trays - nvlink.spine_trays) % nvlink.islands != 0)
    table.fail("switch_trays",
               "the islands cannot share these evenly; give spine_trays plus a multiple of islands");
  return nvlink;
}

ScaleOut read_scale_out(const Settings& table, const Tray& tray) {
  const int rails = table.has("rails") ? parts(table, "rails") : tray.gpus;
  if (tray.gpus % rails != 0)
    table.fail("rails", fmt::format("give a divisor of the tray's {} GPUs", tray.gpus));
  return {.kind = table.text("kind", "infiniband"),
          .nic_bandwidth = table.positive<BytesPerSecond>("nic_bandwidth_one_way"),
          .nics_per_gpu = table.has("nics_per_gpu") ? table.number("nics_per_gpu", 0.01, 64) : 1,
          .coefficients = table.text("coefficients"),
          .latency = table.quantity<Seconds>("latency"),
          .rails = rails,
          .trays_per_leaf = parts(table, "trays_per_leaf"),
          .oversubscription = table.number("oversubscription", 1, 1000)};
}

Price read_price(const Settings& table) {
  Price price{.per_gpu = table.number("usd_per_gpu_hour", 0, 1e6) * kDollarPerHour,
              .basis = "the system file"};
  for (const Figure& figure : table.figures()) price.basis = figure.source;
  return price;
}

}  // namespace

const char* name_of(Generation generation) {
  return kGenerationNames[static_cast<std::size_t>(generation)];
}

std::string measured_file(std::string_view stem, Software software) {
  if (software == Software::cuda) return std::string(stem);
  return fmt::format("{}-{}", stem, kSoftwareNames[static_cast<std::size_t>(software)]);
}

FlopsPerSecond Gpu::rate(Arithmetic arithmetic) const {
  switch (arithmetic) {
    case Arithmetic::fp4:
      return fp4;
    case Arithmetic::fp8:
      return fp8;
    case Arithmetic::bf16:
      return bf16;
    case Arithmetic::fp32:
      break;
  }
  return fp32;
}

Arithmetic Gpu::arithmetic_for(WeightFormat weights) const {
  const FormatTraits& format = traits(weights.format);
  const bool lacks_format = !computes_in(format.element_bits == 4 ? Arithmetic::fp4 : format.arithmetic);
  if (weights.weight_only || lacks_format) return Arithmetic::bf16;
  if (weights.format == fp4_format) return Arithmetic::fp4;
  return format.arithmetic == Arithmetic::fp4 ? Arithmetic::bf16 : format.arithmetic;
}

int System::trays_under_leaf() const {
  return std::max(1, scale_out.trays_per_leaf * scale_out.rails / tray.gpus);
}

BytesPerSecond System::cpu_link_rate() const {
  const BytesPerSecond shared = std::min(cpu.gpu_link_bandwidth, cpu.memory_bandwidth);
  return std::min(cpu.single_gpu_bandwidth, shared * tray.cpus / tray.gpus);
}

System load_system(const std::string& name_or_path) {
  const Settings file = open_settings("systems", "system", name_or_path);
  const Settings rack = file.table("rack");
  const Tray tray = read_tray(file.table("tray"));
  System system{.name = own_name(file, name_or_path),
                .description = file.text("description", ""),
                .default_engine = file.text("default_engine", ""),
                .gpu = read_gpu(file.table("gpu")),
                .cpu = read_cpu(file.table("cpu")),
                .tray = tray,
                .ssd = file.has("ssd") ? std::optional(read_ssd(file.table("ssd"))) : std::nullopt,
                .nvlink = read_nvlink(file.table("nvlink"), tray),
                .scale_out = read_scale_out(file.table("scale_out"), tray),
                .trays_per_rack = parts(rack, "compute_trays"),
                .supply_efficiency = rack.number("supply_efficiency", 0.5, 1),
                .price = read_price(file.table("price")),
                .figures = file.figures()};
  file.reject_unknown_keys();
  return system;
}

System with_domain(System system, int gpus) {
  if (gpus == system.gpus_per_domain()) return system;
  if (gpus % system.tray.gpus != 0 || gpus > system.gpus_per_island()) {
    throw InputError("{} cannot be wired into domains of {} GPUs; give a multiple of {} up to {}",
                     system.name, gpus, system.tray.gpus, system.gpus_per_island());
  }
  Nvlink& nvlink = system.nvlink;
  const Watts switch_power = nvlink.switch_tray_power * nvlink.switch_trays * gpus / system.gpus_per_domain();
  nvlink.switch_trays = nvlink.switch_trays_per_island();
  nvlink.switch_tray_power = switch_power / std::max(1, nvlink.switch_trays);
  nvlink.compute_trays = gpus / system.tray.gpus;
  nvlink.islands = 1;
  nvlink.spine_trays = 0;
  return system;
}

std::vector<std::string> system_names() {
  return builtin_names("systems");
}

}  // namespace racktwin
