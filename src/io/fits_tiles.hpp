// Tile-compressed FITS images, which cfitsio decodes with a handle for each thread.
#pragma once

#include <fitsio.h>

#include "io/band.hpp"

namespace etendue::io {

class FitsTiles {
 public:
  /// `contents` holds the FITS file whose name for messages is `name`. `header` is the whole
  /// header of its HDU number `hdu`, and `stored` the type of the pixels before BSCALE and BZERO.
  FitsTiles(const File& contents, fs::path name, int hdu, const Header& header, Axes axes,
            PixelType stored);

  /// Fills `rows` with stored values, from a plane of the last two axes.
  void read(Index plane, Index top, AnyView rows) const;

 private:
  struct Close {
    void operator()(fitsfile* fits) const;
  };

  void check(int status) const;
  fitsfile* handle() const;
  Band decode(Index plane, Index top) const;

  const File& contents_;
  fs::path name_;
  int hdu_;
  Axes axes_;
  PixelType stored_;
  Index plane_height_;
  Index band_height_;
  bool quantised_;
  BandCache cache_;
  mutable std::mutex mutex_;
  mutable std::map<std::thread::id, std::unique_ptr<fitsfile, Close>> handles_;
};

}  // namespace etendue::io
