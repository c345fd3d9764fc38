#include "filters/missing/host.hpp"

#include <algorithm>

#include "core/cancellation.hpp"
#include "filters/level.hpp"
#include "filters/missing/pixel_rule.hpp"

namespace etendue::filters {
namespace {

constexpr Index kMendedRows = 48;  // At once.

// Calls `visit(x, y, count)` for each run of suspects that are equal, or are all not finite.
template <class T, class Visit>
void for_each_suspect_run(const Suspects& suspects, View<const T> pixels, Rows rows,
                          const Visit& visit) {
  for (Index y = rows.first; y < rows.end(); ++y) {
    const T* row = pixels.row(y);
    for (Index x = 0; (x = next_suspect(suspects, row, x, pixels.width)) < pixels.width;) {
      const T value = row[x];
      const T* end = std::find_if(row + x, row + pixels.width, [&](T other) {
        return std::isfinite(value) ? other != value : std::isfinite(other);
      });
      visit(static_cast<int>(x), static_cast<int>(y), end - row - x);
      x = end - row;
    }
  }
}

// For each row, whether a finite pixel differs from its first.
std::vector<std::uint32_t> varied_rows(const Source& image, Index frame) {
  const Shape shape = image.shape();
  std::vector<std::uint32_t> varied;
  Image<double> block(shape.width, std::min(kMendedRows, shape.height));
  for (Index top = 0; top < shape.height; top += kMendedRows) {
    const View<double> rows = block.view().rows(0, std::min(kMendedRows, shape.height - top));
    image.read(frame, top, rows);
    for (Index y = 0; y < rows.height; ++y) {
      const double* row = rows.row(y);
      const auto differs = [row](double each) { return each != *row && std::isfinite(each); };
      varied.push_back(std::any_of(row, row + rows.width, differs) ? 1 : 0);
    }
    check_cancelled();
  }
  return varied;
}

}  // namespace

PixelType mended_type(PixelType type) {
  return fits_float(type) ? PixelType::float32 : PixelType::float64;
}

MendedRows::MendedRows(const Source& image, const MissingRule& rule, const Source& judged,
                       const Source& others)
    : image_(image),
      rule_(rule),
      judged_(judged),
      others_(others),
      named_(rule.named(image.type())),
      verdicts_(image.shape().frames) {}

Padding MendedRows::padding_in(Index frame) const {
  const Verdict& verdict = verdicts_[frame];
  return rule_.seeks_areas() ? Padding{verdict.zeros, {verdict.floor, verdict.ceiling}} : Padding{};
}

void MendedRows::judge(Index frame) const {
  Verdict& verdict = verdicts_[frame];
  const std::lock_guard lock(verdict.judging);
  if (verdict.given) return;
  const PixelType type = image_.type();
  Padding padding = padding_of(judged_, frame, judged_rows(judged_.shape().height), type, rule_);
  if (padding.needs_other_rows) {
    padding = padding_of(others_, frame, judged_rows(varied_rows(others_, frame)), type, rule_);
  }
  verdict.zeros = padding.zeros;
  verdict.floor = padding.range.floor;
  verdict.ceiling = padding.range.ceiling;
  verdict.given = true;
}

bool MendedRows::may_pad(Index frame, double value) const {
  const auto fits = [value](const Padding& padding) {
    return value == 0 ? padding.zeros : padding.range.excludes(value);
  };
  if (!verdicts_[frame].given && fits(padding_in(frame))) judge(frame);
  return fits(padding_in(frame));
}

Suspects MendedRows::suspects_in(Index frame, bool gaps) const {
  constexpr double kAboveBlank = -1e30;
  Padding padding = padding_in(frame);
  if (rule_.seeks_blanks()) padding.range.floor = std::max(padding.range.floor, kAboveBlank);
  return {padding.zeros ? 0 : named_, gaps, padding.range};
}

template <class T>
bool MendedRows::is_sound(Index frame, View<const T> rows) const {
  Suspects suspects = suspects_in(frame, rule_.fill > 0);
  for (Index y = 0; y < rows.height; ++y) {
    const T* row = rows.row(y);
    for (Index x = 0; (x = next_suspect(suspects, row, x, rows.width)) < rows.width; ++x) {
      if (!std::isfinite(row[x]) || may_pad(frame, row[x])) return false;
      suspects = suspects_in(frame, suspects.gaps);
      if (row[x] == static_cast<T>(suspects.mark) || suspects.range.excludes(row[x])) return false;
    }
  }
  return true;
}

bool MendedRows::is_sound(Index frame, ConstAnyView rows) const {
  return rows.type == PixelType::float32 ? is_sound(frame, rows.as<const float>())
                                         : is_sound(frame, rows.as<const double>());
}

template <class T>
void MendedRows::blank(Index frame, View<T> pixels) const {
  using Rule = PixelRule<T>;
  const auto plane = Rule::plane_of(pixels);
  std::vector<std::span<T>> runs;  // Areas must stay until all their pixels are judged.
  std::uint32_t found = 0;
  const auto decide = [&](int x, int y, Index count) {
    T* first = pixels.row(y) + x;
    if (*first == named_ || Rule::is_blank(*first)) {
      if (*first != named_) found |= kFoundBlank;
      std::fill_n(first, count, std::numeric_limits<T>::quiet_NaN());
    } else if (std::isfinite(*first) && may_pad(frame, *first)) {
      if (count >= kAreaRun) runs.emplace_back(first, count);
      for (int i = 0; count < kAreaRun && i < count; ++i) {
        if (Rule::is_in_area(plane, x + i, y)) runs.emplace_back(first + i, 1);
      }
    }
  };
  for_each_suspect_run<T>(suspects_in(frame, false), pixels, {0, pixels.height}, decide);
  for (const std::span<T> run : runs) {
    found |= run.front() == 0 ? kFoundZeros : kFoundFill;
    std::ranges::fill(run, std::numeric_limits<T>::quiet_NaN());
  }
  padding_ |= found;
}

template <class T>
void MendedRows::mend(Index frame, Rows rows, AnyView to) const {
  using Rule = PixelRule<T>;
  const Rows around = rows.grown(rule_.reach(), shape().height);
  Image<T> pixels(to.width, around.count);
  image_.read(frame, around.first, pixels.view());
  if (rule_.seeks_blanks()) blank(frame, pixels.view());

  const Rows own{rows.first - around.first, rows.count};
  const auto plane = Rule::plane_of(pixels.view());
  std::vector<std::pair<T*, T>> fills;  // Holes must stay until all are filled.
  const auto fill = [&](int x, int y, Index count) {
    if (count > rule_.fill || !Rule::is_in_hole(plane, x, y, rule_.fill, rule_.range)) return;
    for (int i = 0; i < count; ++i) {
      fills.emplace_back(pixels.row(y) + x + i, Rule::filled_value(plane, x + i, y));
    }
  };
  if (rule_.fill > 0) for_each_suspect_run<T>({NAN, true, {}}, pixels.view(), own, fill);
  for (const auto& [pixel, value] : fills) *pixel = value;
  convert(pixels.view().rows(own.first, own.count), to);
}

void MendedRows::read(Index frame, Index first_row, AnyView rows) const {
  // An array's rows are searched while their copy is in the cache. A file is best read at once.
  const bool at_once = !image_.in_memory(frame);
  if (at_once) image_.read(frame, first_row, rows);
  for (Index y = 0; y < rows.height; y += kMendedRows) {
    const AnyView part = rows.rows(y, std::min(kMendedRows, rows.height - y));
    if (!at_once) image_.read(frame, first_row + y, part);
    if (is_float(part.type) && is_sound(frame, part)) continue;
    if (type() == PixelType::float32) {
      mend<float>(frame, {first_row + y, part.height}, part);
    } else {
      mend<double>(frame, {first_row + y, part.height}, part);
    }
  }
}

std::optional<ConstAnyView> MendedRows::unchanged(Index frame, Rows rows, PixelType type) const {
  const auto pixels = image_.in_memory(frame);
  if (!pixels || pixels->type != type) return std::nullopt;
  const ConstAnyView part = pixels->rows(rows.first, rows.count);
  if (is_float(type)) return is_sound(frame, part) ? std::optional(part) : std::nullopt;
  const AnyImage row(this->type(), part.width, 1);
  for (Index y = 0; y < part.height; ++y) {
    convert(part.rows(y, 1), row.view());
    if (!is_sound(frame, row.view())) return std::nullopt;
  }
  return part;
}

}  // namespace etendue::filters
