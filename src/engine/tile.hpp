// What a family's worker is given: some whole rows of a frame, or on a GPU of several frames.
#pragma once

#include <span>
#include <vector>

#include "engine/reader.hpp"
#include "engine/writer.hpp"

namespace etendue::engine {

/// Inputs and outputs go by their place in the operation's lists, and absent ones are null. An
/// input is read only if it is asked for, and an output is written only if it is asked for, when
/// the worker returns.
class Tile {
 public:
  Tile(const Site& site, std::span<const Input> inputs, std::span<const Output> outputs) {
    for (const Input& input : inputs) readers_.emplace_back(input, site);
    for (const Output& output : outputs) writers_.emplace_back(output, site);
  }

  Index frame() const { return frames_.first; }
  Rows frames() const { return frames_; }
  Rows rows() const { return rows_; }

  /// On the CPU. `T` is the declared type. An input's halo lies around the view.
  template <class T = float>
  View<const T> input(Index i) {
    return reader(i).on_host(frame(), rows_).as<const T>();
  }
  template <class T = float>
  View<T> output(Index i) {
    return writer(i).on_host(frame(), rows_).as<T>();
  }

  /// On a GPU.
  GpuView gpu_input(Index i) { return reader(i).on_gpu(frames_, rows_); }
  GpuView gpu_output(Index i) { return writer(i).on_gpu(frames_, rows_); }

  /// For other frames or rows than the tile's, as in a volume or a statistic of a stack, or for a
  /// type that is known only at run time.
  Reader& reader(Index i) { return readers_.at(i); }
  Writer& writer(Index i) { return writers_.at(i); }

  /// With `Cut::for_one_worker`, the strips of the whole frame; the tile starts at the first.
  std::span<const Rows> strips() const { return strips_; }

  /// Writes the outputs that were asked for, and moves to another of `strips`.
  void go_to(Rows rows) {
    finish();
    rows_ = rows;
  }

  // These two are the driver's.
  void begin(Rows frames, std::span<const Rows> strips) {
    frames_ = frames;
    strips_ = strips;
    rows_ = strips.front();
  }
  void finish() {
    for (Writer& writer : writers_) writer.finish();
  }

 private:
  std::vector<Reader> readers_;
  std::vector<Writer> writers_;
  std::span<const Rows> strips_;
  Rows frames_;
  Rows rows_;
};

}  // namespace etendue::engine
