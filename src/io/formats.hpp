// The reader and the writer of each format. `open_image` and `create_output` choose among them.
#pragma once

#include "io/names.hpp"
#include "io/raster.hpp"

namespace etendue::io {

std::unique_ptr<ImageFile> open_fits(Input input, const std::string& hdu);
std::unique_ptr<ImageFile> open_tiff(Input input, const std::string& series);
std::unique_ptr<ImageFile> open_hdf5(Input input, const std::string& dataset);
std::unique_ptr<ImageFile> open_png(Input input, bool first_frame_only, bool colours_apart);
std::unique_ptr<ImageFile> open_jpeg(Input input);
std::unique_ptr<ImageFile> open_npy(Input input);

std::unique_ptr<OutputFile> create_fits(const fs::path& path, IfExists if_exists, bool gzipped);
std::unique_ptr<OutputFile> create_tiff(const fs::path& path, IfExists if_exists);
std::unique_ptr<OutputFile> create_hdf5(const fs::path& path, IfExists if_exists);
std::unique_ptr<OutputFile> create_npy(const fs::path& path, IfExists if_exists);
std::unique_ptr<OutputFile> create_csv(const fs::path& path, IfExists if_exists);

/// For a writer to throw: "a.npy cannot hold `what`: use `remedy`".
ArgumentError cannot_hold(const File& output, std::string_view what, std::string_view remedy);

/// The files that hold the pixels of `image`, if it is an HDF5 dataset: a link may lead elsewhere.
std::vector<std::string> linked_files(const ImageFile& image);

/// The dataset of flats, or else of darks, that Data Exchange keeps beside `image`. Empty if none.
std::string data_exchange_part(const ImageFile& image, bool flats);

}  // namespace etendue::io
