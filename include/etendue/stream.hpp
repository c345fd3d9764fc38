// Where operations get and put pixels. Reading and writing by rows lets an image be larger than
// memory, and lets one function serve files and arrays alike.
#pragma once

#include <optional>

#include "etendue/image.hpp"

namespace etendue {

/// Pixels to be read. Several threads may call `read` at once, for rows in any order.
class Source {
 public:
  virtual ~Source() = default;

  virtual Shape shape() const = 0;

  /// The type that holds these pixels without loss.
  virtual PixelType type() const = 0;

  /// Fills `rows`, which is as wide as the image, converting to its type.
  virtual void read(Index frame, Index first_row, AnyView rows) const = 0;

  /// The frame itself if it lies in memory, so that it need not be copied.
  virtual std::optional<ConstAnyView> in_memory(Index /*frame*/) const { return std::nullopt; }
};

/// A place for a result. Several threads may call `write` at once, for different rows in any
/// order. An operation writes each row once.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Stores `rows`, which is as wide as the image, converting to the sink's type.
  virtual void write(Index frame, Index first_row, ConstAnyView rows) = 0;

  /// The frame itself if it lies in memory. Filling it takes the place of `write`.
  virtual std::optional<AnyView> in_memory(Index /*frame*/) { return std::nullopt; }
};

/// A source over memory. With several frames, `pixels` holds them one below the other.
class MemorySource final : public Source {
 public:
  explicit MemorySource(ConstAnyView pixels, Index frames = 1);

  Shape shape() const override { return shape_; }
  PixelType type() const override { return pixels_.type; }
  void read(Index frame, Index first_row, AnyView rows) const override;
  std::optional<ConstAnyView> in_memory(Index frame) const override;

 private:
  ConstAnyView pixels_;
  Shape shape_;
};

/// A sink over memory. With several frames, `pixels` holds them one below the other.
class MemorySink final : public Sink {
 public:
  explicit MemorySink(AnyView pixels, Index frames = 1);

  void write(Index frame, Index first_row, ConstAnyView rows) override;
  std::optional<AnyView> in_memory(Index frame) override;

 private:
  AnyView pixels_;
  Shape shape_;
};

}  // namespace etendue
