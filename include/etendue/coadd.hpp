// A deep template from many exposures of one field. docs/coadd.md gives the method.
#pragma once

#include <map>

#include "etendue/star_field.hpp"

namespace etendue {

struct CoaddOptions {
  double clip = 4;  ///< Deviations from the median beyond which a pixel is dropped; 0 drops none.
};

/// How one frame enters. Lengths are in the grid's pixels, and values on its flux scale.
struct CoaddFrame {
  Alignment alignment;  ///< From the grid to the frame.
  double scale = 1;     ///< The frame's units for one of the grid's.
  double fwhm = 0;
  double noise = 0;
  double weight = 0;  ///< All the frames' add up to 1.
};

struct CoaddSummary {
  std::map<Index, CoaddFrame> frames;  ///< By the number that each was added with.

  /// Of the result, where every frame covers it. Its sky is 0.
  ExposureModel model;

  /// The variance of a sum over several pixels, over that which the model gives them. It is over 1
  /// if the frames' noise was smoothed, as a colour camera's is.
  double sum_ratio = 1;

  /// float32, or float64 if the variance is beyond its range.
  PixelType variance_type = PixelType::float32;
};

/// Each sink has the grid's shape. All but the first may be null.
struct CoaddOutputs {
  Sink* image = nullptr;      ///< Less its sky; NaN where no frame has a pixel.
  Sink* variance = nullptr;   ///< As a sum over several pixels sees it, with the stars' light.
  Sink* count = nullptr;      ///< Frames that were kept at each pixel.
  Sink* unclipped = nullptr;  ///< The image as it would be if no pixel were dropped.
};

/// Takes frames one at a time, and keeps each on the grid: on the device, in memory or, if they
/// would exceed the limit on that, in a temporary file.
class Coadder {
 public:
  /// `grid` gives the result its pixel grid, its flux scale and the shape of its sky. To be a part
  /// of the result it must be added too. There is room for `most_frames`.
  Coadder(const Exposure& grid, StarField field, Index most_frames,
          const CoaddOptions& options = {}, const Execution& execution = {});
  ~Coadder();

  /// Throws `DataError`, and changes nothing, if the frame cannot be aligned or scaled. Frames are
  /// summed in the order of their numbers, so several threads may add them at once. `guess` leads
  /// from the grid to the frame.
  void add(Index number, const Exposure& frame, const StarField& field,
           const Execution& execution = {}, const PixelMap& guess = {});

  /// Both throw `DataError` if no frame has been added.
  CoaddSummary summary() const;
  Device write(const CoaddOutputs& outputs, const Execution& execution = {}) const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace etendue
