#include "io/fits/checksum.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <mutex>
#include <set>

#include "core/math.hpp"
#include "core/text.hpp"
#include "io/card.hpp"
#include "io/decoding/bytes_simd.hpp"

namespace etendue::io {
namespace {

constexpr Index kSumPieceBytes = 1 << 18;

// A file that is changed again within so long may keep its time.
constexpr std::time_t kClockGrainSeconds = 2;

// Ones' complement has two zeros.
bool is_same_sum(std::uint32_t a, std::uint32_t b) {
  return a % 0xffffffff == b % 0xffffffff;
}

std::string lasting_identity(const File& file, Index start) {
  struct stat status {};
  if (stat(file.reopening_path().c_str(), &status) != 0) return {};
  if (std::time(nullptr) - status.st_ctim.tv_sec < kClockGrainSeconds) return {};
  return fmt::format("{} {} {} {} {}", status.st_dev, status.st_ino, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec, start);
}

// The data that have been found sound, as a long stack opens each of its files many times.
class SoundData {
 public:
  static bool has(const std::string& identity) {
    const std::lock_guard lock(mutex);
    return known.contains(identity);
  }

  static void add(const std::string& identity) {
    constexpr std::size_t kMostKnown = 1 << 16;
    const std::lock_guard lock(mutex);
    if (known.size() == kMostKnown) known.clear();
    if (!identity.empty()) known.insert(identity);
  }

 private:
  static inline std::mutex mutex;
  static inline std::set<std::string> known;
};

}  // namespace

// Each byte of the sum's complement is spread over four characters that add up to it.
std::string encode_checksum(std::uint32_t sum) {
  const auto is_punctuation = [](int c) { return (c > '9' && c < 'A') || (c > 'Z' && c < 'a'); };
  std::string text(16, '0');
  for (int byte = 0; byte < 4; ++byte) {
    const auto value = static_cast<int>(~sum >> (24 - 8 * byte) & 255);
    std::array<int, 4> parts{};
    parts.fill('0' + value / 4);
    parts[0] += value % 4;
    for (const int pair : {0, 2}) {
      while (is_punctuation(parts.at(pair)) || is_punctuation(parts.at(pair + 1))) {
        ++parts.at(pair);
        --parts.at(pair + 1);
      }
    }
    // The value starts one byte before a word's end.
    for (int i = 0; i < 4; ++i) text[(4 * i + byte + 1) % 16] = static_cast<char>(parts.at(i));
  }
  return text;
}

FitsChecksum::FitsChecksum(const File& file, const File& contents, const FitsHdu& hdu,
                           const OpenOptions& options)
    : file_(file),
      contents_(contents),
      options_(options),
      start_(hdu.data_start),
      bytes_(std::min(round_up(hdu.data_bytes, kFitsBlockBytes), contents.size() - start_)) {
  const auto of_data = parse_number<std::uint32_t>(hdu.cards.text("DATASUM").value_or(""));
  // Blanks or zeros stand for a sum that was never taken.
  const bool has_whole =
      hdu.cards.text("CHECKSUM").value_or("").find_first_not_of("0 ") != std::string::npos;
  if (!has_whole && of_data.value_or(0) == 0) return;
  const std::uint32_t left_for_data = ~sum_of(hdu.header_start, start_ - hdu.header_start);
  expected_ = of_data.value_or(left_for_data);
  // Programs that rewrite an HDU often keep its old sums, and then the header fails them too.
  const bool header_changed = has_whole && !is_same_sum(expected_, left_for_data);
  if (header_changed || options.ignore_checksums) {
    if (options.warn) warn_if_wrong(header_changed);
    return;
  }
  identity_ = lasting_identity(file, start_);
  settled_ = SoundData::has(identity_);
}

std::uint32_t FitsChecksum::sum_of(Index start, Index bytes) const {
  Image<std::byte> piece(std::min(bytes, kSumPieceBytes), 1);
  std::uint64_t total = 0;
  for (Index done = 0; done < bytes; done += kSumPieceBytes) {
    const Index count = std::min(kSumPieceBytes, bytes - done);
    contents_.read(start + done, piece.data(), count);
    total += checksum_part(piece.data(), count, 0);
  }
  return fold_checksum(total);
}

bool FitsChecksum::data_match() const {
  constexpr Index kShareBytes = 8 * kSumPieceBytes;
  {
    const std::shared_lock helping(summing_);
    while (true) {
      if (options_.poll) options_.poll();
      const Index done = next_.fetch_add(kShareBytes);
      if (done >= bytes_) break;
      const Index count = std::min(kShareBytes, bytes_ - done);
      total_ += sum_of(start_ + done, count);
      summed_ += count;
    }
  }
  const std::lock_guard all_done(summing_);
  // A share is lacking if it could not be read. Trying again gives the cause.
  return is_same_sum(summed_ == bytes_ ? fold_checksum(total_) : sum_of(start_, bytes_), expected_);
}

void FitsChecksum::warn_if_wrong(bool header_changed) const {
  const std::string name = file_.name().string();
  if (!data_match()) {
    options_.warn(fmt::format("{} does not match its checksum: {}", name,
                              header_changed
                                  ? "a program has changed its header and pixels, or it is damaged"
                                  : "its pixels are used as they are"));
  } else if (header_changed) {
    options_.warn(fmt::format("the header of {} does not match its checksum; the pixels do", name));
  }
}

void FitsChecksum::verify() const {
  if (settled_) return;
  if (!data_match()) {
    throw file_error("read", file_.name(),
                     "it does not match its checksum, so it is damaged: copy it again or, if a "
                     "program changed it on purpose, give --ignore-checksums");
  }
  if (!settled_.exchange(true)) SoundData::add(identity_);
}

}  // namespace etendue::io
