#include "io/decoding/band.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <utility>

#include "core/job.hpp"
#include "core/math.hpp"

namespace etendue::io {
namespace {

constexpr Index kLargeBandBytes = Index{32} << 20;
constexpr Index kPreferredBandBytes = Index{4} << 20;
constexpr Index kMaxSpentBytes = Index{8} << 20;  // Kept for the rows that strips share.
constexpr Index kTrivialWorkBytes = Index{1} << 18;

// The program itself takes a good part of this, so a lower limit cannot be kept anyway.
constexpr Index kLeastLimit = Index{32} << 20;

std::atomic<Index> band_bytes_in_memory = 0;

Index limit_or_default(Index memory) {
  if (memory > 0) return std::max(memory, kLeastLimit);
  static const Index half = machine_memory() / 2;
  return half;
}

// Waits until decoders in all files leave room for another. One alone always has room.
class WorkingMemory {
 public:
  WorkingMemory(Index bytes, Index most) : bytes_(bytes > kTrivialWorkBytes ? bytes : 0) {
    if (bytes_ == 0) return;
    std::unique_lock lock(shared().mutex);
    shared().freed.wait(lock, [&] { return shared().used == 0 || shared().used + bytes <= most; });
    shared().used += bytes_;
  }
  WorkingMemory(const WorkingMemory&) = delete;
  WorkingMemory& operator=(const WorkingMemory&) = delete;

  ~WorkingMemory() {
    if (bytes_ == 0) return;
    const std::lock_guard lock(shared().mutex);
    shared().used -= bytes_;
    shared().freed.notify_all();
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable freed;
    Index used = 0;
  };

  static Shared& shared() {
    static Shared one;
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { new (&one) Shared; });
    return one;
  }

  Index bytes_;
};

}  // namespace

// One file for many bands. Most have one size, so a place that is given back is soon taken again.
class ScratchSpace {
 public:
  explicit ScratchSpace(const fs::path& name) : file_(make_scratch(name)) {}

  const File& file() const { return *file_; }

  Index take(Index bytes) {
    const std::lock_guard lock(mutex_);
    if (const auto place = free_.extract(bytes)) return place.mapped();
    file_->resize(end_ + bytes);
    return std::exchange(end_, end_ + bytes);
  }

  void give_back(Index offset, Index bytes) {
    const std::lock_guard lock(mutex_);
    free_.emplace(bytes, offset);
  }

 private:
  std::unique_ptr<File> file_;
  std::mutex mutex_;
  std::multimap<Index, Index> free_;
  Index end_ = 0;
};

Band::Band(AnyImage rows) : pixels_(std::move(rows)), layout_(pixels_.view()) {
  band_bytes_in_memory += bytes();
}

Band::Band(std::shared_ptr<ScratchSpace> space, PixelType type, Index width, Index height)
    : layout_(nullptr, type, width, height),
      space_(std::move(space)),
      offset_(space_->take(bytes())) {}

Band::~Band() {
  if (space_) {
    space_->give_back(offset_, bytes());
  } else {
    band_bytes_in_memory -= bytes();
  }
}

std::optional<ConstAnyView> Band::in_memory() const {
  return space_ ? std::nullopt : std::optional<ConstAnyView>(layout_);
}

void Band::write(Index first_row, ConstAnyView rows) {
  if (!space_) return convert(rows, layout_.rows(first_row, rows.height));
  space_->file().write(offset_ + first_row * layout_.pitch, rows.data, rows.height * layout_.pitch);
}

void Band::read(Index first_row, AnyView rows) const {
  if (!space_) return convert(layout_.rows(first_row, rows.height), rows);
  const Index start = offset_ + first_row * layout_.pitch;
  if (rows.pitch == layout_.pitch) return read_plain(space_->file(), start, rows);
  const AnyImage packed(rows.type, rows.width, rows.height);
  read_plain(space_->file(), start, packed.view());
  convert(packed.view(), rows);
}

struct BandCache::Entry {
  Index key = 0;
  std::mutex decoding;
  std::exception_ptr failure;

  // The rest is under the cache's mutex.
  std::shared_ptr<const Band> band;
  std::vector<bool> row_was_read;
  Index unread = 0;
  std::optional<Entries::iterator> in_memory;
  std::optional<Entries::iterator> spent;
};

BandCache::BandCache(fs::path name, const OpenOptions& options)
    : name_(std::move(name)), limit_(limit_or_default(options.memory)), poll_(options.poll) {}

Index BandCache::preferred_bytes() const {
  return std::min(kPreferredBandBytes, limit_ / 32);
}

