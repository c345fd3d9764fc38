// One header of a FITS file, and where its data lie. Headers are parsed more leniently than
// cfitsio would. Failures are `FileError`s.
#pragma once

#include <optional>

#include "io/draft.hpp"

namespace etendue::io {

class FitsHdu {
 public:
  /// Reads the header at `offset` in `contents`. `name` is the file's, for messages.
  FitsHdu(const File& contents, fs::path name, int number, Index offset);

  /// For an image that lies in no file.
  FitsHdu(int number, Axes lengths) : index(number), header_start(0), axes(std::move(lengths)) {}

  /// The one after it in `contents`. Empty at the last.
  std::optional<FitsHdu> next(const File& contents) const;

  /// EXTNAME, or "PRIMARY".
  std::string name() const;

  /// "2", "SCI" or "SCI,2".
  bool is_called(const std::string& wanted) const;

  /// A card that must hold a whole number from 0 to `most`.
  Index count(const std::string& keyword, double most, std::optional<double> otherwise = {}) const;

  /// The type that BITPIX or ZBITPIX stands for.
  PixelType stored_type(std::string_view keyword) const;

  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_on(std::string_view keyword) const;

  int index;
  Header cards;
  Index header_start;
  Index data_start = 0;
  Index data_bytes = 0;
  bool tiled = false;
  Axes axes;  ///< Empty unless it has pixels.

 private:
  void read_cards(const File& contents, Index offset);
  Axes read_axes(const std::string& stem) const;

  fs::path file_name_;
};

}  // namespace etendue::io
