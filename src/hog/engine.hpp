// What the CPU and the GPU each provide: the sums for a block of channel pairs.
#pragma once

#include <functional>

#include "gpu/context.hpp"
#include "hog/slab.hpp"
#include "hog/tiling.hpp"

namespace etendue::gradients {

/// The most channels of each side in one pass.
using Block = std::array<Index, 2>;

/// What stays the same for an engine's life. A pair of images needs a complete recipe.
struct Setup {
  const Job& job;
  const Plan& plan;
  Recipe recipe;
  Cells cells;
  bool wants_phi = false;
  Index result_bytes = 0;

  /// What the result leaves of the job's memory.
  Index memory() const { return job.memory() - result_bytes; }

  Index slots() const { return std::ssize(recipe.products); }

  /// For the features and products of one tile, with room for `length` pixels.
  Index tile_bytes(Block block, Index length) const {
    const Index features = block[0] * recipe.features[0] + block[1] * recipe.features[1];
    return 4 * (features * length + round_up(block[0] * block[1], kMaxLanes) * slots());
  }

  /// Zeros.
  Totals new_totals(Index pairs) const {
    return {pairs, std::vector<double>(slots() * pairs),
            std::vector<double>(cells.count() * 2 * pairs)};
  }
};

/// How one side enters a pass.
struct Variant {
  Rows channels = {0, 1};  ///< Among those chosen.
  Flip flip = {};
  Index copy = -1;  ///< Which noisy copy; -1 for the data as they are.
};

/// The second word of the generator's key for one copy; the seed is the first.
inline std::uint32_t noise_stream(int side, Index copy) {
  return static_cast<std::uint32_t>(2 * copy + side);
}

/// One walk over the map. It advances the job by the rows times the pairs.
struct Pass {
  std::array<Variant, 2> sides;
  bool wants_cells = false;  ///< If not, `Totals::cells` may be empty.
  Sink* phi = nullptr;

  Index pairs() const { return sides[0].channels.count * sides[1].channels.count; }
};

class Engine {
 public:
  virtual ~Engine() = default;
  virtual Block block() const { return {1, 1}; }
  virtual Totals run(const Pass& pass) = 0;
};

/// The largest block that fits in `budget`, given the bytes that an engine needs for it apart
/// from the totals. Throws `ArgumentError` if not even one pair fits.
Block largest_block(const Setup& setup, Index budget, const std::function<Index(Block)>& bytes);

/// What the totals of a block take, with the statistics that are made of them.
Index bytes_of_totals(const Setup& setup, Block block);

/// Adds the sums of one tile of a pair of images.
void add_tile(Totals& totals, Index cell, std::span<const double> sums);

std::unique_ptr<Engine> make_cpu_engine(const Setup& setup);
std::unique_ptr<Engine> make_cpu_cube_engine(const Setup& setup);
std::unique_ptr<Engine> make_gpu_engine(const Setup& setup, gpu::Context& context);

gpu::Cost cost_of(const Plan& plan);

/// Makes an engine, on the CPU if `context` is null, and calls `task` for each block of channels.
void for_each_block(const Setup& setup, gpu::Context* context,
                    const std::function<void(Engine&, Pass)>& task);

}  // namespace etendue::gradients
