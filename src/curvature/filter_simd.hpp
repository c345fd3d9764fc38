// Separable filters and the search for peaks, on the CPU.
#pragma once

#include "curvature/peaks.hpp"
#include "curvature/taps.hpp"
#include "etendue/image.hpp"

namespace etendue::surface {

/// Rows are filtered in whole steps of this many pixels.
inline constexpr Index kFilterStep = 64;

/// The widest block that is filtered at once.
inline constexpr Index kFilterColumns = 17 * kFilterStep;

/// Bytes of `scratch` that `filter_block` takes.
Index filter_scratch_bytes(Index radius);

/// Filters the pixels from `corner` on, which lie in a buffer from `PaddedSource::allocate`. The
/// rows of `out` have room for whole steps. Results that are not finite become NaN.
void filter_block(const Taps& taps, const float* corner, Index pitch, View<float> out,
                  Image<float>& scratch);

/// Appends the peaks of `plane`, which has a border of one pixel outside the view and room for
/// whole steps in each row. The other scales are laid out alike, or null.
void find_peaks(const PeakRule& rule, const float* finer, View<const float> plane,
                const float* coarser, std::vector<Peak>& peaks);

}  // namespace etendue::surface
