#include "filters/missing/padding_value.hpp"

#include <algorithm>
#include <map>

#include "core/pixels.hpp"
#include "filters/missing/gpu.hpp"

namespace etendue::filters {
namespace {

using PixelsByValue = std::map<double, Index>;

PixelsByValue::const_iterator commonest(const PixelsByValue& counts) {
  return std::ranges::max_element(counts, {}, &PixelsByValue::value_type::second);
}

// Adds the runs of `count` lines of `length` pixels. Where most pixels lie in one, as in a map that
// was enlarged, they are its grain.
void add_areas(const double* first, Index count, Index line_step, Index length, Index step,
               PixelsByValue& all) {
  PixelsByValue found;
  Index total = 0;
  for (Index i = 0; i < count; ++i) {
    const double* line = first + i * line_step;
    for (Index start = 0, end = 0; start + kAreaRun <= length; start = end) {
      const double value = line[start * step];
      // Any run holds one of so few pairs.
      end = start + kAreaRun - 1;
      if (line[(end - 1) * step] != line[end * step]) continue;
      for (end = start + 1; end < length && line[end * step] == value;) ++end;
      if (end - start < kAreaRun || !std::isfinite(value)) continue;
      found[value] += end - start;
      total += end - start;
    }
  }
  if (found.empty() || 2 * (total - commonest(found)->second) > count * length) return;
  for (const auto& [value, pixels] : found) all[value] += pixels;
}

// Whether data that often repeat themselves have this value too. At a row's end, a short run may be
// the tip of an area.
bool comes_by_chance(View<const double> pixels, double value) {
  constexpr Index kRunsPerRepeat = 100;
  Index runs = 0;
  Index repeats = 0;
  bool met = false;
  for (Index y = 0; y < pixels.height; ++y) {
    const std::span row(pixels.row(y), pixels.width);
    for_each_run(row, [&](std::span<const double> run) {
      if (std::ssize(run) >= kAreaRun || run.begin() == row.begin() || run.end() == row.end())
        return;
      if (run[0] == value && is_on_stripe(pixels, run.data() - row.data(), y)) return;
      ++runs;
      repeats += std::ssize(run) - 1;
      met |= run[0] == value;
    });
  }
  return met && repeats * kRunsPerRepeat > runs;
}

Image<double> judged_columns(const Job& job, const Source& image, Index frame) {
  const Shape shape = image.shape();
  const std::vector<Index> places = judged_rows(shape.width);
  Image<double> columns(shape.height, kJudgedRows);
  std::vector<std::optional<RowReader>> readers(job.threads());
  const Index row_bytes = shape.width * size_of(image.type());
  for_each_chunk(job, {0, shape.height}, row_bytes, [&](Rows band, int worker) {
    std::optional<RowReader>& reader = readers[worker];
    const ConstAnyView rows =
        (reader ? *reader : reader.emplace(image, image.type())).read(frame, band);
    with_pixel_type(rows.type, [&]<class T>(T) {
      const View<const T> pixels = rows.as<const T>();
      for (Index y = 0; y < band.count; ++y) {
        for (Index i = 0; i < kJudgedRows; ++i)
          columns.row(i)[band.first + y] = static_cast<double>(pixels.row(y)[places[i]]);
      }
    });
  });
  return columns;
}

}  // namespace

JudgedLines judged_lines(const Job& job, const Source& image) {
  const Index frame = image.shape().frames / 2;
  if (gpu::resident_pixels(image)) return GpuMender(job, image, {}).judged_lines(frame);
  return {rows_of(image, frame, judged_rows(image.shape().height)),
          judged_columns(job, image, frame)};
}

std::optional<double> padding_value(const JudgedLines& lines, PixelType type) {
  constexpr int kMostUsualValues = 2;  // Zero, and a fill value.
  PixelsByValue in_areas;
  for (const Image<double>* each : {&lines.rows, &lines.columns}) {
    const Index length = each->width();
    add_areas(each->data(), kJudgedRows, length, length, 1, in_areas);
    // A thin stripe crosses many lines.
    add_areas(each->data(), length, 1, kJudgedRows, length, in_areas);
  }
  const MemorySource rows(lines.rows.view());
  for (int tried = 0; tried <= kMostUsualValues && !in_areas.empty(); ++tried) {
    const double value = in_areas.extract(commonest(in_areas)).key();
    if (value == 0) continue;
    const Padding usual =
        padding_of(rows, 0, judged_rows(kJudgedRows), type, rule_for_comparing(value));
    if (value < usual.range.floor) continue;
    return usual.noisy && !comes_by_chance(lines.rows.view(), value) ? std::optional(value)
                                                                     : std::nullopt;
  }
  return {};
}

}  // namespace etendue::filters
