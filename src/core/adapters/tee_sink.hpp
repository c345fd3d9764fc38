// Two sinks as one.
#pragma once

#include "etendue/stream.hpp"

namespace etendue {

class TeeSink final : public Sink {
 public:
  TeeSink(Sink& one, Sink& other) : one_(one), other_(other) {}

  void write(Index frame, Index first_row, ConstAnyView rows) override {
    one_.write(frame, first_row, rows);
    other_.write(frame, first_row, rows);
  }

 private:
  Sink& one_;
  Sink& other_;
};

}  // namespace etendue
