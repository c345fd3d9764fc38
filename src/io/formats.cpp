// Which reader or writer a file gets: by its first bytes when read, by its name when written.
#include "io/formats.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"
#include "io/raster.hpp"

namespace etendue {
namespace {

using namespace std::string_view_literals;

// HDF5 may start after a block of other data, as in MATLAB's files.
bool is_hdf5(const File& file) {
  for (Index offset = 0; offset < file.size(); offset = std::max<Index>(2 * offset, 512)) {
    if (file.has_at(offset, "\x89HDF\r\n\x1a\n")) return true;
  }
  return false;
}

// What a file in no known format is, if its first bytes tell.
std::string cause_of_refusal(std::string_view start) {
  for (const std::string_view mark :
       {"BZh", "PK\3\4", "\x1f\x9d", "\3757zXZ", "\x28\xb5\x2f\xfd"}) {
    if (start.starts_with(mark))
      return "it is an archive (bzip2, zip, xz or the like): unpack it first";
  }
  const bool text =
      std::all_of(start.begin(), start.end(), [](char c) { return c >= ' ' && c <= '~'; });
  return fmt::format("it is not a FITS, TIFF, HDF5, PNG, JPEG or .npy file{}",
                     text ? fmt::format(" (it starts with the text '{}')", start) : "");
}

// Astronomers are used to cfitsio's "a.fits[1]".
void refuse_bracketed_part(const std::filesystem::path& path) {
  const std::string name = path.string();
  std::error_code ignored;
  if (name.ends_with(']') && !exists(path, ignored) &&
      std::filesystem::is_regular_file(name.substr(0, name.rfind('[')), ignored)) {
    throw file_error("read", path, "there is no such file: to choose an HDU, use --hdu");
  }
}

}  // namespace

Shape ImageFile::shape() const {
  return io::shape_of(axes());
}

std::unique_ptr<ImageFile> open_image(const std::filesystem::path& path, const std::string& part,
                                      const OpenOptions& options) {
  refuse_bracketed_part(path);
  auto file = std::make_unique<File>(path);
  if (file->size() == 0) throw file_error("read", path, "the file is empty");
  std::string start(std::min<Index>(file->size(), 15), '\0');
  file->read(0, start.data(), std::ssize(start));
  if (start.starts_with("SIMPLE") || start.starts_with("\x1f\x8b")) {
    return io::open_fits({std::move(file), options}, part);
  }
  if (is_among(start.substr(0, 4), "II*\0 MM\0* II+\0 MM\0+"sv)) {
    return io::open_tiff({std::move(file), options}, part);
  }
  const auto single = [&] {
    if (part.empty() || part == "0") return io::Input{std::move(file), options};
    throw file_error("read", path, fmt::format("it holds one image, and no part '{}'", part));
  };
  if (start.starts_with("\x89PNG")) {
    if (part == "channels" || part == "colour")
      return io::open_png({std::move(file), options}, false, part == "channels");
    return io::open_png(single(), !part.empty(), false);
  }
  if (start.starts_with("\xff\xd8\xff")) return io::open_jpeg(single());
  if (start.starts_with("\x93NUMPY")) return io::open_npy(single());
  if (is_hdf5(*file)) return io::open_hdf5({std::move(file), options}, part);
  throw file_error("read", path, cause_of_refusal(start));
}

std::unique_ptr<OutputFile> create_output(const std::filesystem::path& path, IfExists if_exists) {
  const std::string extension = lower_case(path.extension().string());
  if (io::has_fits_extension(path)) return io::create_fits(path, if_exists, extension == ".gz");
  if (io::has_tiff_extension(path)) return io::create_tiff(path, if_exists);
  if (io::has_hdf5_extension(path)) return io::create_hdf5(path, if_exists);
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
