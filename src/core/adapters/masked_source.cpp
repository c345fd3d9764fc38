#include "core/adapters/masked_source.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/rows.hpp"

namespace etendue {
namespace {

template <class T>
void blank_masked(View<T> rows, View<const double> mask) {
  for (Index y = 0; y < rows.height; ++y) {
    T* pixels = rows.row(y);
    const double* keep = mask.row(y);
    for (Index x = 0; x < rows.width; ++x) {
      pixels[x] = std::abs(keep[x]) > 0 ? pixels[x] : std::numeric_limits<T>::quiet_NaN();
    }
  }
}

}  // namespace

MaskedSource::MaskedSource(const Source& image, const Source* mask) : image_(image), mask_(mask) {
  if (mask) require_matching_shape(image, *mask, "the mask");
}

PixelType MaskedSource::type() const {
  return image_.type() == PixelType::float32 || size_of(image_.type()) <= 2 ? PixelType::float32
                                                                            : PixelType::float64;
}

void MaskedSource::read(Index frame, Index first_row, AnyView rows) const {
  image_.read(frame, first_row, rows);
  if (!mask_) return;
  const auto blank = [&](auto view) {
    RowReader mask(*mask_, PixelType::float64);
    const Index mask_frame = mask_->shape().frames == 1 ? 0 : frame;
    for (Index y = 0; y < view.height; y += 8) {
      const Index count = std::min<Index>(8, view.height - y);
      blank_masked(view.rows(y, count),
                   mask.read(mask_frame, {first_row + y, count}).template as<const double>());
    }
  };
  if (rows.type == PixelType::float32) {
    blank(rows.as<float>());
  } else {
    blank(rows.as<double>());
  }
}

std::optional<ConstAnyView> MaskedSource::in_memory(Index frame) const {
  return mask_ ? std::nullopt : image_.in_memory(frame);
}

}  // namespace etendue
