// The parameters of despeckle and normalize.
#pragma once

#include "core/parameters.hpp"
#include "etendue/neutron.hpp"

namespace etendue {

Parameters parameters_of(DespeckleOptions& options);

/// These include the parameters of `options.spots`.
Parameters parameters_of(NormalizeOptions& options);

/// The options with the defaults that depend on other options filled in. Throws `ArgumentError`
/// if one is out of range or they contradict each other.
DespeckleOptions completed(DespeckleOptions options);
NormalizeOptions completed(NormalizeOptions options);

}  // namespace etendue
