#include "jobs/hog/preview.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "io/pictures/chart.hpp"

namespace etendue::jobs {
namespace {

using io::Chart;
using io::ChartAxis;

// The edge before part `index` of `count` equal parts.
double edge_on(const ChartAxis& axis, Index index, Index count) {
  return std::lerp(axis.start, axis.end, static_cast<double>(index) / static_cast<double>(count));
}

// The least and greatest of zero and the values that are not NaN; never the same.
std::pair<double, double> range_with_zero(const std::vector<double>& values) {
  double low = 0;
  double high = 0;
  for (const double value : values) {
    low = std::fmin(low, value);
    high = std::fmax(high, value);
  }
  return {low, high > low ? high : 1};
}

// Bars from zero, and a line across them at `reference`.
io::Picture draw_bars(const std::vector<double>& values, double reference, const ChartAxis& x,
                      const std::string& label, const std::string& title) {
  const auto [low, high] = range_with_zero(values);
  const Index count = std::ssize(values);
  Chart chart(x, {1.05 * low, 1.05 * high, label});
  for (Index i = 0; i < count; ++i) {
    chart.fill(edge_on(x, i, count), 0, edge_on(x, i + 1, count), values[i], Chart::kBlue);
  }
  chart.line(x.start, reference, x.end, reference, Chart::kRed);
  return chart.finish(title);
}

ChartAxis chart_axis(const sky::ChannelAxis& scale, Index count, std::string_view input) {
  const sky::ChannelAxis axis = sky::in_kilometres(scale);
  const double start = axis.first - axis.step / 2;
  return {
      start, start + static_cast<double>(count) * axis.step,
      fmt::format("{} of {}{}", axis.type, input, axis.unit.empty() ? "" : " (" + axis.unit + ")")};
}

}  // namespace

io::Picture draw_angle_histogram(const HogResult& result) {
  const std::vector<double> counts(result.histogram.begin(), result.histogram.end());
  const double even =
      std::accumulate(counts.begin(), counts.end(), 0.0) / static_cast<double>(counts.size());
  return draw_bars(
      counts, even, {-90, 90, "Relative orientation (degrees)"}, "Pixels",
      fmt::format("V = {:.4g}, significance {:.3g}", result.at("V"), result.at("significance")));
}

io::Picture draw_levels(const HogResult& result) {
  const bool logarithmic =
      std::ranges::none_of(result.levels, [](const HogLevel& each) { return each.median <= 0; });
  std::vector<double> places;
  std::vector<double> ends = {0};
  for (const HogLevel& each : result.levels) {
    places.push_back(logarithmic ? std::log10(each.median) : each.median);
    ends.insert(ends.end(), {each.xi - each.xi_error, each.xi + each.xi_error});
  }
  const ChartAxis x = ChartAxis::around(places, logarithmic ? "log10 of the level" : "Level");
  Chart chart(x, ChartAxis::around(ends, "xi: crossed below 0, parallel above"));
  chart.line(x.start, 0, x.end, 0, Chart::kGrey);
  std::string title = "Relative orientation by level";
  if (const auto& fit = result.level_fit; fit && logarithmic) {
    chart.line(x.start, fit->slope * (x.start - fit->turn), x.end, fit->slope * (x.end - fit->turn),
               Chart::kRed);
    title = fmt::format("Slope {:.3g}, zero at {:.4g}", fit->slope, fit->turn);
  }
  for (std::size_t i = 0; i < places.size(); ++i) {
    chart.point(places[i], result.levels[i].xi, result.levels[i].xi_error, Chart::kBlue);
  }
  return chart.finish(title);
}

io::Picture draw_v_plane(const HogResult& result, const sky::ChannelAxis& first,
                         const sky::ChannelAxis& second) {
  const std::vector<double>& values = result.statistics.front().values;
  const Index height = result.channels1;
  const Index width = result.channels2;
  const ChartAxis y = chart_axis(first, height, "A");
  const ChartAxis x = chart_axis(second, width, "B");
  const std::string title = "Projected Rayleigh statistic";
  if (width == 1 || height == 1) return draw_bars(values, 0, width == 1 ? y : x, "V", title);

  const auto [low, high] = range_with_zero(values);
  const double peak = std::max(-low, high);
  Chart chart(x, y);
  for (Index i = 0; i < height; ++i) {
    for (Index j = 0; j < width; ++j) {
      chart.fill(edge_on(x, j, width), edge_on(y, i, height), edge_on(x, j + 1, width),
                 edge_on(y, i + 1, height), Chart::diverging(values[i * width + j] / peak));
    }
  }
  chart.add_colour_bar({-peak, peak, "V"});
  return chart.finish(title);
}

}  // namespace etendue::jobs
