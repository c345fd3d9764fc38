// Compressed formats decode many rows at a time, but threads ask for a few, in any order.
#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "io/raster.hpp"

namespace etendue::io {

/// The most that a strip or a tile may take if it has to be decoded in memory.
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

class ScratchSpace;

/// Decoded rows, in memory or in a scratch file.
class Band {
 public:
  explicit Band(AnyImage rows);
  Band(std::shared_ptr<ScratchSpace> space, PixelType type, Index width, Index height);
  Band(const Band&) = delete;
  Band& operator=(const Band&) = delete;
  ~Band();

  Index height() const { return layout_.height; }
  Index bytes() const { return layout_.pitch * layout_.height; }
  std::optional<ConstAnyView> in_memory() const;

  /// Views have the band's type and width. Those written have no gaps.
  void write(Index first_row, ConstAnyView rows);
  void read(Index first_row, AnyView rows) const;

 private:
  AnyImage pixels_;
  AnyView layout_;
  std::shared_ptr<ScratchSpace> space_;
  Index offset_ = 0;
};

using OwnedBand = std::unique_ptr<Band>;

/// Keeps a band until all of its rows have been read, so that no order of reading decodes it more
/// than once a pass. The caches of all open files together stay within an eighth of the memory
/// limit, and put the rest in a scratch file. Decoding takes a quarter, or a half for one band.
class BandCache {
 public:
  /// `name` is the input's, for messages.
  BandCache(fs::path name, const OpenOptions& options);

  /// The most that a band should take if the reader has the choice.
  Index preferred_bytes() const;

  /// Whether a band is too large for memory, so that it should be decoded row by row.
  bool is_large(Index bytes) const;

  /// For such a decoder to fill.
  OwnedBand new_band(PixelType type, Index width, Index height) const;

  /// Throws `FileError`, with the limit that would do, if `what` takes too much to decode.
  void require_room(Index work_bytes, std::string_view what) const;

  /// Fills `rows` from the band that `key` stands for. If need be `decode` makes it, and may use
  /// `work_bytes` meanwhile. Threads that want the same band decode it once.
  void read(Index key, Index first_row, AnyView rows, Index work_bytes,
            const std::function<OwnedBand()>& decode) const;

 private:
  struct Entry;
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::shared_ptr<Entry> find(Index key) const;
  std::shared_ptr<const Band> fill(const std::shared_ptr<Entry>& entry, Index work_bytes,
                                   const std::function<OwnedBand()>& decode) const;
  void note_reading(const std::shared_ptr<Entry>& entry, Index first_row, Index count) const;
  void make_room() const;
  std::shared_ptr<ScratchSpace> scratch() const;

  fs::path name_;
  Index limit_;
  std::function<void()> poll_;

  mutable std::mutex mutex_;
  mutable std::map<Index, std::shared_ptr<Entry>> entries_;
  mutable Entries in_memory_;  // Here and below, the one read longest ago comes first.
  mutable Entries spent_;      // Each of their rows has been read.
  mutable Index spent_bytes_ = 0;
  mutable std::set<std::thread::id> readers_;
  mutable std::shared_ptr<ScratchSpace> scratch_;
};

}  // namespace etendue::io
