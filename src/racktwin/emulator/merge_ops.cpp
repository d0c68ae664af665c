// Joining the results of attention over the shares of a cache, by their log-sum-exps.
#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {

void compute(const RankOp& on, const Weigh& action) {
  const int head_width = on.op.width / action.heads;
  const ConstMatrix own = on.input(0, on.op.width + action.heads);
  const ConstMatrix log_sums = on.input(1, action.share.parts * action.heads);
  std::vector<float> shares(action.share.parts);
  for (std::size_t row = 0; row < own.rows; ++row) {
    for (int head = 0; head < action.heads; ++head) {
      for (int part = 0; part < action.share.parts; ++part)
        shares[part] = log_sums.row(row)[part * action.heads + head];
      softmax(shares, 1);
      add_scaled(own.row(row).subspan(head * head_width, head_width), shares[action.share.part],
                 on.output.values.row(row).subspan(head * head_width, head_width));
    }
  }
}

void compute(const RankOp& on, const Merge& action) {
  const int part_width = on.op.width + action.heads;
  const int head_width = on.op.width / action.heads;
  const ConstMatrix parts = on.input(0, action.parts * part_width);
  std::vector<float> shares(action.parts);
  for (std::size_t row = 0; row < parts.rows; ++row) {
    for (int head = 0; head < action.heads; ++head) {
      for (int part = 0; part < action.parts; ++part)
        shares[part] = parts.row(row)[part * part_width + on.op.width + head];
      softmax(shares, 1);
      for (int part = 0; part < action.parts; ++part) {
        add_scaled(parts.row(row).subspan(part * part_width + head * head_width, head_width), shares[part],
                   on.output.values.row(row).subspan(head * head_width, head_width));
      }
    }
  }
}

}  // namespace racktwin::emulator
