#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "core/parameters.hpp"
#include "core/rows.hpp"
#include "etendue/error.hpp"

namespace etendue {
namespace {

TEST(Strips, CoverEveryRowWithinTheBudget) {
  const StripCost cost{.per_row = 10, .fixed = 100, .step = 8};
  for (Index height = 1; height < 200; height += 7) {
    for (Index budget = 180; budget < 3000; budget += 173) {
      Index next = 0;
      for (const Rows strip : plan_strips(height, cost, budget)) {
        EXPECT_EQ(strip.first, next);
        EXPECT_EQ(strip.first % cost.step, 0);
        EXPECT_LE(cost.fixed + strip.count * cost.per_row, budget);
        next = strip.end();
      }
      EXPECT_EQ(next, height);
    }
  }
  EXPECT_THROW(plan_strips(10, cost, 179), ArgumentError);
}

TEST(Pixels, RoundAndSaturateOnTheWayToIntegers) {
  const std::array<float, 6> from = {-1.0F, 0.6F, 2.5F, 254.7F, 1e30F, std::nanf("")};
  std::array<std::uint8_t, 6> to{};
  convert(View<const float>{from.data(), 6, 1}, View<std::uint8_t>{to.data(), 6, 1});
  EXPECT_EQ(to, (std::array<std::uint8_t, 6>{0, 1, 2, 255, 255, 0}));
}

TEST(Memory, IsReadAsPeopleWriteIt) {
  EXPECT_EQ(parse_memory("2G"), Index{2} << 30);
  EXPECT_EQ(parse_memory("1.5 GiB"), Index{3} << 29);
  EXPECT_EQ(parse_memory("500mb"), Index{500} << 20);
  for (const char* bad : {"", "G", "-1G", "2X", "1e30T", "nan"}) {
    EXPECT_THROW(parse_memory(bad), ArgumentError) << bad;
  }
}

TEST(Parameters, ParseIntoTheirMembersOrRefuse) {
  std::optional<int> count;
  std::vector<double> levels;
  const Parameter count_parameter(count, {"count", 0, "", "", 1, 9});
  const Parameter levels_parameter(levels, {"levels", 0, "", "", 0, 100});
  count_parameter.parse(" +7");
  levels_parameter.parse("1, 2.5,1e2");
  EXPECT_EQ(count, 7);
  EXPECT_EQ(levels, (std::vector{1.0, 2.5, 100.0}));
  for (const char* bad : {"", "0", "2.5", "3,4", "seven"}) {
    EXPECT_THROW(count_parameter.parse(bad), ArgumentError) << bad;
  }
  EXPECT_THROW(levels_parameter.parse("1,,2"), ArgumentError);
  EXPECT_EQ(count, 7);
  count_parameter.set({});
  EXPECT_FALSE(count);
}

}  // namespace
}  // namespace etendue
