// Checks of a caller's sinks, before an operation writes to them.
#pragma once

#include <vector>

#include "etendue/stream.hpp"

namespace etendue {

/// A sink that lies in no memory but knows its size, as a file's does.
class SizedSink : public Sink {
 public:
  virtual Shape size() const = 0;
};

/// Throws `ArgumentError` if a sink that shows its size is not made for results of `shape`, or if
/// it shares memory with a source or another sink. Null pointers are passed over.
void check_sinks(const Shape& shape, const std::vector<Sink*>& sinks,
                 const std::vector<const Source*>& sources);

}  // namespace etendue
