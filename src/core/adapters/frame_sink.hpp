// One frame of a sink, as a sink of its own.
#pragma once

#include "etendue/stream.hpp"

namespace etendue {

class FrameSink final : public Sink {
 public:
  FrameSink(Sink& all, Index frame) : all_(all), frame_(frame) {}

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    all_.write(frame_, first_row, rows);
  }
  std::optional<AnyView> in_memory(Index /*frame*/) override { return all_.in_memory(frame_); }

 private:
  Sink& all_;
  Index frame_;
};

}  // namespace etendue
