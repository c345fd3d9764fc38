// The cells of a FITS binary table (FITS Standard 4.0, section 7.3), as far as tiles and
// HEALPix maps need them.
#pragma once

#include <map>

#include "core/pixels.hpp"
#include "io/fits/hdu.hpp"

namespace etendue::io {

/// Several threads may read at once. `contents` and `hdu` must outlive it.
class FitsTable {
 public:
  FitsTable(const File& contents, const FitsHdu& hdu);

  Index rows() const { return rows_; }
  Index row_bytes() const { return row_bytes_; }
  bool has(const std::string& column) const { return fields_.contains(column); }

  /// The cell's number; failing such a column, that of the card with its name.
  std::optional<double> number(Index row, const std::string& column) const;

  /// A cell of variable length as one row, still big-endian. It is empty if there is no such
  /// column.
  AnyImage array(Index row, const std::string& column) const;

  struct Field {
    Index offset = 0;  ///< In a row.
    char code = 0;
    char element = 0;  ///< If `code` is P or Q, which point into the heap.
    Index repeat = 1;
  };

  /// In the table's order.
  const std::vector<Field>& fields() const { return in_order_; }

  /// Fails unless the code is that of a real number.
  PixelType type_of(char code) const;

 private:
  double read_number(Index offset, PixelType type) const;

  const File& contents_;
  const FitsHdu& hdu_;
  Index row_bytes_;
  Index rows_;
  Index heap_;  // From the start of the data.
  std::map<std::string, Field> fields_;
  std::vector<Field> in_order_;
};

}  // namespace etendue::io
