// What a family tells the engine. src/curvature/curvature.cpp is a short example.
#pragma once

#include <functional>
#include <limits>
#include <memory>

#include "engine/tile.hpp"

namespace etendue::engine {

/// Works on one tile after another, and keeps its scratch space between them. Several may run at
/// once. On a GPU it should take all its memory when it is made, as the engine tries again with
/// smaller tiles if that fails.
class Worker {
 public:
  virtual ~Worker() = default;
  virtual void run(Tile& tile) = 0;
};

/// How a family works on the CPU, or on a GPU.
struct Method {
  std::function<std::unique_ptr<Worker>(const Site&)> make;

  /// A worker's own bytes for one frame of a tile. The engine counts inputs and outputs itself.
  StripCost scratch = {};
  Index shared_bytes = 0;  ///< For all of a device's workers together.

  /// On the CPU each thread takes tiles of about so many rows. If 0, there is one worker, whose
  /// tiles are as large as fit and who shares each among the threads.
  Index best_rows = 0;
  Index most_rows = std::numeric_limits<std::int32_t>::max();
  Index most_frames = 1;  ///< In a tile on a GPU, where frames are whole.

  /// In place of the operation's, if this method takes them in another form.
  std::vector<Input> inputs = {};
};

/// For `Method::make`: a `W(arguments..., site)`. The arguments must outlive the driver.
template <class W, class... Arguments>
auto worker(Arguments&... arguments) {
  return [&](const Site& site) -> std::unique_ptr<Worker> {
    return std::make_unique<W>(arguments..., site);
  };
}

/// When a frame may be cut into strips.
enum class Cut {
  freely,
  reluctantly,     ///< Only to fit or to share among devices; the worker paces its launches.
  for_one_worker,  ///< Only to fit, and the worker walks through `Tile::strips` itself.
};

struct Operation {
  Shape shape;  ///< What the tiles cover.
  std::vector<Input> inputs = {};
  std::vector<Output> outputs = {};
  gpu::Cost cost = {};  ///< Of the whole shape.
  Method cpu = {};
  Method gpu = {};
  Cut cut = Cut::freely;
  Index frames_per_run = 0;  ///< The most that `Driver::run` is given, if not all.
  Index reserved_bytes = 0;  ///< Of the job's memory, for what the family keeps beside its tiles.

  /// Tiles come in order, on the calling thread, and so on one device.
  bool in_order = false;

  /// The job advances by so much for each row of a tile's frames. 0 leaves that to the workers.
  double progress_per_row = 1;

  const Method& method(bool on_gpu) const { return on_gpu ? gpu : cpu; }
  const std::vector<Input>& inputs_for(bool on_gpu) const {
    return method(on_gpu).inputs.empty() ? inputs : method(on_gpu).inputs;
  }
};

}  // namespace etendue::engine
