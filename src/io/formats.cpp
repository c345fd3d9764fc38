// Which reader or writer a file gets: by its first bytes when read, by its name when written.
#include <algorithm>

#include "core/text.hpp"
#include "io/fits.hpp"

namespace etendue {

Shape shape_of(const Axes& axes) {
  if (axes.empty()) return {};
  Axes real = axes;
  while (real.size() > 2 && std::count(real.begin(), real.end(), 1) > 0) {
    real.erase(std::find(real.begin(), real.end(), 1));
  }
  Shape shape{real.back(), real.size() > 1 ? real[real.size() - 2] : 1};
  for (std::size_t i = 0; i + 2 < real.size(); ++i) shape.frames *= real[i];
  return shape;
}

std::unique_ptr<ImageFile> open_image(const std::filesystem::path& path, const std::string& part) {
  auto file = std::make_unique<io::File>(path);
  std::string signature(std::min<Index>(file->size(), 8), '\0');
  if (signature.empty()) throw io::file_error("read", path, "the file is empty");
  file->read(0, signature.data(), std::ssize(signature));
  if (signature.starts_with("SIMPLE") || signature.starts_with("\x1f\x8b")) {
    return io::open_fits(std::move(file), part);
  }
  throw io::file_error("read", path, "it is not a FITS file");
}

std::unique_ptr<OutputFile> create_output(const std::filesystem::path& path, IfExists if_exists) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".fits" || extension == ".fit" || extension == ".fts") {
    return io::create_fits(path, if_exists);
  }
  throw ArgumentError("the output " + path.string() + " must end in .fits");
}

}  // namespace etendue
