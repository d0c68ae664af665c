// With few rows, the product is a set of dot products that reads the weights once, where they lie. With
// many, the weights are copied a panel at a time so that their columns are contiguous, and each tile of
// the result stays in registers while it sums outer products (Goto and van de Geijn's scheme).
#include "racktwin/emulator/matmul.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <type_traits>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/numerics/vector_targets.hpp"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "racktwin/emulator/matmul.cpp"
#include <hwy/aligned_allocator.h>
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Arrays of vectors live in registers only if every loop over them is unrolled.
#define RACKTWIN_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace racktwin::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::size_t;

constexpr hn::ScalableTag<float> kFloats;
using Floats = hn::Vec<decltype(kFloats)>;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

// A tile's sums and one row of the panel fill the registers: AVX2 has 16, AVX-512 and NEON have 32.
constexpr size_t kTileRows = 6;
constexpr size_t kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr size_t kPanelWidth = kTileVectors * kLanes;
// Keeps a panel well inside the second-level cache.
constexpr size_t kPanelDepth = 768;
constexpr size_t kDotRows = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr size_t kDotColumns = 4;

// Calls `action` with min(count, Most) as a compile-time constant.
template <size_t Most, typename Action>
HWY_INLINE void with_constant(size_t count, const Action& action) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, action);
  }
  action(std::integral_constant<size_t, Most>{});
}

template <size_t Rows, size_t Columns>
HWY_INLINE void clear(Floats (&sums)[Rows][Columns]) {
  RACKTWIN_UNROLL for (size_t i = 0; i < Rows; ++i) {
    RACKTWIN_UNROLL for (size_t j = 0; j < Columns; ++j) sums[i][j] = hn::Zero(kFloats);
  }
}

template <size_t Rows, size_t Columns>
void dot_tile(const ConstMatrix& a, const ConstMatrix& w, const Matrix& c) {
  Floats sums[Rows][Columns];
  clear(sums);
  const size_t body = a.columns - a.columns % kLanes;
  for (size_t k = 0; k < body; k += kLanes) {
    RACKTWIN_UNROLL for (size_t j = 0; j < Columns; ++j) {
      const Floats weights = hn::LoadU(kFloats, w.data + j * w.stride + k);
      // Rows are too short for the hardware to see a stream in time.
      if (j + Columns < w.rows) hwy::Prefetch(w.data + (j + Columns) * w.stride + k);
      RACKTWIN_UNROLL for (size_t i = 0; i < Rows; ++i) {
        sums[i][j] = hn::MulAdd(hn::LoadU(kFloats, a.data + i * a.stride + k), weights, sums[i][j]);
      }
    }
  }
  RACKTWIN_UNROLL for (size_t i = 0; i < Rows; ++i) {
    RACKTWIN_UNROLL for (size_t j = 0; j < Columns; ++j) {
      float sum = hn::GetLane(hn::SumOfLanes(kFloats, sums[i][j]));
      for (size_t k = body; k < a.columns; ++k) sum += a.row(i)[k] * w.row(j)[k];
      c.row(i)[j] = sum;
    }
  }
}

void dot_products(ConstMatrix a, ConstMatrix w, Matrix c) {
  for (size_t j = 0; j < c.columns;) {
    const bool full = j + kDotColumns <= c.columns;
    const ConstMatrix weights = w.slice_rows(j, w.rows - j);
    for (size_t i = 0; i < c.rows; i += kDotRows) {
      with_constant<kDotRows>(c.rows - i, [&](auto rows) HWY_ATTR {
        const auto tile = full ? dot_tile<rows, kDotColumns> : dot_tile<rows, 1>;
        tile(a.slice_rows(i, rows), weights,
             c.slice_rows(i, rows).slice_columns(j, 1 + full * (kDotColumns - 1)));
      });
    }
    j += full ? kDotColumns : 1;
  }
}

