// Compiled kernels, kept on disk between runs.
#pragma once

#include <string>

#include "gpu/runtime.hpp"

namespace etendue::gpu {

/// Loads `source` as a module, compiling it unless the cache has it. The cache is in
/// $ETENDUE_CACHE_DIR, $XDG_CACHE_HOME/etendue or ~/.cache/etendue. If it is damaged or cannot
/// be written, the only cost is a compilation.
Handle load_module(Runtime& runtime, const std::string& source);

}  // namespace etendue::gpu
