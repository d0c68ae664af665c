#include "racktwin/training/question.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::training {

// TensorRT-LLM's GEMMs are cuBLAS's and CUTLASS's, which Transformer Engine calls too.
Machine::Machine(System described)
    : system(std::move(described)), kernels(system.gpu, "trtllm"), fabric(system) {}

BytesPerSecond cpu_link_rate(const System& system) {
  const BytesPerSecond shared = std::min(system.cpu.gpu_link_bandwidth, system.cpu.memory_bandwidth);
  return std::min(system.cpu.single_gpu_bandwidth, shared * system.tray.cpus / system.tray.gpus);
}

int expert_count(const Model& model) {
  for (const Block& block : model.blocks) {
    if (const auto* experts = std::get_if<Experts>(&block.shape)) return experts->count;
  }
  return 0;
}

Format parse_training_precision(std::string_view name, const Gpu& gpu) {
  const bool has_block_scales = gpu.fp4 > FlopsPerSecond();
  const bool has_fp8 = gpu.fp8 > FlopsPerSecond();
  const Format best_without = has_fp8 ? Format::fp8 : Format::bf16;
  if (same_name(name, "fastest")) return has_block_scales ? Format::nvfp4 : best_without;
  const Format format = parse_format(name);
  if (format == Format::bf16 || format == Format::fp16) return Format::bf16;
  const bool is_fp8 = format == Format::fp8 || format == Format::fp8_block;
  if (!is_fp8 && format != Format::mxfp8 && format != Format::nvfp4)
    throw InputError("{} is no training format; use bf16, fp8, mxfp8, nvfp4 or fastest", quote(name));
  if (!(is_fp8 ? has_fp8 : has_block_scales)) {
    throw Infeasible("{} has no tensor cores for {}; use {} or fastest", gpu.name, name_of(format),
                     name_of(best_without));
  }
  return is_fp8 ? Format::fp8 : format;
}

}  // namespace racktwin::training
