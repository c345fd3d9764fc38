// What an image says of itself, whatever its format. Its grid on the sky is in its header.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "etendue/header.hpp"
#include "etendue/image.hpp"

namespace etendue {

/// The lengths of an array's axes, slowest first, as NumPy lists them.
using Axes = std::vector<Index>;

struct Axis {
  /// "x", "y", "z", "t", "c" (a microscope's channel), "velocity", "frequency", "wavelength",
  /// "stokes", or the file's own word. Empty if unknown.
  std::string name;
  Index length = 1;
  std::optional<double> step = {};  ///< From one pixel or frame to the next, if it is calibrated.
  std::string unit = {};            ///< Of the step, as FITS spells it: "um", "s", "deg".

  friend bool operator==(const Axis&, const Axis&) = default;
};

struct PixelSize {
  double width = 1;
  double height = 1;
  std::string unit;  ///< A length, or "deg" for longitude and latitude. Empty if unknown.
};

/// An elliptical Gaussian. All three are in degrees.
struct Beam {
  double major = 0;  ///< Full width at half maximum.
  double minor = 0;
  double angle = 0;  ///< Of the major axis, from north through east.

  friend bool operator==(const Beam&, const Beam&) = default;
};

/// What the values in a map of angles mean. Each is a pixel axis, such as "+y" or "-x".
struct AngleConvention {
  std::string zero;
  std::string quarter_turn;

  friend bool operator==(const AngleConvention&, const AngleConvention&) = default;
};

/// A named axis along which frames run.
struct FrameAxis {
  std::string name;
  Index length = 1;
  Index stride = 1;  ///< Frames from one place along it to the next.

  Index place_of(Index frame) const { return frame / stride % length; }
};

struct Description {
  std::vector<Axis> axes;  ///< One for each stored axis, slowest first.

  /// These two are true of the file, and are not stored.
  bool rows_run_upward = false;  ///< Viewers show row 0 at the bottom, as they do for FITS.
  bool from_colour = false;      ///< The pixels are the luminance of a colour picture.

  std::string unit;                  ///< Of the values.
  std::optional<double> white;       ///< If the pixels are floats made from a picture's integers.
  std::optional<double> saturation;  ///< The value from which pixels are not to be trusted.
  std::optional<double> gain;        ///< Electrons in a count.
  std::optional<double> read_noise;  ///< Electrons.
  std::optional<double> exposure;    ///< Seconds.
  std::optional<Beam> beam;
  std::optional<AngleConvention> angles;

  /// Each of these is empty, or has an entry for each frame.
  std::vector<int> frame_keys;          ///< NXtomo's: 0 projection, 1 flat, 2 dark, 3 invalid.
  std::vector<double> frame_angles;     ///< Of the sample, in degrees.
  std::vector<double> frame_times;      ///< Seconds.
  std::vector<double> frame_exposures;  ///< Seconds, if they are not all `exposure`.

  /// From the steps of the last two axes, if both have one in the same unit. A resolution for
  /// printing gives none, and nor does a grid on the sky.
  std::optional<PixelSize> pixel_size() const;

  /// Those with a name and several frames, slowest first.
  std::vector<FrameAxis> frame_axes() const;
};

/// What the cards say of an array with these axes. Those that were written for other axes or
/// another number of frames do not count.
Description describe(const Header& header, const Axes& axes);

/// Sets and erases cards, until `describe` gives `description`. A WCS is left alone.
void store(const Description& description, Header& header);

}  // namespace etendue
