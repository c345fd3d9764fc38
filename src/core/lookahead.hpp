// Overlapping the wait for memory with arithmetic.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "core/pixels.hpp"

namespace etendue {

/// Pixels that will be needed next. Fetching them a row at a time, between rows of other work,
/// brings them to the second cache while the processor is busy.
class Lookahead {
 public:
  Lookahead() = default;
  explicit Lookahead(ConstAnyView pixels)
      : pixels_(pixels), row_bytes_(pixels.width * size_of(pixels.type)) {}

  void fetch_row() {
    constexpr Index kCacheLine = 64;
    if (done_ >= pixels_.height) return;
    const std::byte* row = pixels_.row(done_++);
    for (Index at = 0; at < row_bytes_; at += kCacheLine) __builtin_prefetch(row + at, 0, 2);
    __builtin_prefetch(row + row_bytes_ - 1, 0, 2);
  }

 private:
  ConstAnyView pixels_;
  Index row_bytes_ = 0;
  Index done_ = 0;
};

/// Calls `work(first, end)` for pieces of row `y` of some images that are as wide as the first, and
/// meanwhile fetches their next row. One core then reads memory up to twice as fast.
template <class Work>
void along_row(std::initializer_list<ConstAnyView> images, Index y, const Work& work) {
  constexpr Index kPiece = 256;
  const Index width = images.begin()->width;
  for (Index x = 0; x < width; x += kPiece) {
    const Index count = std::min(kPiece, width - x);
    for (const ConstAnyView& image : images) {
      if (y + 1 < image.height) Lookahead(columns_of(image.rows(y + 1, 1), x, count)).fetch_row();
    }
    work(x, x + count);
  }
}

}  // namespace etendue
