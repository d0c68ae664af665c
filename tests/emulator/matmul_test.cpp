#include "racktwin/emulator/matmul.hpp"

#include <vector>

#include "racktwin/core/parallel.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/numerics/vector_targets.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

// Small whole numbers, whose sums are exact in any order, in rows with a margin after each.
struct Padded {
  Padded(std::size_t rows, std::size_t columns, Random& random)
      : values(rows * (columns + 3) + 1), view{values.data() + 1, rows, columns, columns + 3} {
    for (float& value : values) value = static_cast<float>(random.between(-9, 9));
  }
  std::vector<float> values;
  Matrix view;
};

void check_product(std::size_t m, std::size_t n, std::size_t k, bool transposed, Random& random) {
  const Padded a(m, k, random);
  const Padded b(transposed ? n : k, transposed ? k : n, random);
  Padded c(m, n, random);
  const std::vector<float> before = c.values;
  for (std::size_t i = 0; i < m; ++i) {
    for (std::size_t j = 0; j < n; ++j) {
      float sum = 0;
      for (std::size_t at = 0; at < k; ++at) {
        sum += a.view.data[i * a.view.stride + at] *
               b.view.data[transposed ? j * b.view.stride + at : at * b.view.stride + j];
      }
      c.view.row(i)[j] = sum;
    }
  }
  const std::vector<float> expected = c.values;
  for_each_vector_target([&](std::string_view target) {
    std::ranges::copy(before, c.values.begin());
    (transposed ? matmul_transposed : matmul)(a.view, b.view, c.view);
    EXPECT_TRUE(c.values == expected) << target << ": " << m << "x" << n << "x" << k << " " << transposed;
  });
}

TEST(Matmul, EqualsTheDefinitionAndWritesNothingElse) {
  Random random(1, "matmul");
  for (int trial = 0; trial < (testing::kSanitized ? 30 : 300); ++trial) {
    const int m = random.between(0, 20);
    const int n = random.between(0, 80);
    check_product(m, n, random.between(0, 50), trial % 2 == 0, random);
  }
}

TEST(Matmul, CrossesPanelsAndTasks) {
  Random random(2, "matmul");
  for (const bool transposed : {true, false}) {
    check_product(9, 133, 901, transposed, random);
    check_product(771, 9, 5, transposed, random);
    check_product(1, 144, 1100, transposed, random);
  }
}

TEST(Matmul, DoesNotDependOnTheThreads) {
  constexpr std::size_t kWidth = 400;
  Random random(3, "matmul");
  std::vector<float> values(kWidth * kWidth);
  for (float& value : values) value = static_cast<float>(random.uniform());
  const ConstMatrix w{values.data(), kWidth, kWidth};
  const auto product = [&](std::size_t m, int threads) {
    std::vector<float> result(m * kWidth);
    with_threads(threads, [&] { matmul_transposed(w.slice_rows(0, m), w, {result.data(), m, kWidth}); });
    return result;
  };

  for (const std::size_t m : {1, 20}) EXPECT_TRUE(product(m, 1) == product(m, 4));
}

TEST(Matmul, RefusesShapesThatDisagree) {
  std::vector<float> values(6);
  const Matrix wide{values.data(), 2, 3};
  EXPECT_THROW(matmul(wide, wide, wide), std::invalid_argument);
}

}  // namespace
}  // namespace racktwin
