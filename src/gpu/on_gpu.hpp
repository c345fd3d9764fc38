// A sink that wraps another, and still lets rows reach an array on a GPU without leaving the GPU.
#pragma once

#include "core/rows.hpp"

namespace etendue::gpu {

/// Drops the columns that pad rows on the device.
class CroppedSink final : public Sink {
 public:
  CroppedSink(Sink& sink, Index width) : sink_(sink), width_(width) {}

  void write(Index frame, Index first_row, ConstAnyView rows) override {
    rows.width = width_;
    sink_.write(frame, first_row, rows);
  }

  const Sink& inner() const { return sink_; }

 private:
  Sink& sink_;
  Index width_;
};

}  // namespace etendue::gpu
