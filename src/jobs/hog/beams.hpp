// Elliptical Gaussian beams: whether two are alike, and the smoothing between them.
#pragma once

#include "etendue/description.hpp"
#include "filters/smoothing/smoothing.hpp"
#include "sky/grid.hpp"

namespace etendue::jobs {

bool same_beams(const Beam& one, const Beam& two);

/// What widens one beam to another, among such pixels.
filters::Covariance widening(const Beam& from, const Beam& to, const sky::Jacobian& pixel);

}  // namespace etendue::jobs
