#pragma once

#include "racktwin/engine/engine.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/io/coefficient.hpp"

// How an engine lays out a GPU's memory: data/memory, which gives each figure's source.
namespace racktwin {

// What is fitted.
struct WorkingMemory {
  double logit_bytes = 0;
  double expert_scratch_share = 0;
  double workspace_gib = 0;
  double communicator_gib = 0;
};

Coefficients<WorkingMemory> working_memory_coefficients();

struct WeightLayout {
  // MXFP4 experts are padded to multiples of these.
  int expert_width_tile = 1;
  int expert_hidden_tile = 1;
  // MXFP4 experts beside block FP8 weights are loaded with that format's FP32 scales, which stay beside their
  // own.
  bool keeps_loaded_scales = false;
  // Compressed attention's grouped projection is held in 16 bits.
  bool widens_grouped_output = false;
};

struct CacheLayout {
  // An FP8 entry has a scale for each tile, and a 16-bit rotary part.
  bool scales_sparse_entries = false;
  bool scales_compressed_entries = false;
  int compressed_rotary_dim = 0;
  // Layers that keep every token and those that do not are paged in groups of one size.
  bool pads_layer_groups = false;
  // What compressed attention's windows and states take in pages, over their size.
  double state_page_ratio = 1;
  // Above 0, windows have a pool of their own, of this many entries for each token of the main pool.
  double window_pool = 0;
  double compressed_window_pool = 0;
  // The engine states its cache in requests of the context limit, each in the middle of a full step.
  bool counts_longest_requests = false;
};

struct MemoryRules {
  WorkingMemory working;
  WeightLayout weights;
  CacheLayout cache;
  Bytes driver;   // that nvidia-smi lists, but no program can have
  Bytes context;  // CUDA's
  // For each block, if graphs are captured for steps of up to `largest_graph` tokens.
  Bytes block_graphs;
  int largest_graph = 1;
  bool counts_graphs = true;  // within a fraction of the total
  // Above 0, a decode step's exchange has room at every expert for all of a rank's tokens, up to so many.
  int most_low_latency_tokens = 0;
  // Prefill gathers the index keys of so many requests of the context limit, and expands so many latent
  // entries.
  int gathered_contexts = 0;
  int expanded_entries = 0;
};

// Those of the engine's kernel libraries, at its version and on that GPU.
MemoryRules load_memory_rules(const Engine& engine, const Gpu& gpu);

}  // namespace racktwin
