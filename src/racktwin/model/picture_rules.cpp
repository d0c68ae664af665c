#include "racktwin/model/picture_rules.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <tuple>

#include "racktwin/core/error.hpp"

// Processors round results of floating-point arithmetic, so the order of operations here is part of each
// rule.
namespace racktwin {
namespace {

// In pixels, patches or cells.
struct Extent {
  double down = 0;
  double across = 0;

  double area() const { return down * across; }
  double longer() const { return std::max(down, across); }
  double shorter() const { return std::min(down, across); }
  Extent each(auto change) const { return {change(down), change(across)}; }
  Extent covered_by(double unit) const {
    return each([&](double side) { return std::max(1.0, std::ceil(side / unit)); });
  }
  Extent scaled_down_to_whole(double scale) const {
    return each([&](double side) { return std::max(1.0, std::floor(side * scale)); });
  }
};

Extent rounded_cells(const PictureRule& rule, Extent pixels, double cell, double frames) {
  constexpr int kMostRatio = 200;
  if (pixels.longer() / pixels.shorter() > kMostRatio) {
    throw InputError("this model takes no picture that is over {} times as long as wide; give a squarer size",
                     kMostRatio);
  }
  const Extent nearest = pixels.each([&](double side) { return std::nearbyint(side / cell); });
  const double kept = frames * nearest.area() * cell * cell;
  if (kept > rule.most) {
    const double shrink = std::sqrt(frames * pixels.area() / rule.most);
    return pixels.each([&](double side) { return std::max(1.0, std::floor(side / shrink / cell)); });
  }
  if (kept >= rule.least && kept > 0) return nearest;
  const double grow = std::sqrt(rule.least / (frames * pixels.area()));
  return pixels.each([&](double side) { return side * grow; }).covered_by(cell);
}

Extent padded_cells(const PictureRule& rule, Extent pixels, double cell, double groups) {
  Extent cells = pixels.covered_by(cell);
  if (groups * cells.area() < rule.least) {
    const double grow = std::sqrt(rule.least * cell * cell / (groups * pixels.area()));
    cells = pixels.each([&](double side) { return side * grow; }).covered_by(cell);
  }
  if (groups * cells.area() <= rule.most) return cells;
  const auto at_height = [&](int height) {
    return Extent{1.0 * height, std::floor(pixels.across * height / pixels.down)}.covered_by(cell);
  };
  const auto heights = std::views::iota(1, static_cast<int>(pixels.down) + 1);
  const auto fitting =
      std::ranges::partition_point(
          heights, [&](int height) { return groups * at_height(height).area() <= rule.most; }) -
      heights.begin();
  return fitting == 0 ? Extent{1, 1} : at_height(static_cast<int>(fitting));
}

Extent cells_within_patches(const PictureRule& rule, Extent pixels, double patch) {
  const Extent patches = pixels.each([&](double side) { return std::max(1.0, std::floor(side / patch)); });
  const double scale = std::min({1.0, std::sqrt(rule.most / patches.area()), rule.side / pixels.longer()});
  return pixels.scaled_down_to_whole(scale).covered_by(patch * rule.merge);
}

Extent cells_within_side(const PictureRule& rule, Extent pixels, double cell) {
  const double shrink = std::max(1.0, pixels.longer() / rule.side);
  return pixels.each([&](double side) { return std::floor(side / shrink); }).covered_by(cell);
}

// With r rows of c cells and one token after each, r (c + 1) = budget and r / c = the picture's ratio.
Extent patches_within_tokens(const PictureRule& rule, Extent pixels, double patch) {
  if (pixels.area() < rule.least) pixels = pixels.scaled_down_to_whole(std::sqrt(rule.least / pixels.area()));
  const double budget = std::max(2.0, rule.most - rule.extra_tokens);
  const Extent cells = pixels.covered_by(patch).covered_by(rule.merge);
  if (cells.area() + cells.down <= budget) return pixels.covered_by(patch);

  const double ratio = pixels.down / pixels.across;
  const double columns = std::sqrt(budget / ratio + 0.25) - 0.5;
  const double rows = columns * ratio;
  if (columns < 1) return {std::floor(budget / 2) * rule.merge, 1.0 * rule.merge};
  if (rows < 1) return {1.0 * rule.merge, (budget - 1) * rule.merge};
  const double cell = patch * rule.merge;
  const double scale =
      std::min(std::floor(columns) * cell / pixels.across, std::floor(rows) * cell / pixels.down);
  return pixels.each([&](double side) { return std::max(1.0, std::floor(side * scale / patch)); });
}

// Of two grids that keep the ratio equally well, the larger.
Extent cells_nearest_ratio(const PictureRule& rule, Extent pixels, double cell) {
  Extent ideal = pixels.each([&](double side) { return side / cell; });
  if (ideal.area() > rule.most) {
    const double wideness = ideal.across / ideal.down;
    const double rows = std::sqrt(rule.most / wideness);
    ideal = {rows, rows * wideness};
  }
  Extent best = ideal.each([](double side) { return std::max(1.0, std::nearbyint(side)); });
  double least_error = INFINITY;
  for (const double rows : {std::ceil(ideal.down), std::floor(ideal.down)}) {
    for (const double columns : {std::ceil(ideal.across), std::floor(ideal.across)}) {
      if (rows * columns < 1 || rows * columns > rule.most) continue;
      const double error = std::abs(rows / columns - pixels.down / pixels.across);
      if (error < least_error) best = {rows, columns};
      least_error = std::min(least_error, error);
    }
  }
  return best;
}

Extent filling_cells(const PictureRule& rule, Extent pixels, double cell) {
  const double scale = std::sqrt(rule.most * cell * cell / pixels.area());
  const Extent cells = pixels.each([&](double side) { return std::floor(scale * side / cell); });
  if (cells.area() > 0) return cells;
  return {1, std::min(std::floor(pixels.longer() / pixels.shorter()), rule.most)};
}

Extent native_cells(const PictureRule& rule, Extent pixels, double patch, double frames, double groups) {
  const double cell = patch * rule.merge;
  switch (rule.kind) {
    case PictureRule::Kind::round:
      return rounded_cells(rule, pixels, cell, 1);
    case PictureRule::Kind::round_frames:
      return rounded_cells(rule, pixels.scaled_down_to_whole(std::max(1.0, cell / pixels.shorter())), cell,
                           frames);
    case PictureRule::Kind::pad:
      return padded_cells(rule, pixels, cell, groups);
    case PictureRule::Kind::pad_patches:
      return cells_within_patches(rule, pixels, patch);
    case PictureRule::Kind::pad_side:
      return cells_within_side(rule, pixels, cell);
    case PictureRule::Kind::keep_ratio:
      return cells_nearest_ratio(rule, pixels, cell);
    default:
      return filling_cells(rule, pixels, cell);
  }
}

// Made here, they come fewest tiles first, and then narrowest first.
std::vector<TileGrid> grids_of(const PictureRule& rule) {
  if (!rule.grids.empty()) return rule.grids;
  std::vector<TileGrid> grids;
  for (int tiles = std::max(1, static_cast<int>(rule.least)); tiles <= rule.most; ++tiles) {
    for (int columns = 1; columns <= tiles; ++columns) {
      if (tiles % columns == 0) grids.push_back({tiles / columns, columns});
    }
  }
  return grids;
}

// The lowest wins, and then the earliest.
std::tuple<double, double> rank_of(const PictureRule& rule, Extent pixels, Extent tiles, double place) {
  const Extent canvas = tiles.each([&](double count) { return count * rule.side; });
  const double scale = std::min(canvas.down / pixels.down, canvas.across / pixels.across);
  if (rule.kind == PictureRule::Kind::tiles_scale) return {scale < 1, scale < 1 ? -scale : scale};
  if (rule.kind == PictureRule::Kind::tiles_ratio) {
    // Among equal ratios, the last that the picture would more than half fill.
    return {std::abs(pixels.across / pixels.down - tiles.across / tiles.down),
            2 * pixels.area() > canvas.area() ? -place : 0};
  }
  const double shown = std::floor(pixels.down * scale) * std::floor(pixels.across * scale);
  return {-std::min(shown, pixels.area()), canvas.area()};
}

Extent tiles_along_longer_side(const PictureRule& rule, Extent pixels) {
  const double ratio = pixels.longer() / pixels.shorter();
  double along = 1;
  while ((along + 1) * std::ceil((along + 1) / ratio) <= rule.most) ++along;
  const double beside = std::max(1.0, std::ceil(std::floor(along * rule.side / ratio) / rule.side));
  return pixels.down > pixels.across ? Extent{along, beside} : Extent{beside, along};
}

Extent chosen_tiles(const PictureRule& rule, Extent pixels) {
  if (rule.kind == PictureRule::Kind::square) return {1, 1};
  if (rule.kind == PictureRule::Kind::tiles_long) return tiles_along_longer_side(rule, pixels);
  Extent best{1, 1};
  std::tuple<double, double> best_rank{INFINITY, 0};
  double place = 0;
  for (const TileGrid& grid : grids_of(rule)) {
    const Extent tiles{1.0 * grid.rows, 1.0 * grid.columns};
    const auto rank = rank_of(rule, pixels, tiles, ++place);
    if (rank < best_rank) best = tiles;
    best_rank = std::min(best_rank, rank);
  }
  return best;
}

// Padding goes in equal whole cells from both ends. What is left may then be pooled down to the budget.
Extent trimmed_cells(const PictureRule& rule, Extent pixels, Extent cells) {
  constexpr double kPooledAbove = 1.1;
  const double scale = std::min(cells.down / pixels.down, cells.across / pixels.across);
  const auto trim = [&](double count, double side) {
    return count - 2 * std::floor((count - std::floor(side * scale + 5e-8)) / 2);
  };
  const Extent left{trim(cells.down, pixels.down), trim(cells.across, pixels.across)};
  const double excess = rule.most > 0 ? std::sqrt(left.area() / (rule.most * rule.tile_tokens)) : 1;
  if (excess <= kPooledAbove) return left;
  return left.each([&](double side) { return std::nearbyint((side - std::fmod(side, excess)) / excess); });
}

PictureCount count_tiles(const PictureRule& rule, Extent pixels, double patch) {
  const Extent tiles = chosen_tiles(rule, pixels);
  const double patches_along = std::floor(rule.side / patch);
  const double cells_along = std::ceil(patches_along / rule.merge);
  // A thumbnail comes too. Where it would repeat the only tile, some processors leave it out.
  const bool is_whole = tiles.area() == 1 && rule.kind < PictureRule::Kind::tiles_detail;
  const double pieces = is_whole ? 1 : tiles.area() + 1;
  double tokens = rule.tile_tokens + rule.extra_tokens;
  if (rule.kind == PictureRule::Kind::tiles_trimmed) {
    const Extent cells =
        trimmed_cells(rule, pixels, tiles.each([&](double count) { return count * cells_along; }));
    tokens += cells.area() + cells.down * rule.row_tokens;
  } else if (!is_whole) {
    tokens += tiles.area() * (rule.tile_tokens + rule.separator_tokens) +
              (tiles.down + 1) * cells_along * rule.row_tokens;
  }
  return {tokens, pieces * (patches_along * patches_along + rule.class_patches), pieces};
}

}  // namespace

PictureCount count_picture(const PictureRule& rule, int patch, int width, int height, int frames,
                           int patch_frames) {
  const Extent pixels{1.0 * height, 1.0 * width};
  if (rule.kind == PictureRule::Kind::square || rule.kind >= PictureRule::Kind::tiles_scale)
    return count_tiles(rule, pixels, patch);
  const Extent patches =
      rule.kind == PictureRule::Kind::pad_rows
          ? patches_within_tokens(rule, pixels, patch)
          : native_cells(rule, pixels, patch, frames, 1.0 * frames / patch_frames).each([&](double cells) {
              return cells * rule.merge;
            });
  const Extent cells = patches.covered_by(rule.merge);
  return {cells.area() + cells.down * rule.row_tokens + rule.extra_tokens,
          patches.area() + rule.class_patches};
}

}  // namespace racktwin
