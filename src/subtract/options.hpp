#pragma once

#include "core/parameters.hpp"
#include "etendue/detect.hpp"

namespace etendue {

/// The delta basis has a function for each pixel of the kernel, and costs their number cubed.
inline constexpr int kMaxDeltaRadius = 15;

Parameters parameters_of(SubtractOptions& options);
Parameters parameters_of(DetectOptions& options);

/// Throws `ArgumentError` unless the options make sense.
void validate(const SubtractOptions& options);

/// Throws `DataError` unless the exposures, masks and variances are single frames of one size.
void check_shapes(const Exposure& science, const Exposure& reference);

/// The same for one exposure's mask and variance. `name` is for the message.
void check_maps(const Exposure& exposure, std::string_view name);

constexpr std::string_view name_of(Convolved which) {
  return which == Convolved::reference ? "reference" : "science";
}

}  // namespace etendue
