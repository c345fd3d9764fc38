// Brings an input's rows to a worker: where they lie if that serves, and else as a copy.
#pragma once

#include <optional>
#include <vector>

#include "engine/checked_source.hpp"
#include "engine/input.hpp"
#include "engine/site.hpp"

namespace etendue::engine {

/// Empty if all are zero.
gpu::Buffer upload_levels(gpu::Queue& queue, const Input& input);

/// What it gives lasts until it is asked for other rows, and asking for the same again costs
/// nothing unless the input is writable. If it pads, frames beyond the stack's ends are reflected.
class Reader {
 public:
  /// Of one frame of a tile. `context` is null for the CPU.
  static StripCost cost(const Input& input, const gpu::Context* context);

  /// On a GPU it takes its memory at once.
  Reader(const Input& input, const Site& site);

  /// The view is of `rows` and the frame's columns; the halo lies around it. Each `slot` holds one
  /// frame, so a tile that needs several at once gives each its own.
  ConstAnyView on_host(Index frame, Rows rows, Index slot = 0);

  /// Calls `use` with the same. A search for pixels to mend would wait for memory, which light work
  /// need not. So `use` may come first, and then again if the search finds any. It returns the rows
  /// that it found ordinary, which are not searched.
  void use_on_host(Index frame, Rows rows, const std::function<Rows(ConstAnyView)>& use);

  /// Many frames, on the job's threads. Each is given to `use` once it is there.
  void on_host(Rows frames, Rows rows, const std::function<void(Index frame, ConstAnyView)>& use);

  GpuView on_gpu(Rows frames, Rows rows);

 private:
  struct Held {
    Rows frames;
    Rows rows;
    friend bool operator==(const Held& a, const Held& b) {
      return a.frames.first == b.frames.first && a.frames.count == b.frames.count &&
             a.rows.first == b.rows.first && a.rows.count == b.rows.count;
    }
  };
  struct HostCopy {
    AnyView pixels;
    Held held;
  };

  Index copy_rows() const;
  void make_slots(Index count);
  void copy_to_gpu(Rows frames, Rows around);

  Input input_;
  Site site_;
  bool as_it_lies_;               // Its form would let the source serve in place.
  const CheckedSource* checked_;  // The source, if it is one and could serve so.
  bool was_unchanged_ = true;     // Of the rows last used.
  std::vector<HostCopy> slots_;
  std::vector<AnyImage> slot_memory_;
  gpu::Buffer copy_;
  gpu::Buffer levels_;
  Held held_;
};

}  // namespace etendue::engine
