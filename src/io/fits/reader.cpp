// FITS images (FITS Standard 4.0). Plain pixels are read directly, by many threads at once.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/math.hpp"
#include "core/text.hpp"
#include "io/card.hpp"
#include "io/decoding/bytes_simd.hpp"
#include "io/fits/checksum.hpp"
#include "io/fits/chips.hpp"
#include "io/fits/gzip.hpp"
#include "io/fits/lookup_tables.hpp"
#include "io/fits/metadata.hpp"
#include "io/fits/parts.hpp"
#include "io/fits/table.hpp"
#include "io/fits/tiles.hpp"
#include "io/formats.hpp"
#include "io/linear_light.hpp"

namespace etendue::io {
namespace {

// How stored values become pixels.
struct Encoding {
  PixelType stored = PixelType::float32;
  PixelType type = PixelType::float32;
  bool flip_sign = false;  // `type` is `stored` with the other signedness.
  bool scaled = false;     // `type` is a float, made with `scale`, `zero` and `blank`.
  double scale = 1;
  double zero = 0;
  std::optional<double> blank;
};

Encoding encoding_of(PixelType stored, const Header& header) {
  using enum PixelType;
  Encoding encoding;
  encoding.stored = encoding.type = stored;
  encoding.scale = header.number("BSCALE").value_or(1);
  encoding.zero = header.number("BZERO").value_or(0);
  const bool integers = !is_float(stored);
  if (integers) encoding.blank = header.number(header.contains("ZBLANK") ? "ZBLANK" : "BLANK");
  const int bits = 8 * static_cast<int>(size_of(stored));
  const bool exact = encoding.scale == 1 && !encoding.blank;
  encoding.flip_sign =
      exact && integers && encoding.zero == (bits == 8 ? -128 : std::ldexp(1.0, bits - 1));
  encoding.scaled = !encoding.flip_sign && !(exact && encoding.zero == 0);
  if (encoding.flip_sign) {
    encoding.type = bits == 8 ? int8 : bits == 16 ? uint16 : bits == 32 ? uint32 : uint64;
  }
  if (encoding.scaled) encoding.type = float_for(stored);
  return encoding;
}

constexpr int kLastHdu = std::numeric_limits<int>::max();

class FitsImage final : public RasterFile {
 public:
  FitsImage(Input input, const std::string& wanted) : RasterFile(std::move(input)) {
    if (!file_->has_at(0, "SIMPLE")) unpacked_ = gunzip(*file_, "SIMPLE");
    if (!contents().has_at(0, "SIMPLE")) fail("it is gzipped, and is not FITS: unpack it first");
    const FitsHdu primary(contents(), file_->name(), 0, 0);
    const FitsHdu hdu = find(primary, wanted);
    for (const char* keyword : {"BSCALE", "BZERO"}) {
      if (!hdu.cards.text(keyword).value_or("").empty() && !hdu.cards.number(keyword)) {
        fail(fmt::format("its {} is not a number", keyword));
      }
    }
    encoding_ = encoding_of(hdu.stored_type(hdu.tiled ? "ZBITPIX" : "BITPIX"), hdu.cards);
    set_layout(hdu.axes, encoding_.type);
    index_ = hdu.index;
    data_start_ = hdu.data_start;
    require_bytes(contents(), data_start_,
                  hdu.tiled ? hdu.data_bytes : pixel_count() * size_of(encoding_.stored));
    if (hdu.tiled) tiles_ = std::make_unique<FitsTiles>(contents(), file_->name(), hdu, options_);
    checksum_ = std::make_unique<FitsChecksum>(*file_, contents(), hdu, options_);
    header_ = metadata_of(hdu.cards, hdu.index > 0 ? primary.cards : Header());
    for (const char* keyword : {"ZSCALE", "ZZERO"}) {
      if (hdu.tiled) header_.erase(keyword);
    }
    if (needs_lookup_tables(header_)) header_.set_extensions(lookup_tables());
    if (header_.text("CASAMBM") == "T" && !header_.contains("BMAJ")) read_beams();
    rows_run_upward_ = true;
  }

  std::string part() const override {
    const std::vector<FitsHdu> before = hdus_up_to(index_);
    return part_name(before.back(), before);
  }

  std::vector<std::string> chips() const override {
    const std::vector<FitsHdu> all = hdus_up_to(kLastHdu);
    std::vector<std::string> names = chips_like(all.at(index_), all);
    if (names.size() == 1) names.clear();
    return names;
  }

  FitsParts parts() const { return {&contents(), hdus_up_to(kLastHdu)}; }

 private:
  const File& contents() const { return unpacked_ ? *unpacked_ : *file_; }

  std::vector<FitsHdu> hdus_up_to(int last) const {
    std::vector<FitsHdu> all = {FitsHdu(contents(), file_->name(), 0, 0)};
    while (all.back().index < last) {
      std::optional<FitsHdu> next = all.back().next(contents());
      if (!next) break;
      all.push_back(std::move(*next));
    }
    return all;
  }

