// The option `aspect` that operations on images and volumes share.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "etendue/error.hpp"
#include "filters/separable/gaussian.hpp"

namespace etendue::filters {

/// A sigma along y and along z, over that along x.
struct Aspect {
  /// `given` has y for an image; z, or y and z, for a volume. An image's z is 0.
  Aspect(const std::vector<double>& given, bool volume) {
    const std::size_t most = volume ? 2 : 1;
    if (given.size() > most) {
      throw ArgumentError(volume ? "aspect must be one number for z, or two for y and z"
                                 : "aspect must be one number, for y, except in a volume");
    }
    if (given.size() == most) y = given.front();
    if (volume) z = given.empty() ? 1 : given.back();
  }

  /// Throws `ArgumentError` if it makes too much of this sigma.
  void check(double sigma) const {
    if (sigma * std::max(y, z) <= kLargestSigma) return;
    throw ArgumentError(fmt::format("sigma times aspect must not exceed {}", kLargestSigma));
  }

  double y = 1;
  double z = 0;
};

}  // namespace etendue::filters
