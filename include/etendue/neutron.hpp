// Neutron and X-ray radiographs: gamma spots, flat-field normalisation, and statistics of a stack.
// docs/neutron.md gives the definitions. Sinks must not share memory with sources.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "etendue/error.hpp"
#include "etendue/execution.hpp"
#include "etendue/image.hpp"
#include "etendue/stream.hpp"

namespace etendue {

enum class DespeckleMethod {
  automatic,  ///< Follows the frame's noise, and spares lines and edges.
  li,         ///< The adaptive median of Li et al. (2006), as it is run at FRM II.
  schock,     ///< The adaptive median of Schock, Schulz & Pfeiffer (2018).
  outlier,    ///< TomoPy's remove_outlier: at least `dif` above the median of a square.
  imagej,     ///< ImageJ's Remove Outliers: more than `dif` above the median of a disc.
};

/// Setting a member that the method does not use is an `ArgumentError`.
struct DespeckleOptions {
  DespeckleMethod method = DespeckleMethod::automatic;
  std::optional<double> sigmas;  ///< automatic: a spot's least height over the noise; 5.
  /// li and schock: the responses that call for 3x3, 5x5 and 7x7 medians. If empty, 25, 100, 400
  /// for li and 50, 100, 400 for schock.
  std::vector<double> thresholds;
  bool dilate = false;           ///< schock: grow the 7x7 class by a pixel.
  std::optional<double> dif;     ///< outlier and imagej, which need it.
  std::optional<int> size;       ///< outlier: the square's side, odd; 3.
  std::optional<double> radius;  ///< imagej: the disc's radius; 2.
};

/// Where the frames of a stack go. Each sink has the stack's shape, and may be null.
struct FrameOutputs {
  Sink* frames = nullptr;
  Sink* spots = nullptr;  ///< 1 where despeckling changed a pixel, and 0 elsewhere.

  /// If set, a frame that cannot be read is reported here and left unfinished, and the others go
  /// on. Calls come from any thread, one at a time.
  std::function<void(Index frame, const FileError&)> unreadable;
};

struct FrameSummary {
  std::vector<Index> changed;  ///< Pixels that despeckling changed in each frame.
  std::vector<double> dose;    ///< With `dose_roi`: each frame's dose over the open beam's.
  Index undefined = 0;         ///< Pixels that normalising left NaN.
  Device device;               ///< Where the work ran.
};

/// Replaces bright spots. Every other pixel keeps its exact value, whatever its type.
FrameSummary despeckle(const Source& frames, const FrameOutputs& outputs,
                       const DespeckleOptions& options = {}, const Execution& execution = {});

enum class Combine { mean, median };

enum class BadPixels {
  keep,  ///< Divide them like any other.
  nan,
  fill,  ///< Give them the median transmission of their good neighbours.
};

struct NormalizeOptions {
  Combine combine = Combine::mean;
  std::optional<Combine> dark_combine;  ///< If unset, as `combine`.
  std::vector<double> dose_roi;         ///< x, y, width and height of an area of open beam.
  bool log = false;                     ///< Give -ln T in place of the transmission T.
  std::optional<double> floor;          ///< Dark-corrected values are raised to at least this.
  std::optional<BadPixels> bad_pixels;  ///< If unset, `fill` with `despeckle` and `keep` without.
  bool despeckle = false;               ///< Clean samples, flats and darks as `spots` says.
  DespeckleOptions spots;
};

/// Bits of `Calibration::bad`.
inline constexpr std::uint8_t kBadResponse = 1;  ///< Dead, or far from its neighbours in the flat.
inline constexpr std::uint8_t kBadHot = 2;       ///< Far above its neighbours in every dark.

/// What `calibrate` learns from flats and darks. It serves any number of calls to `normalize`,
/// and needs neither stack any more. Each map is one frame. `calibrate` keeps them in memory if
/// they fit, and otherwise in nameless files in $TMPDIR.
struct Calibration {
  NormalizeOptions options;
  std::shared_ptr<const Source> dark;
  std::shared_ptr<const Source> open;  ///< Flat minus dark; NaN where it is to divide nothing.
  std::shared_ptr<const Source> bad;   ///< uint8; null if `bad_pixels` comes to `keep`.
  double dose_scale = 1;               ///< The flats' mean dose over that of `open`.
};

/// `darks` may be null, for a detector that has no offset.
Calibration calibrate(const Source& flats, const Source* darks,
                      const NormalizeOptions& options = {}, const Execution& execution = {});

/// T = (frame - dark) / open, over the frame's relative dose, as float32.
FrameSummary normalize(const Source& frames, const Calibration& calibration,
                       const FrameOutputs& outputs, const Execution& execution = {});

/// Each sink takes one frame, and may be null. A pixel that is never finite is NaN in all.
struct StatsOutputs {
  Sink* mean = nullptr;
  Sink* deviation = nullptr;  ///< The root mean square about the mean.
  Sink* minimum = nullptr;
  Sink* maximum = nullptr;
  Sink* median = nullptr;
};

struct StatsSummary {
  std::vector<double> frame_means;
  Device device;
};

/// Statistics of each pixel's finite values through a stack.
StatsSummary stats(const Source& frames, const StatsOutputs& outputs,
                   const Execution& execution = {});

}  // namespace etendue