bool BandCache::is_large(Index bytes) const {
  return bytes > std::min(kLargeBandBytes, limit_ / 8);
}

OwnedBand BandCache::new_band(PixelType type, Index width, Index height) const {
  return is_large(width * height * size_of(type))
             ? std::make_unique<Band>(scratch(), type, width, height)
             : std::make_unique<Band>(AnyImage(type, width, height));
}

void BandCache::require_room(Index work_bytes, std::string_view what) const {
  if (work_bytes <= limit_ / 2) return;
  const Index megabytes = ceil_div(work_bytes, 1 << 20);
  throw file_error("read", name_,
                   fmt::format("{} takes {}M to decode: allow at least --memory {}M", what,
                               megabytes, 2 * megabytes));
}

std::shared_ptr<ScratchSpace> BandCache::scratch() const {
  const std::lock_guard lock(mutex_);
  if (!scratch_) scratch_ = std::make_shared<ScratchSpace>(name_);
  return scratch_;
}

void BandCache::read(Index key, Index first_row, AnyView rows, Index work_bytes,
                     const std::function<OwnedBand()>& decode) const {
  const std::shared_ptr<Entry> entry = find(key);
  fill(entry, work_bytes, decode)->read(first_row, rows);
  note_reading(entry, first_row, rows.height);
}

std::shared_ptr<BandCache::Entry> BandCache::find(Index key) const {
  const std::lock_guard lock(mutex_);
  readers_.insert(std::this_thread::get_id());
  std::shared_ptr<Entry>& entry = entries_[key];
  if (!entry) {
    entry = std::make_shared<Entry>();
    entry->key = key;
  }
  return entry;
}

std::shared_ptr<const Band> BandCache::fill(const std::shared_ptr<Entry>& entry, Index work_bytes,
                                            const std::function<OwnedBand()>& decode) const {
  const std::lock_guard decoding(entry->decoding);
  if (entry->failure) std::rethrow_exception(entry->failure);
  std::unique_lock lock(mutex_);
  if (entry->band) return entry->band;
  lock.unlock();

  if (poll_) poll_();
  const WorkingMemory room(work_bytes, limit_ / 4);
  std::shared_ptr<const Band> band;
  try {
    band = decode();
  } catch (const FileError&) {
    entry->failure = std::current_exception();
    throw;
  }
  lock.lock();
  entry->unread = band->height();
  entry->row_was_read.resize(entry->unread);
  if (band->in_memory()) entry->in_memory = in_memory_.insert(in_memory_.end(), entry);
  entry->band = std::move(band);
  lock.unlock();
  make_room();
  lock.lock();
  return entry->band;
}

void BandCache::note_reading(const std::shared_ptr<Entry>& entry, Index first_row,
                             Index count) const {
  const std::lock_guard lock(mutex_);
  if (entry->in_memory) in_memory_.splice(in_memory_.end(), in_memory_, *entry->in_memory);
  if (entry->spent) spent_.splice(spent_.end(), spent_, *entry->spent);
  if (entry->unread == 0) return;
  const auto first = entry->row_was_read.begin() + first_row;
  entry->unread -= std::count(first, first + count, false);
  std::fill(first, first + count, true);
  if (entry->unread > 0) return;
  entry->spent = spent_.insert(spent_.end(), entry);
  spent_bytes_ += entry->band->bytes();
}

void BandCache::make_room() const {
  const auto is_full = [&] { return band_bytes_in_memory > limit_ / 8; };
  std::unique_lock lock(mutex_);
  // Another thread may be about to go over its last band again.
  while (spent_.size() >= readers_.size() && (spent_bytes_ > kMaxSpentBytes || is_full())) {
    Entry& entry = *spent_.front();
    spent_bytes_ -= entry.band->bytes();
    if (entry.in_memory) in_memory_.erase(*entry.in_memory);
    entry.in_memory = entry.spent = std::nullopt;
    entries_.erase(entry.key);
    spent_.pop_front();
  }
  while (!in_memory_.empty() && is_full()) {
    const std::shared_ptr<Entry> entry = std::move(in_memory_.front());
    in_memory_.pop_front();
    entry->in_memory.reset();
    const std::shared_ptr<const Band> band = entry->band;
    lock.unlock();
    const ConstAnyView rows = band->in_memory().value_or(ConstAnyView());
    auto spilled = std::make_shared<Band>(scratch(), rows.type, rows.width, rows.height);
    spilled->write(0, rows);
    lock.lock();
    entry->band = std::move(spilled);
  }
}

}  // namespace etendue::io
