// Runs an operation: chooses devices, plans tiles within memory, and hands them to workers.
#pragma once

#include "engine/operation.hpp"
#include "engine/team.hpp"

namespace etendue::engine {

/// Throws `DataError` for an image with no pixels.
void require_pixels(const Shape& shape);

/// Its workers last as long as it does, so an operation can make several passes with them.
class Driver {
 public:
  /// On the job's devices.
  Driver(const Job& job, Operation operation);

  /// On a GPU that is chosen already, or on the CPU if `context` is null.
  Driver(const Job& job, Operation operation, gpu::Context* context);

  ~Driver();

  /// Gives every tile of these frames, or of the operation's shape, to a worker.
  void run(Rows frames);
  void run() { run({0, operation_.shape.frames}); }

  /// The height of a full tile, on the device where that is least.
  Index tile_rows() const;
  bool cuts_frames() const { return tile_rows() < operation_.shape.height; }

  /// Those that take part, to report to the caller.
  Device device() const { return team_.device(); }

 private:
  class DeviceWorkers;

  void set_up();

  Operation operation_;
  Team team_;
  std::vector<std::unique_ptr<DeviceWorkers>> devices_;
};

/// One pass that is the whole of the job's progress.
Device run(const Job& job, Operation operation);

}  // namespace etendue::engine
