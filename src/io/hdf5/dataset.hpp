// The stored values of one HDF5 dataset, and which of them were never written.
#pragma once

#include "io/decoding/blocks.hpp"
#include "io/hdf5/filters.hpp"
#include "io/hdf5/hdf5.hpp"

namespace etendue::io {

/// A part of an array.
struct Hdf5Box {
  Axes start;
  Axes size;
};

/// What a dataset is made of. It needs no open file.
struct Hdf5Storage {
  std::vector<std::string> files;
  std::vector<Hdf5Box>
      unwritten;  ///< In order of both their start and their end in the first axis.
  Axes chunk;     ///< Empty if it has none. If it is virtual, its sources'.
};

/// Of a virtual dataset. Throws `FileError` for `name` if a source is missing, as HDF5 would read
/// it as blank. It needs the lock.
Hdf5Storage virtual_storage(hid_t dataset, const fs::path& name, const OpenOptions& options,
                            int depth);

/// The library serves one thread at a time, so contiguous pixels are read directly, and chunks
/// under the usual filters are only fetched through it.
class Hdf5Dataset {
 public:
  /// It needs the lock. `name` is the input's, for messages; `depth` counts the virtual datasets
  /// that led here.
  Hdf5Dataset(const Hdf5File& file, const std::string& path, fs::path name,
              const OpenOptions& options, int depth = 0);

  const Axes& axes() const { return axes_; }
  PixelType type() const { return type_; }
  const Hdf5Storage& storage() const { return storage_; }

  /// What is read where nothing was written.
  double fill_value() const { return fill_value_; }

  /// Fills `rows`, which has the dataset's type and no gaps, from a plane of the last two axes.
  /// Several threads may call it at once.
  void read(Index plane, Index top, AnyView rows) const;

 private:
  [[noreturn]] void fail(std::string_view cause) const;
  template <class Status>
  Status check(Status status) const {
    if (status < 0) throw hdf5_error(name_);
    return status;
  }

  void read_type(const std::string& path);
  void read_contiguous(hid_t properties, const std::string& path);
  void read_chunking(hid_t properties);
  void find_unwritten_chunks(const std::string& path);
  void plan_blocks(const OpenOptions& options, bool is_virtual);
  void read_through_library(const Hdf5Box& box, const Axes& room, std::byte* to) const;
  AnyImage decode_block(const Axes& corner, const Axes& size) const;
  AnyImage own_chunk(const Axes& corner) const;

  fs::path name_;
  Hdf5Id dataset_;
  Axes axes_;
  PixelType type_ = PixelType::uint8;
  bool ordinary_ = false;  // The stored type is `type_`, but perhaps for its byte order.
  bool big_endian_ = false;
  bool bools_ = false;
  double fill_value_ = 0;
  Hdf5Storage storage_;

  std::unique_ptr<File> contiguous_;
  Index start_ = 0;

  std::vector<Hdf5Filter> filters_;
  bool own_chunks_ = false;  // Their filters are undone here.
  Axes block_;
  std::unique_ptr<BlockReader> blocks_;
};

}  // namespace etendue::io
