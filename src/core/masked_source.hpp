// A source in which chosen pixels read as NaN.
#pragma once

#include <optional>

#include "etendue/stream.hpp"

namespace etendue {

/// `image`, with NaN where it equals `missing` and where `mask` is zero or NaN. Either may be
/// absent. A mask of one frame serves every frame. Read it as float32 or float64.
class MaskedSource final : public Source {
 public:
  MaskedSource(const Source& image, const Source* mask, std::optional<double> missing = {});

  Shape shape() const override { return image_.shape(); }
  PixelType type() const override;
  void read(Index frame, Index first_row, AnyView rows) const override;
  std::optional<ConstAnyView> in_memory(Index frame) const override;

  /// The image itself if nothing is blanked, or else null.
  const Source* if_unchanged() const { return mask_ || missing_ ? nullptr : &image_; }

 private:
  const Source& image_;
  const Source* mask_;
  std::optional<double> missing_;
};

}  // namespace etendue
