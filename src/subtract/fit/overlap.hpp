// Two independent steps, each of which waits for a GPU now and then.
#pragma once

#include <array>
#include <exception>
#include <functional>

#include "core/job.hpp"
#include "gpu/resident.hpp"

namespace etendue::subtraction {

/// Calls `step(0)` and `step(1)`: at once if `image` lies on a GPU. If both fail, the error is the
/// first's. Neither may warn.
inline void overlap(const Job& job, const Source& image, const std::function<void(int)>& step) {
  const bool at_once = gpu::resident_pixels(image) != nullptr;
  std::array<std::exception_ptr, 2> errors;
  job.parallel_for(2, at_once ? 2 : 1, [&](Index which, int) {
    try {
      step(static_cast<int>(which));
    } catch (...) {
      if (!at_once) throw;
      errors.at(which) = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

inline void overlap(const Job& job, const Source& image, const std::function<void()>& first,
                    const std::function<void()>& second) {
  overlap(job, image, [&](int which) { which == 0 ? first() : second(); });
}

}  // namespace etendue::subtraction
