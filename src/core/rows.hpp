// Cutting an image into strips, and moving strips between memory and sources or sinks.
#pragma once

#include <functional>
#include <vector>

#include "core/job.hpp"
#include "core/pixels.hpp"
#include "etendue/stream.hpp"

namespace etendue {

/// Consecutive rows of one frame.
struct Rows {
  Index first = 0;
  Index count = 0;

  Index end() const { return first + count; }

  /// These rows and `halo` more on each side, as far as an image of `height` rows has them.
  Rows grown(Index halo, Index height) const;
};

/// What it costs to hold a strip.
struct StripCost {
  Index per_row = 0;  ///< Bytes for each row of output.
  Index fixed = 0;    ///< Bytes whatever the strip's height: halos, tables, scratch.
  Index step = 1;     ///< Every strip but the last is a multiple of this many rows.
};

/// The fewest strips that cover `height` rows within `budget` bytes each. The first is the
/// highest. Throws `ArgumentError` if not even one step fits, and names a limit that would do.
/// `kept` is the rest of the job's memory: a fixed amount, a share of at most half, or both.
std::vector<Rows> plan_strips(Index height, const StripCost& cost, Index budget, Index kept = 0);

/// Calls `task(part, worker)` in parallel for parts of `rows` that are about a megabyte each.
void for_each_chunk(const Job& job, Rows rows, Index row_bytes,
                    const std::function<void(Rows, int)>& task);

/// `Source::read` and `Sink::write` on all of the job's threads.
void read_rows(const Job& job, const Source& source, Index frame, Index first_row, AnyView rows);
void write_rows(const Job& job, Sink& sink, Index frame, Index first_row, ConstAnyView rows);

/// Rows of a source as `type`: its own memory where that serves, or else a copy that this object
/// keeps until the next call.
class RowReader {
 public:
  RowReader(const Source& source, PixelType type) : source_(source), type_(type) {}

  ConstAnyView read(Index frame, Rows rows);                  ///< On this thread.
  ConstAnyView read(const Job& job, Index frame, Rows rows);  ///< On the job's threads.

 private:
  std::optional<ConstAnyView> borrow(Index frame, Rows rows) const;
  AnyView reserve(Index rows);

  const Source& source_;
  PixelType type_;
  AnyImage buffer_;
};

/// A place to compute rows for a sink: its own memory where that serves, or else a buffer that
/// `finish` writes to it.
class RowWriter {
 public:
  RowWriter(Sink& sink, PixelType type, Index width) : sink_(sink), type_(type), width_(width) {}

  AnyView begin(Index frame, Rows rows);
  void finish();                ///< On this thread.
  void finish(const Job& job);  ///< On the job's threads.

 private:
  Sink& sink_;
  PixelType type_;
  Index width_;
  AnyImage buffer_;
  Index frame_ = 0;
  Rows buffered_;
};

/// Throws `DataError` unless `other` has the frame size of `image`, and as many frames or one.
/// `role` names it in the message, as in "the mask".
void require_matching_shape(const Source& image, const Source& other, std::string_view role);

}  // namespace etendue
