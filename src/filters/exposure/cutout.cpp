#include "filters/exposure/cutout.hpp"

#include <limits>

#include "filters/exposure/cell_map.hpp"
#include "filters/robust.hpp"
#include "gpu/resident.hpp"

namespace etendue::filters {
namespace {

constexpr float kBadPixel = std::numeric_limits<float>::quiet_NaN();

// Writes a row of `squares`, as float32 or float64, for each centre.
void cut_on_gpu(const Job& job, const gpu::ResidentPixels& image, std::span<const Pixel> centres,
                Index half, Sink& squares, PixelType type) {
  constexpr Index kGroup = 256;
  gpu::Queue queue(image.context, job);
  const gpu::Buffer places = queue.upload(std::vector(centres.begin(), centres.end()));
  const Index side = 2 * half + 1;
  const Index count = std::ssize(centres);
  const gpu::Buffer result = queue.allocate<std::byte>(count * side * side * size_of(type));
  queue.launch(gpu::Program{"filters/exposure/kernels/cut.cl"}
                   .define("FROM", gpu::type_in_kernels(image.type))
                   .define("TO", gpu::type_in_kernels(type))
                   .define("GROUP", kGroup),
               "cut_squares", {{count}, {kGroup}},
               {{"image", image.buffer},
                {"start", image.start},
                {"pitch", image.pitch},
                {"width", image.shape.width},
                {"height", image.shape.height},
                {"centres", places},
                {"side", side},
                {"squares", result}});
  queue.download_rows(squares, 0, {0, count}, result, type, side * side);
}

// Takes each row for a square.
template <class T>
class SquareSink final : public Sink {
 public:
  explicit SquareSink(std::vector<std::vector<T>>& squares) : squares_(squares) {}

  void write(Index /*frame*/, Index first_row, ConstAnyView rows) override {
    for (Index y = 0; y < rows.height; ++y) {
      const T* row = rows.as<const T>().row(y);
      squares_[first_row + y].assign(row, row + rows.width);
    }
  }

 private:
  std::vector<std::vector<T>>& squares_;
};

// Squares of one source, as T. What is outside the frame is left as NaN.
template <class T>
std::vector<std::vector<T>> cut_source(const Job& job, const Source& source,
                                       std::span<const Pixel> centres, Index half) {
  const Shape shape = source.shape();
  const Index side = 2 * half + 1;
  std::vector<std::vector<T>> squares(centres.size());
  if (const gpu::ResidentPixels* resident = gpu::resident_pixels(source)) {
    SquareSink<T> sink(squares);
    cut_on_gpu(job, *resident, centres, half, sink, pixel_type_of<T>());
    return squares;
  }
  const auto part_in = [&](Rows band, Index i) {
    return std::pair{Rows{centres[i].x - half, side}.grown(0, shape.width),
                     Rows{centres[i].y - half - band.first, side}.grown(0, band.count)};
  };
  const auto copy_part = [&](ConstAnyView rows, Rows band, Index i) {
    const auto [across, down] = part_in(band, i);
    if (down.count == 0 || across.count == 0) return;
    convert(columns_of(rows.rows(down.first, down.count), across.first, across.count),
            View<T>{squares[i].data(), side, side}
                .rows(band.first + down.first - centres[i].y + half, down.count)
                .columns(across.first - centres[i].x + half, across.count));
  };
  const std::optional<ConstAnyView> whole = source.in_memory(0);
  job.parallel_for(std::ssize(centres), [&](Index i, int) {
    squares[i].assign(side * side, kBadPixel);
    if (whole) copy_part(*whole, {0, shape.height}, i);
  });
  if (whole) return squares;

  std::vector<std::optional<RowReader>> readers(job.threads());
  const Index row_bytes = shape.width * size_of(source.type());
  for_each_chunk(job, {0, shape.height}, row_bytes, [&](Rows band, int worker) {
    std::optional<ConstAnyView> rows;
    for (Index i = 0; i < std::ssize(centres); ++i) {
      const auto [across, down] = part_in(band, i);
      if (down.count == 0 || across.count == 0) continue;
      if (!rows) {
        std::optional<RowReader>& reader = readers[worker];
        rows = (reader ? *reader : reader.emplace(source, source.type())).read(0, band);
      }
      copy_part(*rows, band, i);
    }
  });
  return squares;
}

void take_local_factors(const CellMap& factors, Pixel centre, Cutout& cutout) {
  const Pixel corner{centre.x - cutout.half(), centre.y - cutout.half()};
  cutout.local.assign(cutout.pixels.size(), 1);
  for (Index y = 0; y < cutout.side; ++y) {
    for (Index x = 0, count = 0; x < cutout.side; x += count) {
      const Index next_cell = round_up(std::max<Index>(corner.x + x, 0) + 1, CellMap::kSide);
      count = std::min(next_cell - corner.x, cutout.side) - x;
      const float factor = factors.at(corner.x + x, corner.y + y);
      if (factor == 0) {
        std::fill_n(&cutout.pixels[y * cutout.side + x], count, kBadPixel);
      } else if (factor != 1) {
        std::fill_n(&cutout.local[y * cutout.side + x], count, factor);
      }
    }
  }
}

}  // namespace

std::vector<Cutout> cut(const Job& job, const Exposure& exposure, std::span<const Pixel> centres,
                        Index half, bool zero_is_bad) {
  return cut(job, exposure, centres, half, ExposureModel{.zero_is_bad = zero_is_bad});
}

std::vector<Cutout> cut(const Job& job, const Exposure& exposure, std::span<const Pixel> centres,
                        Index half, const ExposureModel& model) {
  auto pixels = cut_source<float>(job, exposure.image, centres, half);
  decltype(pixels) masks;
  std::vector<std::vector<double>> variances;
  if (exposure.mask) masks = cut_source<float>(job, *exposure.mask, centres, half);
  if (exposure.variance) variances = cut_source<double>(job, *exposure.variance, centres, half);

  std::vector<Cutout> cutouts(centres.size());
  job.parallel_for(std::ssize(centres), [&](Index i, int) {
    Cutout& cutout = cutouts[i] = {2 * half + 1, std::move(pixels[i]), {}};
    if (exposure.variance) cutout.variance = std::move(variances[i]);
    const float bad_value = model.zero_is_bad ? 0 : kBadPixel;
    for (float& pixel : cutout.pixels)
      pixel = (std::abs(pixel) == INFINITY ? 1 : 0) + (pixel == bad_value ? 1 : 0) > 0 ? kBadPixel
                                                                                       : pixel;
    for (std::size_t k = 0; exposure.mask && k < cutout.pixels.size(); ++k)
      cutout.pixels[k] = masks[i][k] != 0 ? kBadPixel : cutout.pixels[k];
    for (std::size_t k = 0; k < cutout.variance.size(); ++k) {
      if (!is_good_variance(cutout.variance[k])) cutout.pixels[k] = kBadPixel;
    }
    if (model.local) take_local_factors(*model.local, centres[i], cutout);
  });
  return cutouts;
}

double border_level(const Cutout& cutout) {
  const Index last = cutout.side - 1;
  std::vector<float> border;
  border.reserve(4 * cutout.side);
  for (Index i = 0; i < cutout.side; ++i) {
    border.insert(border.end(),
                  {cutout.at(i, 0), cutout.at(i, last), cutout.at(0, i), cutout.at(last, i)});
  }
  return median(std::move(border));
}

}  // namespace etendue::filters