  Header::Extensions lookup_tables() const {
    constexpr Index kLargestTableBytes = 64 << 20;
    Header::Extensions tables;
    for (const FitsHdu& hdu : hdus_up_to(kLastHdu)) {
      if (hdu.index == 0 || !is_lookup_table(hdu.name()) || hdu.data_bytes > kLargestTableBytes)
        continue;
      const Index bytes = hdu.data_start + hdu.data_bytes - hdu.header_start;
      auto table = std::make_shared<std::string>(round_up(bytes, kFitsBlockBytes), '\0');
      contents().read(hdu.header_start, table->data(), bytes);
      tables.push_back(std::move(table));
    }
    return tables;
  }

  // CASA lists a beam for each plane, in arcseconds. The one of middle width stands for all.
  void read_beams() {
    constexpr double kUsualSpread = 1.1;
    constexpr double kArcsec = 1.0 / 3600;
    std::vector<Beam> beams;
    for (const FitsHdu& hdu : hdus_up_to(kLastHdu)) {
      if (hdu.name() != "BEAMS") continue;
      require_bytes(contents(), hdu.data_start, hdu.data_bytes);
      const FitsTable table(contents(), hdu);
      for (Index row = 0; table.has("BMAJ") && row < table.rows(); ++row) {
        const auto cell = [&](const char* name) { return table.number(row, name).value_or(0); };
        const Beam beam{kArcsec * cell("BMAJ"), kArcsec * cell("BMIN"), cell("BPA")};
        if (beam.major > 0 && std::isfinite(beam.major + beam.minor + beam.angle))
          beams.push_back(beam);
      }
    }
    if (beams.empty()) return;
    std::ranges::sort(beams, {}, &Beam::major);
    Description stated = description();
    stated.beam = beams[beams.size() / 2];
    store(stated, header_);
    header_.erase("CASAMBM");
    if (const double spread = beams.back().major / beams.front().major; spread > kUsualSpread)
      warn(
          fmt::format("its planes' beams differ by a factor of {:.3g}: the median counts", spread));
  }

  FitsHdu find(FitsHdu hdu, const std::string& wanted) const {
    std::string known;
    bool on_sphere = false;
    while (wanted.empty() ? hdu.axes.empty() : !hdu.is_called(wanted)) {
      if (hdu.index <= 20) {
        const std::string name = hdu.name().empty() ? "" : " (" + hdu.name() + ')';
        known += hdu.index < 20 ? fmt::format(" {}{}", hdu.index, name) : " ...";
      }
      std::optional<FitsHdu> next = hdu.next(contents());
      on_sphere |= word_of(hdu.cards, "PIXTYPE") == "healpix";
      if (!next && on_sphere && wanted.empty())
        fail("it is a HEALPix map, which only rht takes: project it on a flat grid first");
      if (!next) {
        fail(wanted.empty() ? "none of its HDUs holds an image"
                            : fmt::format("it has no HDU '{}', only{}", wanted, known));
      }
      hdu = std::move(*next);
    }
    if (hdu.axes.empty()) fail(fmt::format("HDU '{}' holds no image", wanted));
    return hdu;
  }

  void decode(Index first, AnyView pixels) const override {
    checksum_->verify();
    if (!encoding_.scaled)
      return read_stored(first, {pixels.data, encoding_.stored, pixels.width, pixels.height});
    const AnyImage stored(encoding_.stored, pixels.width, pixels.height);
    read_stored(first, stored.view());
    Image<double> values(pixels.width, pixels.height);
    convert(stored.view(), values.view());
    const double blank = encoding_.blank.value_or(std::nan(""));
    for (double& value : std::span(values.data(), values.size())) {
      value = value == blank ? std::nan("") : value * encoding_.scale + encoding_.zero;
    }
    convert(values.view(), pixels);
  }

  void read_stored(Index first, AnyView pixels) const {
    const Index count = pixels.width * pixels.height;
    const Index size = size_of(pixels.type);
    if (tiles_) {
      for_each_plane(first, pixels,
                     [&](Index plane, Index top, AnyView rows) { tiles_->read(plane, top, rows); });
      if (!encoding_.flip_sign) return;
      for (Index i = 1; i <= count; ++i) pixels.data[i * size - 1] ^= std::byte{0x80};
      return;
    }
    contents().read(data_start_ + first * size, pixels.data, count * size);
    swap_bytes(pixels.data, pixels.data, count, size,
               encoding_.flip_sign ? std::uint64_t{1} << (8 * size - 1) : 0);
  }

  std::unique_ptr<File> unpacked_;  // Null unless the file is gzipped.
  std::unique_ptr<FitsTiles> tiles_;
  std::unique_ptr<FitsChecksum> checksum_;
  Encoding encoding_;
  int index_ = 0;
  Index data_start_ = 0;
};

}  // namespace

FitsParts fits_parts(const ImageFile& image) {
  const auto* fits = dynamic_cast<const FitsImage*>(&image);
  return fits ? fits->parts() : FitsParts{};
}

std::unique_ptr<ImageFile> open_fits(Input input, const std::string& hdu) {
  return without_asinh(std::make_unique<FitsImage>(std::move(input), hdu));
}

}  // namespace etendue::io
