#pragma once

#include "core/parameters.hpp"
#include "etendue/hog.hpp"

namespace etendue {

Parameters parameters_of(HogOptions& options);

}  // namespace etendue
