#include "filters/missing/rule.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/pixels.hpp"
#include "filters/missing/pixel_rule.hpp"
#include "filters/robust.hpp"

namespace etendue::filters {
namespace {

constexpr int kLargestFill = 15;
constexpr Index kLeastJudgedPixels = 32;
constexpr Index kAmpleJudgedPixels = 256;

// As parts of the data's pixels.
constexpr double kMostStrayZeros = 0.02;
constexpr double kMostRepeats = 0.5;  // Pixels that equal the one before.
constexpr double kLeastInflections = 0.04;
constexpr double kLeastOfOtherSign = 0.01;  // In data that were not clipped.
constexpr double kFaintestShare = 0.002;

constexpr Index kLeastPixelsPerBorder = 12;  // Smaller islands of data are sparse.

// Data fade into their zeros if the pixels beside those are within so many steps of zero, and below
// this part of the typical value.
constexpr double kStepsToZero = 3;
constexpr double kFaintBorder = 0.5;
constexpr double kNearlyZero = 0.05;

// A fill value lies so many times further below the low end of the data than that does below their
// middle.
constexpr double kLowEnd = 0.05;
constexpr double kSpreadsToFloor = 10;

// However wide the data's spread, the usual ones are such if that low end is well clear of them.
constexpr std::array<double, 3> kAboveUsualFills = {-998, -9998, -32766};
constexpr double kClearOfFill = 0.6;

// A model may have flat areas far below the rest, such as air at -1000 in a CT phantom.
constexpr double kFloorOfSmoothFrames = -9998;

// A saturated star is flat too, so a high one is so many times the size of most of the data.
constexpr double kSizesToCeiling = 1e7;

// float32 leaves no such room above the largest data, and its usual fill values are above this.
constexpr double kTopOfFloats = 9e36;
constexpr double kSizesToTop = 100;

// What rows show of a frame's zeros and of its data, which are its other finite pixels.
class Census {
 public:
  Census(PixelType type, const MissingRule& rule)
      : type_(type), pixels_per_border_(rule.wary ? 0 : kLeastPixelsPerBorder) {}

  void add(View<const double> rows, Index y) {
    const std::span row(rows.row(y), rows.width);
    const Index width = std::ssize(row);
    for (Index x = 0; x < width;) {
      Index end = x;
      if (row[x] != 0) {
        while (end < width && is_data(row[end])) ++end;
        add_data(row.subspan(x, end - x));
        x = std::max(end, x + 1);
        continue;
      }
      while (end < width && row[end] == 0) ++end;
      if (end - x < kAreaRun && x > 0 && end < width && !is_on_stripe(rows, x, y)) {
        strays_ += end - x;
      } else {
        add_border(row, x - 1, -1);
        add_border(row, end, 1);
      }
      x = end;
    }
  }

  Padding padding(Index width) const {
    const bool thin = std::ssize(data_) < std::min(kAmpleJudgedPixels, kJudgedRows * width / 2);
    if (std::ssize(data_) < kLeastJudgedPixels) return {.needs_other_rows = thin};
    const bool noisy = share(repeats_) <= kMostRepeats && share(inflections_) >= kLeastInflections;
    const double low = quantile(data_, kLowEnd);
    double floor = low - kSpreadsToFloor * (median(data_) - low);
    for (const double usual : kAboveUsualFills) {
      if (low > kClearOfFill * usual) floor = std::max(floor, usual);
    }
    floor = std::min(floor, noisy ? kOrdinaryRange.floor : kFloorOfSmoothFrames);
    return {noisy && zeros_are_padding(width), {as_float32(floor), ceiling()}, thin, noisy};
  }

 private:
  static bool is_data(double value) {
    using Rule = PixelRule<double>;
    return value != 0 && std::isfinite(value) && !Rule::is_blank(value) &&
           !Rule::is_usual_fill(value);
  }

  double ceiling() const {
    if (type_ == PixelType::uint32) return kOrdinaryRange.ceiling;  // Detectors mark gaps above.
    const double size = std::max(quantile(data_, 1 - kLowEnd), -quantile(data_, kLowEnd));
    const double far = std::max(kSizesToCeiling * size, kOrdinaryRange.ceiling);
    return as_float32(kSizesToTop * size < kTopOfFloats ? std::min(far, kTopOfFloats) : far);
  }

  double share(Index part) const {
    return static_cast<double>(part) / static_cast<double>(data_.size());
  }

  bool zeros_are_padding(Index width) const {
    const Index count = std::ssize(data_);
    if (share(strays_) > kMostStrayZeros) return false;
    if (count < std::ssize(borders_) * std::min(pixels_per_border_, width / 8)) return false;
    return share(std::min(negatives_, count - negatives_)) >= kLeastOfOtherSign || !is_clipped();
  }

  bool is_clipped() const {
    std::vector<double> sizes = data_;
    for (double& each : sizes) each = std::abs(each);
    const double typical = median(sizes);
    if (borders_.empty()) return quantile(sizes, kFaintestShare) < kNearlyZero * typical;
    return 2 * soft_borders_ > std::ssize(borders_) && median(borders_) < kFaintBorder * typical;
  }

