// The walk through scale space, a strip at a time, with three scales in memory.
#pragma once

#include <memory>

#include "curvature/sieve.hpp"
#include "curvature/sources.hpp"
#include "gpu/context.hpp"

namespace etendue::surface {

struct SearchSetup {
  const Job& job;
  const PaddedSource& padded;  ///< Mirrored, by the largest radius and one more pixel.
  Shape shape;
  std::span<const Scale> scales;
  bool needs_pixels = false;  ///< The sieve looks at the image.
};

class Search {
 public:
  virtual ~Search() = default;

  /// Gives every peak of a frame to `sieve`. Progress is counted in pixels.
  virtual void run(Index frame, Sieve& sieve) = 0;
};

/// On the CPU if `context` is null. `budget` is bytes.
std::unique_ptr<Search> make_search(const SearchSetup& setup, gpu::Context* context, Index budget);

}  // namespace etendue::surface
