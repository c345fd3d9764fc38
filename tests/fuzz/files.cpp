// A libFuzzer target: opens its input as an image, reads some of it, and writes its header out in
// each form. scripts/fuzz builds and runs it. Any outcome but pixels or a FileError is a finding.
#include <sys/mman.h>

#include <cstdlib>

#include "core/pixels.hpp"
#include "io/card.hpp"
#include "io/file.hpp"

namespace etendue {
namespace {

void exercise_header(const Header& header) {
  Header copy;
  for (const io::Attribute& attribute : io::attributes_of(header)) {
    io::add_attribute(copy, attribute);
  }
  for (const std::string& card : copy.cards()) {
    if (card.size() != io::kCardLength) std::abort();
  }
  for (const char* name : {"fuzz.fits", "fuzz.tif", "fuzz.h5"}) {
    const auto output = create_output(name, IfExists::replace);
    output->add_image({}, {1, 1}, PixelType::uint8, header);
    output->commit();
    open_image(name);
  }
}

void exercise_pixels(const ImageFile& image) {
  const Shape shape = image.shape();
  if (shape.width > 1 << 16) return;
  const AnyImage row(PixelType::float64, shape.width, 1);
  image.read(0, 0, row.view());
  image.read(shape.frames - 1, shape.height - 1, row.view());
}

}  // namespace
}  // namespace etendue

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace etendue;
  const io::File input(memfd_create("input", 0), "input");
  input.write(0, data, static_cast<Index>(size));
  std::unique_ptr<ImageFile> image;
  try {
    image = open_image(input.reopening_path());
    exercise_pixels(*image);
  } catch (const FileError&) {
    return 0;
  }
  if (!image->header().cards().empty()) exercise_header(image->header());
  return 0;
}
