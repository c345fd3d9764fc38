// All the calls to wcslib.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "sky/wcs_cards.hpp"

struct wcsprm;

namespace etendue::sky {

/// Between zero-based pixels and world coordinates, for one axis or two. Each position is that many
/// numbers, which are converted in place and become NaN where there is no answer. Several threads
/// may convert at once.
class Transform {
 public:
  /// `spectral_type`, as "VRAD", restates a spectral axis in those terms. Throws `DataError` if
  /// the cards are unusable.
  explicit Transform(const WcsCards& cards, std::string_view spectral_type = {});

  void to_world(std::span<double> positions) const;
  void to_pixels(std::span<double> positions) const;

  /// Only the distortion that comes before the matrix, such as SIP's, for one pixel.
  void distort(std::span<double> pixel) const;

  // As wcslib has understood the cards. Axes count from 0.
  std::string type(int axis) const;
  std::string unit(int axis) const;
  double reference_pixel(int axis) const;
  std::string rest_frame() const;

 private:
  struct Free {
    void operator()(wcsprm* wcs) const;
  };

  std::unique_lock<std::mutex> lock_if_distorted() const;

  std::unique_ptr<wcsprm, Free> wcs_;
  mutable std::mutex distortion_scratch_;
};

/// How many of the second unit are in the first. Empty if they do not measure the same thing.
std::optional<double> unit_ratio(const std::string& from, const std::string& to);

/// SPECSYS for AIPS's VELREF. Empty if it names none.
std::string rest_frame_of_velref(int velref);

}  // namespace etendue::sky
