// ImageJ's description of a TIFF file: a line of "key=value" for each fact.
#pragma once

#include <optional>

#include "io/draft.hpp"

namespace etendue::io {

/// The keys that say what values mean and how they are shown.
inline constexpr std::string_view kImagejValueKeys = "min max cf c0 c1 c2 c3 c4 vunit zeroclip";

bool is_imagej(std::string_view description);

/// Empty if the description lacks `key`, or is not ImageJ's.
std::string_view imagej_text(std::string_view description, std::string_view key);

/// The same as a number, or 1.
Index imagej_count(std::string_view description, std::string_view key);

/// Whether it has slices with no spacing, and no other axis. ImageJ labels any stack so.
bool is_plain_imagej_stack(std::string_view description);

/// Without the lines for `keys`, which has blanks between them.
std::string imagej_without(std::string_view description, std::string_view keys);

/// The values that ImageJ shows for samples of 8 or 16 bits.
struct ImagejCalibration {
  PixelType type = PixelType::float32;
  std::string unit;
  std::vector<float> values;  ///< For each sample, from the least.

  /// `samples` has no gaps.
  void apply(ConstAnyView samples, AnyView pixels) const;
};

/// Empty if it shows the samples themselves. An unknown function is a `FileError` for `name`.
std::optional<ImagejCalibration> imagej_calibration(std::string_view description, PixelType stored,
                                                    const fs::path& name);

}  // namespace etendue::io