template <size_t Rows, size_t Vectors>
void outer_tile(const ConstMatrix& a, const ConstMatrix& panel, const Matrix& c, bool add) {
  Floats sums[Rows][Vectors];
  clear(sums);
  RACKTWIN_UNROLL for (size_t i = 0; i < Rows; ++i) {
    RACKTWIN_UNROLL for (size_t j = 0; j < Vectors; ++j) hwy::Prefetch(c.data + i * c.stride + j * kLanes);
  }
  const float* next = panel.data;
  for (size_t k = 0; k < a.columns; ++k) {
    Floats row[Vectors];
    RACKTWIN_UNROLL for (size_t j = 0; j < Vectors; ++j) {
      row[j] = hn::LoadU(kFloats, next + k * panel.stride + j * kLanes);
    }
    RACKTWIN_UNROLL for (size_t i = 0; i < Rows; ++i) {
      const Floats value = hn::Set(kFloats, a.data[i * a.stride + k]);
      RACKTWIN_UNROLL for (size_t j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(value, row[j], sums[i][j]);
    }
  }
  const Matrix result = c;
  RACKTWIN_UNROLL for (size_t i = 0; i < Rows; ++i) {
    RACKTWIN_UNROLL for (size_t j = 0; j < Vectors; ++j) {
      float* to = result.data + i * result.stride + j * kLanes;
      hn::StoreU(add ? sums[i][j] + hn::LoadU(kFloats, to) : sums[i][j], kFloats, to);
    }
  }
}

void copy(ConstMatrix from, Matrix to) {
  for (size_t i = 0; i < from.rows; ++i) std::ranges::copy(from.row(i), to.row(i).begin());
}

// The panel can be read up to a whole number of vectors.
void multiply_panel(ConstMatrix a, ConstMatrix panel, Matrix c, bool add) {
  const size_t vectors = divide_up(c.columns, kLanes);
  for (size_t i = 0; i < c.rows; i += kTileRows) {
    with_constant<kTileRows>(c.rows - i, [&](auto rows) HWY_ATTR {
      with_constant<kTileVectors>(vectors, [&](auto width) HWY_ATTR {
        constexpr auto tile = outer_tile<decltype(rows)::value, width>;
        const Matrix result = c.slice_rows(i, rows);
        if (c.columns % kLanes == 0) return tile(a.slice_rows(i, rows), panel, result, add);
        std::array<float, kTileRows * kPanelWidth> spare{};
        const Matrix padded{spare.data(), rows, c.columns, kPanelWidth};
        if (add) copy(result, padded);
        tile(a.slice_rows(i, rows), panel, padded, add);
        copy(padded, result);
      });
    });
  }
}

// Unzipping kLanes vectors log2(kLanes) times transposes them.
HWY_INLINE void transpose_square(const float* from, size_t stride, float* to) {
  Floats rows[kLanes];
  RACKTWIN_UNROLL for (size_t i = 0; i < kLanes; ++i) rows[i] = hn::LoadU(kFloats, from + i * stride);
#if HWY_TARGET != HWY_SCALAR
  RACKTWIN_UNROLL for (size_t done = 1; done < kLanes; done *= 2) {
    Floats next[kLanes];
    RACKTWIN_UNROLL for (size_t i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(kFloats, rows[2 * i + 1], rows[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(kFloats, rows[2 * i + 1], rows[2 * i]);
    }
    RACKTWIN_UNROLL for (size_t i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
#endif
  RACKTWIN_UNROLL for (size_t i = 0; i < kLanes; ++i) hn::Store(rows[i], kFloats, to + i * kPanelWidth);
}

void transpose(ConstMatrix w, Matrix panel) {
  const size_t square_rows = w.rows - w.rows % kLanes;
  const size_t square_columns = w.columns - w.columns % kLanes;
  for (size_t j = 0; j < square_rows; j += kLanes) {
    for (size_t k = 0; k < square_columns; k += kLanes)
      transpose_square(&w.row(j)[k], w.stride, &panel.row(k)[j]);
  }
  for (size_t j = 0; j < w.rows; ++j) {
    for (size_t k = j < square_rows ? square_columns : 0; k < w.columns; ++k) panel.row(k)[j] = w.row(j)[k];
  }
}

// This thread's panel, with zeros up to a whole number of vectors.
Matrix blank_panel(size_t depth, size_t width) {
  thread_local const auto storage = hwy::AllocateAligned<float>(kPanelDepth * kPanelWidth);
  if (width % kLanes != 0) std::fill_n(storage.get(), depth * kPanelWidth, 0.0F);
  return {storage.get(), depth, width, kPanelWidth};
}

void outer_products(ConstMatrix a, ConstMatrix b, Matrix c, bool transposed) {
  const size_t step = round_up(divide_up(a.columns, divide_up(a.columns, kPanelDepth)), kLanes);
  for (size_t j = 0; j < c.columns; j += kPanelWidth) {
    const size_t width = std::min(kPanelWidth, c.columns - j);
    for (size_t k = 0; k < a.columns; k += step) {
      const size_t depth = std::min(step, a.columns - k);
      const Matrix packed = blank_panel(depth, width);
      ConstMatrix panel = packed;
      if (transposed) {
        transpose(b.slice_rows(j, width).slice_columns(k, depth), packed);
      } else if (c.rows <= 2 * kTileRows && width % kLanes == 0) {
        panel = b.slice_rows(k, depth).slice_columns(j, width);
      } else {
        copy(b.slice_rows(k, depth).slice_columns(j, width), packed);
      }
      multiply_panel(a.slice_columns(k, depth), panel, c.slice_columns(j, width), k > 0);
    }
  }
}

}  // namespace
}  // namespace racktwin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace racktwin {
namespace {

HWY_EXPORT(dot_products);
HWY_EXPORT(outer_products);

// With no more rows or columns than this, transposing the weights costs more than it saves.
constexpr std::size_t kThin = 8;
// A task is at least one of the widest panels, by enough rows to repay packing it.
constexpr std::size_t kTaskColumns = 64;
constexpr std::size_t kTaskRows = 768;
// Multiply-adds that repay waking a thread. A weight fetched from memory costs as much as kThin of them.
constexpr std::size_t kTaskWork = std::size_t{1} << 20;

void multiply(ConstMatrix a, ConstMatrix b, Matrix c, bool transposed) {
  if (a.rows != c.rows || a.columns != (transposed ? b.columns : b.rows) ||
      c.columns != (transposed ? b.rows : b.columns)) {
    throw std::invalid_argument("matmul: the shapes disagree");
  }
  if (c.rows == 0 || c.columns == 0) return;
  if (a.columns == 0) {
    for (std::size_t i = 0; i < c.rows; ++i) std::ranges::fill(c.row(i), 0.0F);
    return;
  }
  const std::size_t rows = divide_up(c.rows, divide_up(c.rows, kTaskRows));
  const std::size_t columns = round_up(divide_up(kTaskWork, std::max(rows, kThin) * a.columns), kTaskColumns);
  const std::size_t across = divide_up(c.columns, columns);
  const auto task = [&](std::size_t index) {
    const std::size_t i = index / across * rows;
    const std::size_t j = index % across * columns;
    const std::size_t height = std::min(rows, c.rows - i);
    const std::size_t width = std::min(columns, c.columns - j);
    const ConstMatrix right = transposed ? b.slice_rows(j, width) : b.slice_columns(j, width);
    const Matrix result = c.slice_rows(i, height).slice_columns(j, width);
    if (transposed && std::min(c.rows, c.columns) <= kThin) {
      HWY_DYNAMIC_DISPATCH(dot_products)(a.slice_rows(i, height), right, result);
    } else {
      HWY_DYNAMIC_DISPATCH(outer_products)(a.slice_rows(i, height), right, result, transposed);
    }
  };
  const std::size_t tasks = divide_up(c.rows, rows) * across;
  if (tasks == 1) return task(0);
  parallel_for(tasks, task);
}

}  // namespace

void matmul_transposed(ConstMatrix a, ConstMatrix w, Matrix c) {
  multiply(a, w, c, true);
}

void matmul(ConstMatrix a, ConstMatrix b, Matrix c) {
  multiply(a, b, c, false);
}

}  // namespace racktwin
#endif
