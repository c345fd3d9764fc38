// The vector code under subtraction's fit, against plain loops, at every awkward size.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "filters/algebra/cholesky_simd.hpp"
#include "filters/robust.hpp"

namespace etendue::filters {
namespace {

Image<double> random_matrix(Index width, Index height, std::mt19937& random) {
  Image<double> matrix(width, height);
  std::generate_n(matrix.data(), matrix.size(),
                  [&] { return std::normal_distribution<>()(random); });
  return matrix;
}

TEST(Algebra, MediansOfFloatsAreThoseOfDoubles) {
  std::mt19937 random(1);
  for (int count = 0; count < 400; ++count) {
    for (const unsigned levels : {1U, 3U, 40U, 1U << 20}) {
      std::vector<float> values(count);
      for (float& value : values) value = static_cast<float>(random() % levels) - 2;
      if (count % 5 == 0) std::ranges::sort(values);
      for (int i = 3; i < count; i += 17) values[i] = std::array{NAN, INFINITY, -INFINITY}[i % 3];
      const double expected = median(std::vector<double>(values.begin(), values.end()));
      const double found = median(values);
      ASSERT_TRUE(found == expected || (count == 0 && std::isnan(found))) << count << " " << levels;
    }
  }
}

TEST(Algebra, TheClippedDeviationIgnoresOutliersAtAnyScale) {
  std::mt19937 random(2);
  for (const float scale : {1e-30F, 1.0F, 1e30F}) {
    std::vector<float> values(20001);
    for (float& value : values) value = scale * std::normal_distribution<float>()(random);
    for (std::size_t i = 0; i < values.size(); i += 50) values[i] = i % 100 == 0 ? NAN : 99 * scale;
    EXPECT_NEAR(clipped_deviation(values) / scale, 1, 0.02);
  }
  EXPECT_EQ(clipped_deviation({0, 0, 0, 0, 7}), 0);
  EXPECT_TRUE(std::isnan(clipped_deviation({NAN})));
}

TEST(Algebra, EachLeadingSystemIsSolved) {
  std::mt19937 random(3);
  for (Index size = 1; size < 60; ++size) {
    const Image<double> rows = random_matrix(size + 5, size + 1, random);
    const auto element = [&](Index i, Index j) {
      return std::inner_product(rows.row(i), rows.row(i + 1), rows.row(j), 0.0);
    };
    SymmetricSystem system(size, 1);
    for (Index i = 0; i <= size; ++i) {
      for (Index j = 0; j <= std::min(i, size - 1); ++j) system.at(i, j) = element(i, j);
    }
    ASSERT_TRUE(system.factorise());
    for (const Index count : {size / 2, size}) {
      const std::vector<double> solution = system.solve(count);
      for (Index i = 0; i < count; ++i) {
        double sum = 0;
        for (Index j = 0; j < count; ++j) sum += element(i, j) * solution[j];
        ASSERT_NEAR(sum, element(size, i), 1e-9) << size << " " << count;
      }
    }
  }
  SymmetricSystem indefinite(2, 0);
  indefinite.at(0, 0) = indefinite.at(1, 1) = 1;
  indefinite.at(1, 0) = 2;
  EXPECT_FALSE(indefinite.factorise());
}

TEST(Algebra, ProductsAndFormsAreThePlainSums) {
  std::mt19937 random(4);
  for (Index size = 1; size < 45; ++size) {
    const Index width = round_up(size, kDoubleLanes);
    const Image<double> a = random_matrix(7, size, random);
    const Image<double> b = random_matrix(width, 7, random);
    Image<double> product(width, size);
    multiply(a.view(), b.view(), product.view());
    for (Index n = 0; n < product.size(); ++n) {
      double sum = 0;
      for (Index k = 0; k < 7; ++k) sum += a.row(n / width)[k] * b.row(k)[n % width];
      ASSERT_NEAR(product.data()[n], sum, 1e-12);
    }

    const Image<double> matrix = random_matrix(packed(size, 0) + kDoubleLanes, 1, random);
    Image<double> x = random_matrix(width, 2, random);
    for (const Index n : {0, 1}) std::fill(x.row(n) + size, x.row(n + 1), 0.0);
    const auto forms = quadratic_forms(matrix.data(), size, x.view());
    for (const Index n : {0, 1}) {
      double sum = 0;
      for (Index k = 0; k < size * size; ++k)
        sum += x.row(n)[k / size] * matrix.data()[packed(k / size, k % size)] * x.row(n)[k % size];
      ASSERT_NEAR(forms.at(n), sum, 1e-10);
    }
  }
}

}  // namespace
}  // namespace etendue::filters
