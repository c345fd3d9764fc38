// Compressed formats decode many rows at a time, but threads ask for a few, in any order.
#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "io/raster.hpp"

namespace etendue::io {

/// The most that a strip or a row of tiles may take if it has to be decoded in memory.
inline constexpr Index kMaxBlockBytes = Index{1} << 29;

/// Cuts `rows`, which start at row `top`, into `visit(band, row in the band, rows)`.
template <class Visitor>
void for_each_band(Index top, AnyView rows, Index band_height, const Visitor& visit) {
  for (Index y = 0; y < rows.height;) {
    const Index row = (top + y) % band_height;
    const AnyView part = rows.rows(y, std::min(band_height - row, rows.height - y));
    visit((top + y) / band_height, row, part);
    y += part.height;
  }
}

/// Decoded rows: in memory, or in a scratch file if they are many. Views have no gaps.
class Band {
 public:
  static constexpr Index kMaxBytesInMemory = Index{32} << 20;

  /// `name` is the input's, for messages.
  Band(const fs::path& name, PixelType type, Index width, Index height)
      : pitch_(width * size_of(type)) {
    if (pitch_ * height > kMaxBytesInMemory) {
      scratch_ = make_scratch(name);
      scratch_->resize(pitch_ * height);
    } else {
      pixels_ = AnyImage(type, width, height);
    }
  }

  /// Takes over `rows`.
  Band(const fs::path& name, AnyImage rows) : pitch_(rows.view().pitch) {
    if (pitch_ * rows.view().height > kMaxBytesInMemory) {
      scratch_ = make_scratch(name);
      write(0, rows.view());
    } else {
      pixels_ = std::move(rows);
    }
  }

  void write(Index first_row, ConstAnyView rows) {
    if (scratch_) return scratch_->write(first_row * pitch_, rows.data, rows.height * pitch_);
    convert(rows, pixels_.view().rows(first_row, rows.height));
  }

  void read(Index first_row, AnyView rows) const {
    if (scratch_) return read_plain(*scratch_, first_row * pitch_, rows);
    convert(pixels_.view().rows(first_row, rows.height), rows);
  }

 private:
  Index pitch_;
  AnyImage pixels_;
  std::unique_ptr<File> scratch_;
};

/// Keeps the band that each thread used last. Threads that want the same one decode it once.
class BandCache {
 public:
  /// Fills `rows` from the band that `key` stands for, which `decode` makes if need be.
  void read(Index key, Index first_row, AnyView rows, const std::function<Band()>& decode) const {
    const std::shared_ptr<Entry> entry = find(key);
    std::unique_lock lock(entry->mutex);
    if (entry->failure) std::rethrow_exception(entry->failure);
    try {
      if (!entry->band) entry->band = std::make_unique<Band>(decode());
    } catch (...) {
      entry->failure = std::current_exception();
      throw;
    }
    lock.unlock();
    entry->band->read(first_row, rows);
  }

 private:
  struct Entry {
    Index key = 0;
    std::mutex mutex;
    std::unique_ptr<Band> band;
    std::exception_ptr failure;
  };

  std::shared_ptr<Entry> find(Index key) const {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Entry>& mine = last_[std::this_thread::get_id()];
    for (const auto& [thread, entry] : last_) {
      if (entry && entry->key == key) return mine = entry;
    }
    mine = std::make_shared<Entry>();
    mine->key = key;
    return mine;
  }

  mutable std::mutex mutex_;
  mutable std::map<std::thread::id, std::shared_ptr<Entry>> last_;
};

}  // namespace etendue::io
