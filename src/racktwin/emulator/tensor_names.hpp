#pragma once

#include <map>
#include <string>
#include <vector>

#include "racktwin/emulator/checkpoint.hpp"
#include "racktwin/emulator/conventions.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin::emulator {

// Rows of one stored tensor that belong to one of the model's.
struct StoredRows {
  struct Run {
    std::size_t stored_row = 0;
    std::size_t row = 0;
    std::size_t count = 0;
  };

  std::string name;
  std::string bias;      // empty if there is none
  std::size_t rows = 0;  // in all, for one expert
  std::vector<Run> runs;
  bool stacked = false;     // it has every expert's
  bool transposed = false;  // each expert's is [inputs, rows]
};

// A tensor is its pieces' rows, or zeros, plus `offset`.
struct Location {
  std::vector<StoredRows> pieces;
  float offset = 0;
};

// Where a checkpoint has each tensor, by the spellings in its family's file: see data/emulator/usual.toml.
class TensorNames {
 public:
  // The checkpoint must outlive this.
  TensorNames(const Checkpoint& checkpoint, const Conventions& conventions);

  // What comes before a layer's number.
  const std::string& layer_prefix() const { return layer_prefix_; }
  // `block` is null for a tensor that is in none. `number` is its expert's, or its place in a projector.
  Location locate(const Block* block, const std::vector<TensorShape>& beside, const TensorShape& shape,
                  int number, bool has_experts_beside) const;

 private:
  const std::vector<std::string>& find(const std::vector<std::string>& sections, std::string_view key) const;
  std::string spell(const Block* block, const std::vector<std::string>& sections, Role role,
                    int number) const;

  const Checkpoint* checkpoint_;
  std::map<std::string, std::vector<std::string>, std::less<>> spellings_;  // by "section.key"
  std::string layer_prefix_;
  std::vector<std::string> biased_;
  std::vector<std::string> offset_gains_;
  bool transposes_stacks_ = false;
};

}  // namespace racktwin::emulator
