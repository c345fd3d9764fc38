// How a source or a sink that wraps another lets a GPU's own arrays pass without leaving the card.
// `Queue::upload_rows` and `download_rows` try these first, for float32 rows.
#pragma once

#include "core/rows.hpp"

namespace etendue::gpu {

class Buffer;
class Queue;

class CardReadable {
 public:
  virtual ~CardReadable() = default;

  /// `Source::read` into `to`, from `offset` bytes on. False, with nothing done, unless the
  /// wrapped pixels lie on the queue's device.
  virtual bool read_on_card(Queue& queue, const Buffer& to, Index offset, Index frame,
                            Rows rows) const = 0;
};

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
