#include "jobs/subtract/kernel_file.hpp"

#include <fmt/format.h>

#include <cmath>
#include <optional>

#include "core/pixels.hpp"
#include "filters/algebra/polynomial.hpp"
#include "filters/convolution/convolution.hpp"

namespace etendue::jobs {
namespace {

constexpr std::int64_t kKernelLayout = 1;

std::optional<double> kernel_card(const std::string& path, const Header& header,
                                  const std::string& keyword) {
  const std::optional<double> value = header.number(keyword);
  if (header.contains(keyword) && !value) {
    throw FileError(fmt::format("{} in {} is not a number", keyword, path));
  }
  return value;
}

Index frame_size_card(const std::string& path, const Header& header, const std::string& keyword) {
  const double size = kernel_card(path, header, keyword).value_or(0);
  if (!(size >= 0 && size < 0x1p53) || size != std::floor(size)) {
    throw FileError(fmt::format("{} in {} is not a number of pixels", keyword, path));
  }
  return static_cast<Index>(size);
}

}  // namespace

void describe_kernel(const VaryingKernel& kernel, Header& header) {
  const Index terms = std::ssize(kernel.background);
  if (terms > 0 && (terms > filters::terms_of(filters::kMaxOrder) ||
                    filters::terms_of(filters::order_of(terms)) != terms)) {
    throw ArgumentError(fmt::format("a background has 1, 3, 6 or 10 terms, not {}", terms));
  }
  header.set("KERNVER", kKernelLayout, "Version of this layout");
  header.set("KERNNX", kernel.width, "Width of the frame: X = 2x / (KERNNX - 1) - 1");
  header.set("KERNNY", kernel.height, "Height of the frame: Y = 2y / (KERNNY - 1) - 1");
  for (std::size_t term = 0; term < kernel.background.size(); ++term) {
    header.set(fmt::format("KERNBG{}", term), kernel.background[term], "Background term");
  }
}

void write_kernel(OutputFile& file, const VaryingKernel& kernel, Header header,
                  const std::string& name) {
  describe_kernel(kernel, header);
  header.add_comment("A plane for each term: 1, X, Y, XX, XY, YY, XXX, XXY, XYY, YYY.");
  const Index side = 2 * kernel.radius + 1;
  const Index terms = filters::terms_of(kernel.order);
  Sink& planes = file.add_image(name, {terms, side, side}, PixelType::float64, header);
  for (Index term = 0; term < terms; ++term) {
    planes.write(term, 0, View<const double>{&kernel.coefficients[term * side * side], side, side});
  }
}

VaryingKernel read_kernel(const std::string& path, const ImageFile& file) {
  using namespace filters;
  const Header& header = file.header();
  const double layout = kernel_card(path, header, "KERNVER").value_or(kKernelLayout);
  if (layout != kKernelLayout) {
    throw FileError(fmt::format("{} has kernel layout {}, but this Etendue reads only layout {}",
                                path, layout, kKernelLayout));
  }
  const Shape shape = file.shape();
  const Index side = shape.width;
  if (shape.height != side || side % 2 == 0 || side < 3 || side > 2 * kMaxRadius + 1 ||
      shape.frames > terms_of(kMaxOrder) || terms_of(order_of(shape.frames)) != shape.frames) {
    throw DataError(fmt::format(
        "{} is {} pixels, but a kernel is 1, 3, 6 or 10 square planes with an odd side of 3 to {}",
        path, describe(shape), 2 * kMaxRadius + 1));
  }
  VaryingKernel kernel{.radius = static_cast<int>(side / 2),
                       .order = order_of(shape.frames),
                       .coefficients = std::vector<double>(shape.frames * side * side),
                       .width = frame_size_card(path, header, "KERNNX"),
                       .height = frame_size_card(path, header, "KERNNY")};
  for (Index term = 0; term < shape.frames; ++term) {
    file.read(term, 0, View<double>{&kernel.coefficients[term * side * side], side, side});
  }
  for (int term = 0; term < terms_of(kMaxOrder); ++term) {
    if (const auto value = kernel_card(path, header, fmt::format("KERNBG{}", term))) {
      kernel.background.resize(terms_of(order_of(term + 1)));
      kernel.background[term] = *value;
    }
  }
  return kernel;
}

}  // namespace etendue::jobs
