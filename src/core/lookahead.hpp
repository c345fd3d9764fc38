// Overlapping the wait for memory with arithmetic.
#pragma once

#include "etendue/image.hpp"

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

}  // namespace etendue
