// Which reader or writer a file gets: by its first bytes when read, by its name when written.
#include "io/formats.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace etendue {
namespace {

using namespace std::string_view_literals;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

// HDF5 may start after a block of other data, as in MATLAB's files.
bool is_hdf5(const io::File& file) {
  for (Index offset = 0; offset < file.size(); offset = std::max<Index>(2 * offset, 512)) {
    if (file.has_at(offset, "\x89HDF\r\n\x1a\n")) return true;
  }
  return false;
}

}  // namespace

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
  if (file->size() == 0) throw io::file_error("read", path, "the file is empty");
  std::string start(std::min<Index>(file->size(), 8), '\0');
  file->read(0, start.data(), std::ssize(start));
  if (start.starts_with("SIMPLE") || start.starts_with("\x1f\x8b")) {
    return io::open_fits(std::move(file), part);
  }
  if (is_one_of(start.substr(0, 4), {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv})) {
    return io::open_tiff(std::move(file), part);
  }
  const auto open_single = start.starts_with("\x89PNG")        ? io::open_png
                           : start.starts_with("\xff\xd8\xff") ? io::open_jpeg
                           : start.starts_with("\x93NUMPY")    ? io::open_npy
                                                               : nullptr;
  if (open_single) {
    if (part.empty() || part == "0") return open_single(std::move(file));
    throw io::file_error("read", path, fmt::format("it holds one image, and no part '{}'", part));
  }
  if (is_hdf5(*file)) return io::open_hdf5(std::move(file), part);
  throw io::file_error("read", path, "it is not a FITS, TIFF, HDF5, PNG, JPEG or .npy file");
}

std::unique_ptr<OutputFile> create_output(const std::filesystem::path& path, IfExists if_exists) {
  const std::string extension = lower_case(path.extension().string());
  const bool gzipped = extension == ".gz";
  if (is_one_of(gzipped ? lower_case(path.stem().extension().string()) : extension,
                {".fits", ".fit", ".fts"})) {
    return io::create_fits(path, if_exists, gzipped);
  }
  if (is_one_of(extension, {".tif", ".tiff"})) return io::create_tiff(path, if_exists);
  if (is_one_of(extension, {".h5", ".hdf5", ".hdf", ".nxs", ".nx"})) {
    return io::create_hdf5(path, if_exists);
  }
  if (extension == ".npy") return io::create_npy(path, if_exists);
  if (extension == ".csv") return io::create_csv(path, if_exists);
  throw ArgumentError(fmt::format(
      "the output {} must end in .fits, .fits.gz, .tif, .h5, .npy or .csv", path.string()));
}

ArgumentError io::cannot_hold(const File& output, std::string_view what, std::string_view remedy) {
  return ArgumentError{
      fmt::format("{} cannot hold {}: use {}", output.name().string(), what, remedy)};
}

}  // namespace etendue