  // Noise keeps changing the way that a row bends. What rounding could cause does not count.
  void add_data(std::span<const double> run) {
    constexpr double kRounding = 4 * std::numeric_limits<float>::epsilon();
    double last_bend = 0;
    for (std::size_t i = 0; i < run.size(); ++i) {
      data_.push_back(run[i]);
      negatives_ += run[i] < 0 ? 1 : 0;
      repeats_ += i > 0 && run[i] == run[i - 1] ? 1 : 0;
      if (i < 2) continue;
      const double bend = (run[i] - run[i - 1]) - (run[i - 1] - run[i - 2]);
      const bool single = run[i] == as_float32(run[i]);
      const double rounding = std::abs(run[i]) * (single ? kRounding : kRounding * kRounding);
      if (std::abs(bend) <= (is_float(type_) ? rounding : 1)) continue;
      inflections_ += last_bend != 0 && (bend < 0) != (last_bend < 0) ? 1 : 0;
      last_bend = bend;
    }
  }

  static double as_float32(double value) { return static_cast<float>(value); }

  // Data that start at `x`, beside an area of zeros, and go on in `direction`.
  void add_border(std::span<const double> row, Index x, Index direction) {
    const auto has_data = [&](Index at) {
      return at >= 0 && at < std::ssize(row) && is_data(row[at]);
    };
    if (!has_data(x)) return;
    double step = 0;
    for (Index at = x; std::abs(at - x) < 3 && has_data(at + direction); at += direction) {
      step = std::max(step, std::abs(row[at + direction] - row[at]));
    }
    borders_.push_back(std::abs(row[x]));
    soft_borders_ += std::abs(row[x]) <= kStepsToZero * step ? 1 : 0;
  }

  PixelType type_;
  Index pixels_per_border_;
  std::vector<double> data_;
  std::vector<double> borders_;
  Index soft_borders_ = 0;
  Index strays_ = 0;
  Index negatives_ = 0;
  Index repeats_ = 0;
  Index inflections_ = 0;
};

}  // namespace

bool is_on_stripe(View<const double> lines, Index x, Index y) {
  const auto reach = [&](Index step) {
    Index to = y;
    while (to + step >= 0 && to + step < lines.height && lines.row(to + step)[x] == lines.row(y)[x])
      to += step;
    return to;
  };
  return reach(1) - reach(-1) + 1 >= kAreaRun;
}

Image<double> rows_of(const Source& image, Index frame, std::span<const Index> rows) {
  Image<double> pixels(image.shape().width, std::ssize(rows));
  for (Index i = 0; i < pixels.height(); ++i) image.read(frame, rows[i], pixels.view().rows(i, 1));
  return pixels;
}

double MissingRule::named(PixelType type) const {
  // -999.9 as typed must match -999.9 as a float32 file holds it.
  const double value = missing.value_or(kNoMissingValue);
  return type == PixelType::float32 ? static_cast<float>(value) : value;
}

Parameter missing_parameter(std::optional<double>& missing) {
  return {missing,
          {.name = "missing",
           .keyword = "MISSING",
           .help = "Value of missing pixels, or none (default: padding)",
           .choices = {"none"}}};
}

Parameter fill_parameter(int& fill) {
  return {fill, {"fill", 0, "FILL", "Fill holes of up to so many pixels across", 0, kLargestFill}};
}

std::vector<Index> judged_rows(Index height) {
  std::vector<Index> rows(kJudgedRows);
  for (Index i = 0; i < kJudgedRows; ++i) rows[i] = height * (2 * i + 1) / (2 * kJudgedRows);
  return rows;
}

std::uint32_t rank_of_row(Index y) {
  constexpr std::uint32_t kGoldenRatio = 0x9e3779b9;
  return static_cast<std::uint32_t>(y) * kGoldenRatio;
}

std::vector<Index> judged_rows(std::span<const std::uint32_t> varied) {
  std::vector<Index> candidates;
  for (Index y = 0; y < std::ssize(varied); ++y) {
    if (varied[y] != 0) candidates.push_back(y);
  }
  if (candidates.empty()) return judged_rows(std::ssize(varied));
  std::ranges::sort(candidates, {}, rank_of_row);
  std::vector<Index> rows = judged_rows(std::min(std::ssize(candidates), kJudgedRows));
  for (Index& row : rows) row = candidates[row];
  return rows;
}

Padding padding_of(const Source& image, Index frame, std::span<const Index> rows, PixelType type,
                   const MissingRule& rule) {
  const Image<double> given = rows_of(image, frame, rows);
  Image<double> pixels(given.width(), given.height());
  convert(given.view(), pixels.view());
  Census census(type, rule);
  for (Index y = 0; y < pixels.height(); ++y) {
    const std::span row(pixels.row(y), pixels.width());
    // What may be a fill value must not count as data.
    for_each_run(row, [&](std::span<double> run) {
      const bool far =
          kOrdinaryRange.excludes(run[0]) &&
          (std::ssize(run) >= kAreaRun || is_on_stripe(given.view(), run.data() - row.data(), y));
      if (far || run[0] == rule.missing) std::ranges::fill(run, NAN);
    });
    census.add(pixels.view(), y);
  }
  return census.padding(pixels.width());
}

}  // namespace etendue::filters
