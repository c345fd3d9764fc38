// A source in which chosen pixels read as NaN.
#pragma once

#include <optional>

#include "etendue/stream.hpp"

namespace etendue {

/// `image`, with NaN where `mask`, which may be absent, is zero or NaN.
/// A mask of one frame serves every frame. Read it as float32 or float64.
class MaskedSource final : public Source {
 public:
  MaskedSource(const Source& image, const Source* mask);

  Shape shape() const override { return image_.shape(); }
  PixelType type() const override;
  void read(Index frame, Index first_row, AnyView rows) const override;
  std::optional<ConstAnyView> in_memory(Index frame) const override;

  /// The image itself if nothing is blanked, so that it can be read where it lies.
  const Source& plainest() const { return mask_ ? *this : image_; }

 private:
  const Source& image_;
  const Source* mask_;
};

}  // namespace etendue
