// Blobs as the columns of a table, for files and for Python.
#pragma once

#include <utility>
#include <vector>

#include "etendue/blobs.hpp"

namespace etendue {

using NamedColumns = std::vector<std::pair<const char*, ConstAnyView>>;

/// A view of one member, with a row for each of `rows`.
template <class Row, class T>
ConstAnyView column_of(std::span<const Row> rows, T Row::*member) {
  static_assert(sizeof(Row) % sizeof(T) == 0);
  static constexpr Row kNone;
  const Row& first = rows.empty() ? kNone : rows.front();
  return View<const T>{&(first.*member), 1, std::ssize(rows), sizeof(Row) / sizeof(T)};
}

/// Those that every table begins with.
inline NamedColumns blob_columns(std::span<const Blob> blobs) {
  return {{"x", column_of(blobs, &Blob::x)},
          {"y", column_of(blobs, &Blob::y)},
          {"sigma", column_of(blobs, &Blob::sigma)},
          {"response", column_of(blobs, &Blob::response)},
          {"x_refined", column_of(blobs, &Blob::x_refined)},
          {"y_refined", column_of(blobs, &Blob::y_refined)},
          {"sigma_refined", column_of(blobs, &Blob::sigma_refined)}};
}

}  // namespace etendue
