#pragma once

#include "io/file.hpp"

namespace etendue::io {

std::unique_ptr<ImageFile> open_fits(std::unique_ptr<File> file, const std::string& hdu);
std::unique_ptr<OutputFile> create_fits(const fs::path& path, IfExists if_exists);

}  // namespace etendue::io
