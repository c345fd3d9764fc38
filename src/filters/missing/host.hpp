// The rule for missing pixels, applied to rows as they are read.
#pragma once

#include <atomic>
#include <mutex>

#include "engine/checked_source.hpp"
#include "filters/missing/rule.hpp"
#include "filters/missing/suspects_simd.hpp"

namespace etendue::filters {

/// Bits for what a frame has.
enum Found : std::uint32_t {
  kFoundGap = 1,
  kFoundBlank = 2,
  kFoundNamed = 4,
  kFoundZeros = 8,  ///< An area of zeros.
  kFoundFill = 16,  ///< An area of a fill value.
  kFoundAreas = kFoundZeros | kFoundFill,
};

/// The type of float that holds these pixels.
PixelType mended_type(PixelType type);

/// Rows are checked while they are in the cache. Only those with something to mend are read again,
/// with their neighbours.
class MendedRows final : public engine::CheckedSource {
 public:
  MendedRows(const Source& image, const MissingRule& rule)
      : MendedRows(image, rule, image, image) {}

  /// For a part of some frames. `judged` has their `judged_rows`, and `others` the rows to ask if
  /// those are blank.
  MendedRows(const Source& image, const MissingRule& rule, const Source& judged,
             const Source& others);

  Shape shape() const override { return image_.shape(); }
  PixelType type() const override { return mended_type(image_.type()); }
  void read(Index frame, Index first_row, AnyView rows) const override;
  const Source& unchecked() const override { return image_; }
  bool changes_ordinary_pixels() const override { return rule_.changes_ordinary_pixels(); }
  std::optional<ConstAnyView> unchanged(Index frame, Rows rows, PixelType type) const override;

  /// The kinds of padding in the rows read so far.
  std::uint32_t padding() const { return padding_; }

 private:
  struct Verdict {
    std::mutex judging;
    std::atomic<bool> given = false;
    std::atomic<bool> zeros = true;
    std::atomic<double> floor = kOrdinaryRange.floor;
    std::atomic<double> ceiling = kOrdinaryRange.ceiling;
  };

  /// A frame is judged when the first pixel is met that may be padding. Until then any may be.
  Padding padding_in(Index frame) const;
  void judge(Index frame) const;
  bool may_pad(Index frame, double value) const;
  Suspects suspects_in(Index frame, bool gaps) const;
  bool is_sound(Index frame, ConstAnyView rows) const;
  template <class T>
  bool is_sound(Index frame, View<const T> rows) const;
  template <class T>
  void blank(Index frame, View<T> pixels) const;
  template <class T>
  void mend(Index frame, Rows rows, AnyView to) const;

  const Source& image_;
  MissingRule rule_;
  const Source& judged_;
  const Source& others_;
  double named_;
  mutable std::vector<Verdict> verdicts_;
  mutable std::atomic<std::uint32_t> padding_ = 0;
};

}  // namespace etendue::filters
