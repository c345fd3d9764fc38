#include "subtract/scratch.hpp"

#include "gpu/resident.hpp"
#include "io/file.hpp"

namespace etendue::subtraction {
namespace {

constexpr Index kScratchShare =
    6;  // There are up to three: a reference, its variance, a difference.

class SpilledImage final : public Source, public Sink {
 public:
  SpilledImage(const Shape& shape, std::string_view name)
      : shape_(shape), file_(io::make_scratch(name)) {}

  Shape shape() const override { return shape_; }
  PixelType type() const override { return PixelType::float32; }

  void read(Index /*frame*/, Index first_row, AnyView rows) const override {
    Image<float> row(shape_.width, 1);
    for (Index y = 0; y < rows.height; ++y) {
      file_->read((first_row + y) * row_bytes(), row.data(), row_bytes());
      convert(row.view(), rows.rows(y, 1));
    }
  }

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    Image<float> row(shape_.width, 1);
    for (Index y = 0; y < rows.height; ++y) {
      convert(rows.rows(y, 1), row.view());
      file_->write((first_row + y) * row_bytes(), row.data(), row_bytes());
    }
  }

 private:
  Index row_bytes() const { return 4 * shape_.width; }

  Shape shape_;
  std::unique_ptr<io::File> file_;
};

std::optional<gpu::ResidentPixels> room_on_card(const Job& job, gpu::Context& context,
                                                const Shape& shape) {
  const gpu::Queue queue(context, job);
  const Index count = shape.width * shape.height;
  if (4 * count > queue.memory() / kScratchShare) return std::nullopt;
  try {
    return gpu::ResidentPixels{context, queue.allocate<float>(count), PixelType::float32, shape};
  } catch (const gpu::OutOfMemory&) {
    return std::nullopt;
  }
}

}  // namespace

ScratchImage::ScratchImage(const Job& job, const Shape& shape, gpu::Context* context,
                           std::string_view name) {
  if (const auto resident = context ? room_on_card(job, *context, shape) : std::nullopt) {
    source_ = std::make_shared<gpu::ResidentSource>(*resident);
    sink_ = std::make_shared<gpu::ResidentSink>(*resident);
  } else if (4 * shape.width * shape.height <= job.memory() / kScratchShare) {
    pixels_ = {shape.width, shape.height};
    source_ = std::make_shared<MemorySource>(pixels_.view());
    sink_ = std::make_shared<MemorySink>(pixels_.view());
  } else {
    const auto spilled = std::make_shared<SpilledImage>(shape, name);
    source_ = spilled;
    sink_ = spilled;
  }
}

}  // namespace etendue::subtraction
