// Neutron and X-ray radiographs: gamma spots, flat-field normalisation, and statistics of a stack.
// docs/neutron.md gives the definitions. Sinks must not share memory with sources.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "etendue/error.hpp"
#include "etendue/execution.hpp"
#include "etendue/image.hpp"
#include "etendue/stream.hpp"

namespace etendue {

enum class DespeckleMethod {
  automatic,  ///< Along time where neighbouring frames are alike, and else each frame alone.
  li,         ///< The adaptive median of Li et al. (2006), as it is run at FRM II.
  schock,     ///< The adaptive median of Schock, Schulz & Pfeiffer (2018).
  outlier,    ///< TomoPy's remove_outlier: at least `dif` above the median of a square.
  imagej,     ///< ImageJ's Remove Outliers: more than `dif` above the median of a disc.
  frame,      ///< Each frame alone: follows its noise, and spares lines and edges.
};

/// Setting a member that the method does not use is an `ArgumentError`.
struct DespeckleOptions {
  DespeckleMethod method = DespeckleMethod::automatic;
  std::optional<double> sigmas;  ///< automatic, frame: a spot's least height over the noise; 5.
  /// li and schock: the responses that call for 3x3, 5x5 and 7x7 medians. If empty, 25, 100, 400
  /// for li and 50, 100, 400 for schock.
  std::vector<double> thresholds;
  bool dilate = false;           ///< schock: grow the 7x7 class by a pixel.
  std::optional<double> dif;     ///< outlier and imagej, which need it.
  std::optional<int> size;       ///< outlier: the square's side, odd; 3.
  std::optional<double> radius;  ///< imagej: the disc's radius; 2.
};

/// What is known of a stack's frames. Each list is empty, or has an entry for each frame.
struct Scan {
  std::vector<Index> series = {};      ///< Frames are neighbours only if they have the same number.
  std::vector<double> angles = {};     ///< Neighbours are those nearest in angle.
  std::vector<double> exposures = {};  ///< In any one unit.

  /// Where each frame comes in a scan that has flats between its samples; with `pair_flats`, the
  /// number of its flat.
  std::vector<Index> places = {};
  std::vector<std::string> names = {};    ///< For messages.
  std::optional<double> saturation = {};  ///< The value from which pixels are not to be trusted.

  /// So many frames at each end serve only as neighbours, and have no place in the outputs or the
  /// summary. The frames must then be in order already.
  Index leading = 0;
  Index trailing = 0;
};

/// Where the frames of a stack go. Each sink has the result's shape, and may be null.
struct FrameOutputs {
  Sink* frames = nullptr;
  Sink* spots = nullptr;  ///< 1 where despeckling changed a pixel, and 0 elsewhere.

  /// If set, a frame that cannot be read is reported here and left unfinished, and the others go
  /// on. Calls come from any thread, one at a time.
  std::function<void(Index frame, const FileError&)> unreadable;
};

struct FrameSummary {
  std::vector<Index> changed;    ///< Pixels that despeckling changed in each frame.
  std::vector<double> dose;      ///< With `dose_roi`: each frame's dose over the open beam's.
  Index undefined = 0;           ///< Pixels that normalising left NaN.
  Device device;                 ///< Where the work ran.
  std::vector<bool> along_time;  ///< Whether each frame was compared with its neighbours.
};

/// Replaces bright spots. Every other pixel keeps its exact value, whatever its type.
FrameSummary despeckle(const Source& frames, const FrameOutputs& outputs,
                       const DespeckleOptions& options = {}, const Execution& execution = {},
                       const Scan& scan = {});

enum class Combine { mean, median };

enum class BadPixels {
  keep,  ///< Divide them like any other.
  nan,
  fill,  ///< Give them the median transmission of their good neighbours.
};

/// Both harm features that are centred on the axis of rotation.
enum class Stripes {
  offset,   ///< Takes a constant off each pixel's attenuation.
  sorting,  ///< Vo, Atwood & Drakopoulos (2018).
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
  double clip = 5;          ///< Deviations above which a hit stays out of a mean; 0 for none.
  bool pair_flats = false;  ///< Each frame has a flat of its own, as in time of flight.
  std::optional<double> scatter_tau;  ///< The black bodies' grid's mean transmission; 0.97.
  std::vector<double> crop;           ///< x, y, width and height of the part to keep.
  int bin = 1;                        ///< The side of the squares that are then averaged.
  std::optional<Stripes> stripes;
  std::optional<int> stripe_size;  ///< Columns in the median that stripes stand out from; 21.
};

/// Of the result of `normalize`, after `crop` and `bin`.
Shape normalized_shape(const Shape& frames, const NormalizeOptions& options);

/// Bits of `Calibration::bad`.
inline constexpr std::uint8_t kBadResponse = 1;  ///< Dead, or far from its neighbours in the flat.
inline constexpr std::uint8_t kBadHot = 2;       ///< Far above its neighbours in every dark.

/// Flats that were taken with no sample between them, by their `Scan::places`.
struct FlatGroup {
  Index first = 0;
  Index last = 0;
};

/// What `calibrate` learns from flats and darks. It serves any number of calls to `normalize`,
/// and needs neither stack any more. `calibrate` keeps the maps in memory if they fit, and
/// otherwise in nameless files in $TMPDIR.
struct Calibration {
  NormalizeOptions options;
  std::shared_ptr<const Source> dark;  ///< One frame, or one for each of `dark_exposures`.
  /// Flat minus dark; NaN where it is to divide nothing. It is one frame, or one for each of
  /// `groups`, or with `pair_flats` one for each flat.
  std::shared_ptr<const Source> open;
  std::shared_ptr<const Source> bad;           ///< uint8; null if `bad_pixels` comes to `keep`.
  double dose_scale = 1;                       ///< The flats' mean dose over that of `open`.
  std::shared_ptr<const Source> scatter = {};  ///< Scattered light at a dose of 1, or null.
  std::vector<FlatGroup> groups = {};          ///< Empty unless there are several.
  std::optional<double> exposure = {};         ///< To which `open` is scaled.
  std::optional<double> saturation = {};       ///< As declared, or as the flats show it.
  Index flats = 0;                             ///< How many were not left out.
  Index darks = 0;
  std::vector<double> dark_exposures = {};  ///< Rising. Other times are interpolated.
};

/// Exposures through a grid of opaque dots, for the scatter correction of Boillat et al. (2018).
struct BlackBodies {
  const Source* sample = nullptr;
  const Source* flat = nullptr;
  const Source* mask = nullptr;  ///< Not zero in the dots' cores.
  Scan sample_scan = {};
  Scan flat_scan = {};
};

/// What else `calibrate` may be told.
struct CalibrationContext {
  Scan flats = {};
  Scan darks = {};
  Scan samples = {};  ///< Only their exposures count.
  std::optional<BlackBodies> black_bodies = {};
};

/// `darks` may be null, for a detector that has no offset. Flats and darks that do not belong with
/// the others are left out, with a warning.
Calibration calibrate(const Source& flats, const Source* darks,
                      const NormalizeOptions& options = {}, const Execution& execution = {},
                      const CalibrationContext& context = {});

/// T = (frame - dark) / open, over the frame's relative dose, as float32.
FrameSummary normalize(const Source& frames, const Calibration& calibration,
                       const FrameOutputs& outputs, const Execution& execution = {},
                       const Scan& scan = {});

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
