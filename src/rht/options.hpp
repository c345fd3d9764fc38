#pragma once

#include "core/parameters.hpp"
#include "etendue/rht.hpp"

namespace etendue {

Parameters parameters_of(RhtOptions& options);

/// Throws `ArgumentError` unless the options make sense.
void validate(const RhtOptions& options);

}  // namespace etendue
