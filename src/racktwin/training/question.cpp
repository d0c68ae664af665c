#include "racktwin/training/question.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::training {

// TensorRT-LLM's GEMMs are cuBLAS's and CUTLASS's, which Transformer Engine calls too.
Machine::Machine(System described)
    : system(std::move(described)), kernels(system.gpu, "trtllm"), fabric(system) {
  if (system.gpu.software != Software::cuda)
    throw InputError("training is fitted only to Megatron on CUDA, and {} runs ROCm; give another --system",
                     system.name);
}

int expert_count(const Model& model) {
  for (const Block& block : model.blocks) {
    if (const auto* experts = std::get_if<Experts>(&block.shape)) return experts->count;
  }
  return 0;
}

Format parse_training_precision(std::string_view name, const Gpu& gpu) {
  const Format best_without = gpu.computes_in(Arithmetic::fp8) ? Format::fp8 : Format::bf16;
  if (same_name(name, "fastest")) return gpu.computes_in(Arithmetic::fp4) ? Format::nvfp4 : best_without;
  const Format format = parse_format(name);
  if (format == Format::bf16 || format == Format::fp16) return Format::bf16;
  const bool is_fp8 = format == Format::fp8 || format == Format::fp8_block;
  if (!is_fp8 && format != Format::mxfp8 && format != Format::nvfp4)
    throw InputError("{} is no training format; use bf16, fp8, mxfp8, nvfp4 or fastest", quote(name));
  if (format == Format::mxfp8 ? gpu.generation < Generation::blackwell
                              : !gpu.computes_in(traits(format).arithmetic)) {
    throw Infeasible("{} has no tensor cores for {}; use {} or fastest", gpu.name, name_of(format),
                     name_of(best_without));
  }
  return is_fp8 ? Format::fp8 : format;
}

}  // namespace racktwin::training
