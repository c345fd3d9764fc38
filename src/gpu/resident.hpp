// Arrays that already lie on a GPU. To a queue of their own context they pass without leaving the
// card; to anything else they are an ordinary source or sink.
#pragma once

#include "gpu/queue.hpp"

namespace etendue::gpu {

/// Frames of rows with no gaps.
struct ResidentPixels {
  Context& context;
  Buffer buffer;
  PixelType type;
  Shape shape;

  /// Bytes from the start to these rows. Throws `ArgumentError` unless they exist and are `width`
  /// wide.
  Index offset_of(Index frame, Rows rows, Index width) const;
};

class ResidentSource final : public Source {
 public:
  explicit ResidentSource(ResidentPixels pixels) : pixels_(std::move(pixels)) {}

  Shape shape() const override { return pixels_.shape; }
  PixelType type() const override { return pixels_.type; }
  void read(Index frame, Index first_row, AnyView rows) const override;

  const ResidentPixels& pixels() const { return pixels_; }

 private:
  ResidentPixels pixels_;
};

class ResidentSink final : public Sink {
 public:
  explicit ResidentSink(ResidentPixels pixels) : pixels_(std::move(pixels)) {}

  void write(Index frame, Index first_row, ConstAnyView rows) override;

  const ResidentPixels& pixels() const { return pixels_; }

 private:
  ResidentPixels pixels_;
};

/// What `source` is, if it lies on that device, or else null.
const ResidentPixels* resident_pixels(const Source& source, const Context& context);

/// The type's name in the kernel dialect.
std::string type_in_kernels(PixelType type);

/// `Queue::upload_rows` and `download_rows` within the device. They do nothing and return false
/// unless the source or sink lies there, and the types are the same or end in a float.
bool copy_from_resident(Queue& queue, const Buffer& to, const Source& source, Index frame,
                        Rows rows, PixelType type, Index offset);
bool copy_to_resident(Queue& queue, Sink& sink, Index frame, Rows rows, const Buffer& from,
                      PixelType type, Index width, Index offset);

}  // namespace etendue::gpu
