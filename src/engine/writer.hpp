// Gives a worker room for an output's rows: the sink's own if that serves, and else a buffer.
#pragma once

#include <optional>

#include "engine/input.hpp"
#include "engine/site.hpp"

namespace etendue::engine {

class Writer {
 public:
  /// Of one frame of a tile. `context` is null for the CPU.
  static StripCost cost(const Output& output, Index width, const gpu::Context* context);

  /// On a GPU it takes its memory at once.
  Writer(const Output& output, const Site& site);

  AnyView on_host(Index frame, Rows rows);
  GpuView on_gpu(Rows frames, Rows rows);

  /// Sends the rows that were last asked for to the sink, if they are not there yet.
  void finish();

 private:
  Output output_;
  Site site_;
  std::optional<RowWriter> host_;
  gpu::Buffer buffer_;
  Rows frames_;  // None unless rows are waiting.
  Rows rows_;
};

}  // namespace etendue::engine
