// The ops that only a vision tower has. Its rows are those of Pictures.
#include <algorithm>

#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {

// By colour, then line. The class token has no pixels.
void compute(const RankOp& on, const TakePatches& /*action*/) {
  const std::size_t side = on.conventions.pictures.side;
  const std::size_t patch = on.conventions.pictures.patch;
  expect_fit(on.output.values.columns == 3 * patch * patch, "patches have another size than the tower takes");
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    const Token& token = on.token(row);
    if (token.position == 0) continue;
    const std::size_t top = (token.position - 1) / (side / patch) * patch;
    const std::size_t left = (token.position - 1) % (side / patch) * patch;
    for (std::size_t line = 0; line < 3 * patch; ++line) {
      const std::size_t first = (line / patch * side + top + line % patch) * side + left;
      std::ranges::copy(token.pixels.subspan(first, patch),
                        on.output.values.row(row).subspan(line * patch).begin());
    }
  }
}

void compute(const RankOp& on, const PlacePatches& /*action*/) {
  copy_matrix(on.input(0), on.output.values);
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    const int position = on.token(row).position;
    const std::span<float> values = on.output.values.row(row);
    if (position == 0) add_scaled({on.weight(Role::class_embedding)->matrix.data, values.size()}, 1, values);
    add_scaled(on.weight(Role::patch_positions)->matrix.row(position), 1, values);
    normalise(values, values.size(), on.weight(Role::input_norm), on.conventions.norm_epsilon);
  }
}

// A token is one patch.
void compute(const RankOp& on, const JoinPatches& /*action*/) {
  compute(on, TakeRows{});
}

}  // namespace racktwin::emulator
