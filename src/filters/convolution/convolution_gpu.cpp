#include <algorithm>

#include "core/math.hpp"
#include "filters/convolution/convolution.hpp"

namespace etendue::filters {
namespace {

constexpr Index kTileColumns = 256;
constexpr Index kTileRows = 8;
constexpr Index kSharedBytes = 40000;

// Quads of pixels for each thread. More of them share each load of a tap, but take more registers.
Index quads_of(const VaryingTaps& taps) {
  return taps.order <= 2 ? 4 : 2;
}

gpu::Program convolution_program(const VaryingTaps& taps, const gpu::Properties& device) {
  const Index room = std::min(kSharedBytes, device.shared_bytes);
  const Index quads = quads_of(taps);
  const Index skew = 8 / quads;  // An odd multiple of this spreads the parts over the banks.
  const Index part =
      (ceil_div(ceil_div(64 + GpuConvolution::border(taps) / 2, quads), skew) | 1) * skew;
  const Index tile_row_bytes = 16 * quads * part;
  const Index most_rows = std::max<Index>((room - (kTileRows - 1) * tile_row_bytes) /
                                              (tile_row_bytes + kTileRows * 4 * taps.row_length),
                                          1);
  return gpu::Program{"filters/convolution/kernels/convolve.cl"}
      .define("RADIUS", taps.radius)
      .define("ORDER", taps.order)
      .define("ROW_LENGTH", taps.row_length)
      .define("HALO", GpuConvolution::border(taps))
      .define("ROWS", kTileRows)
      .define("QUADS", quads)
      .define("CHUNK", ceil_div(taps.side(), ceil_div(taps.side(), most_rows)))
      .define("PART", part);
}

}  // namespace

Index GpuConvolution::border(const VaryingTaps& taps) {
  return round_up(taps.radius, 4);
}

// For the last tiles and the last chunk of the kernel. A tile's columns may span many short rows.
Index GpuConvolution::spare_rows(const VaryingTaps& taps) {
  return taps.side() + kTileRows + kTileColumns / (kPitchStep + 2 * border(taps)) + 1;
}

GpuConvolution::GpuConvolution(gpu::Queue& queue, const VaryingTaps& taps)
    : queue_(queue),
      taps_(taps),
      program_(convolution_program(taps, queue.context().properties())),
      values_(queue.upload(taps.values)),
      background_(queue.upload(std::vector(taps.background.begin(), taps.background.end()))) {}

void GpuConvolution::run(const engine::GpuView& image, const engine::GpuView& minuend,
                         const engine::GpuView& result, Rows rows) const {
  queue_.launch(program_, "convolve",
                {{ceil_div(result.pitch, kTileColumns), ceil_div(rows.count, kTileRows)},
                 {64 / quads_of(taps_), kTileRows}},
                {{"image", image.buffer},
                 {"image_start", image.from(-border(taps_), -taps_.radius).start / 4},
                 {"image_pitch", image.pitch / 4},
                 {"taps", values_},
                 {"background", background_},
                 {"minuend", minuend.buffer},
                 {"minuend_start", minuend.start / 4},
                 {"result", result.buffer},
                 {"result_start", result.start / 4},
                 {"pitch", result.pitch / 4},
                 {"rows", rows.count},
                 {"x_offset", -taps_.x_axis.centre},
                 {"x_scale", taps_.x_axis.scale},
                 {"y_offset", static_cast<double>(rows.first) - taps_.y_axis.centre},
                 {"y_scale", taps_.y_axis.scale}});
}

}  // namespace etendue::filters
