// What the names of files say of their formats.
#pragma once

#include <filesystem>

#include "core/text.hpp"

namespace etendue::io {

/// `extensions` are in lower case, with their dots and with blanks between them.
inline bool has_extension(const std::filesystem::path& path, std::string_view extensions) {
  return is_among(lower_case(path.extension().string()), extensions);
}

/// "a" of "maps/a.fits.gz".
inline std::string bare_stem(const std::filesystem::path& path) {
  return (has_extension(path, ".gz .fz") ? path.stem() : path).stem().string();
}

inline bool has_fits_extension(const std::filesystem::path& path) {
  return has_extension(has_extension(path, ".gz") ? path.stem() : path, ".fits .fit .fts");
}

inline bool has_tiff_extension(const std::filesystem::path& path) {
  return has_extension(path, ".tif .tiff");
}

inline bool has_nexus_extension(const std::filesystem::path& path) {
  return has_extension(path, ".nxs .nx");
}

inline bool has_hdf5_extension(const std::filesystem::path& path) {
  return has_extension(path, ".h5 .hdf5 .hdf") || has_nexus_extension(path);
}

}  // namespace etendue::io
