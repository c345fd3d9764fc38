// The positions of an image's brightest stars.
#pragma once

#include "align/geometry.hpp"
#include "etendue/star_field.hpp"
#include "filters/exposure/exposure.hpp"

namespace etendue::align {

/// What is measured of an exposure before it is resampled.
struct Survey {
  ExposureModel model;                    ///< As `measure_sky` leaves it.
  std::vector<filters::Pixel> brightest;  ///< Peaks that would show saturation.

  /// Brightest first. Hot pixels, bad columns and stars beside bad pixels are left out.
  std::vector<Landmark> landmarks;
  bool has_hot_pixels = false;  ///< Smeared ones, and enough to be told from the stars.
};

/// As for `measure_sky`.
Survey find_landmarks(const Job& job, const Exposure& exposure, std::string_view name,
                      filters::SkyCheck check = filters::SkyCheck::none);

/// Every pixel is searched, if `find_landmarks` has met some.
std::vector<HotPixel> hot_pixels_of(const Job& job, const Exposure& exposure, const Survey& found,
                                    double saturation);

/// The level from which its pixels are not to be trusted: a little below one that is given.
double saturation_of(const Job& job, const Exposure& exposure, const Survey& found,
                     std::optional<double> given);

std::vector<Landmark> landmarks_of(const StarField& field);

/// Throws `DataError` for a stack, or for a mask or variance of another shape.
void require_single(const Exposure& exposure, std::string_view name);

}  // namespace etendue::align
