// FITS output. Each HDU has a fixed place in the file, so threads write their rows straight to
// it and the checksum is summed on the way. An HDU that follows a table, whose length is not
// yet known, waits in a spool file.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "core/math.hpp"
#include "core/pixels.hpp"
#include "core/text.hpp"
#include "io/card.hpp"
#include "io/decoding/bytes_simd.hpp"
#include "io/description.hpp"
#include "io/fits/checksum.hpp"
#include "io/fits/gzip.hpp"
#include "io/fits/lookup_tables.hpp"
#include "io/fits/parts.hpp"
#include "io/formats.hpp"
#include "io/raster.hpp"

namespace etendue::io {
namespace {

constexpr Index kChunkBytes = 1 << 20;

// FITS has unsigned bytes and signed larger integers; the others are stored with an offset.
bool needs_offset(PixelType type) {
  using enum PixelType;
  return type == int8 || type == uint16 || type == uint32 || type == uint64;
}

void add_offset_card(Header& header, const std::string& keyword, PixelType type) {
  if (!needs_offset(type)) return;
  const std::string offset = type == PixelType::int8
                                 ? "-128"
                                 : std::to_string(std::uint64_t{1} << (8 * size_of(type) - 1));
  header.append(fmt::format("{:<8}= {:>20}", keyword, offset));
}

// Stores `pixels` as big-endian `type` in `to`, which has no gaps between rows.
void encode(ConstAnyView pixels, AnyView to) {
  if (pixels.type != to.type || pixels.pitch != to.pitch) {
    convert(pixels, to);
    pixels = to;
  }
  swap_bytes(pixels.data, to.data, to.width * to.height, size_of(to.type),
             needs_offset(to.type) ? 0x80 : 0);
}

// The size of a pixel, for programs that know nothing of Etendue's cards.
void add_linear_wcs(const Axes& axes, Header& header) {
  if (!has_axis_cards(header)) return;
  const auto size = describe(header, axes).pixel_size();
  if (!size || !metres_in(size->unit)) return;
  for (const char* keyword : {"WCSAXES", "CTYPE1", "CDELT1", "CD1_1", "CRPIX1"}) {
    if (header.contains(keyword)) return;
  }
  for (const int axis : {1, 2}) {
    header.set(fmt::format("CTYPE{}", axis), axis == 1 ? "X" : "Y");
    header.set(fmt::format("CUNIT{}", axis), size->unit);
    header.set(fmt::format("CRPIX{}", axis), 1.0);
    header.set(fmt::format("CRVAL{}", axis), 0.0);
    header.set(fmt::format("CDELT{}", axis), axis == 1 ? size->width : size->height);
  }
}

class Hdu {
 public:
  Hdu(const Hdu&) = delete;
  Hdu& operator=(const Hdu&) = delete;
  virtual ~Hdu() = default;

  virtual bool grows() const = 0;
  Index end() const { return start_ + header_bytes_ + round_up(data_bytes_, kFitsBlockBytes); }

  /// `start` is empty if it is not known yet.
  void place(const Draft& draft, const File& output, std::optional<Index> start) {
    output_ = &output;
    start_ = start.value_or(0);
    header_bytes_ = std::ssize(render("0000000000000000"));
    if (!start) spool_ = draft.make_spool();
  }

  void finish(Index start) {
    start_ = start;
    if (spool_) copy_contents(*spool_, *output_, start_ + header_bytes_);
    spool_.reset();
    const std::string blank = render("0000000000000000");
    const std::uint32_t sum =
        checksum_part(reinterpret_cast<const std::byte*>(blank.data()), header_bytes_, 0);
    output_->write(start_, render(encode_checksum(fold_checksum(data_sum_ + sum))).data(),
                   header_bytes_);
  }

 protected:
  Hdu() = default;

  void describe(const std::string& name, const Header& metadata) {
    const std::size_t comma = name.rfind(',');  // As in "SCI,2".
    const auto version =
        comma == name.npos ? std::nullopt : parse_number<Index>(name.substr(comma + 1));
    const std::string stem = version ? name.substr(0, comma) : name;
    if (!stem.empty()) header_.set("EXTNAME", stem);
    if (version) header_.set("EXTVER", *version);
    std::set<std::string> seen;
    bool kept = false;
    for (const std::string& card : metadata.cards()) {
      const std::string_view keyword = keyword_of(card);
      const auto hierarch = hierarch_of(card);
      if (is_structural(keyword)) continue;
      // Of a repeated keyword the first counts, as it does when reading.
      const auto is_repeat = [&] {
        return (hierarch || value_of(card)) && !is_record_keyword(keyword) &&
               !seen.emplace(hierarch ? "HIERARCH " + hierarch->first : keyword).second;
      };
      kept = is_valid_card(card) && (keyword == "CONTINUE" ? kept : !is_repeat());
      if (kept) {
        header_.append(card);
      } else {
        header_.add_comment(card.substr(0, card.find_last_not_of(' ') + 1));
      }
    }
    if (header_.contains("CONTINUE")) header_.set("LONGSTRN", "OGIP 1.0");
  }

  void put(Index offset, const std::byte* bytes, Index count) {
    data_sum_ += checksum_part(bytes, count, offset);
    if (spool_) {
      spool_->write(offset, bytes, count);
    } else {
      output_->write(start_ + header_bytes_ + offset, bytes, count);
    }
  }

  Header header_;
  Index data_bytes_ = 0;

 private:
  virtual std::string render(const std::string& checksum) {
    header_.set("CHECKSUM", checksum, "HDU checksum");
    header_.set("DATASUM", std::to_string(fold_checksum(data_sum_)), "Data checksum");
    std::string text;
    for (const std::string& card : header_.cards()) text += card;
    text += "END";
    text.resize(round_up(std::ssize(text), kFitsBlockBytes), ' ');
    return text;
  }

  const File* output_ = nullptr;
  std::unique_ptr<File> spool_;
  Index start_ = 0;
  Index header_bytes_ = 0;
  std::atomic<std::uint64_t> data_sum_ = 0;
};

class ImageHdu final : public Hdu, public SizedSink {
 public:
  ImageHdu(bool primary, const std::string& name, const Axes& axes, PixelType type,
           const Header& metadata)
      : type_(type) {
    data_bytes_ = output_bytes(axes, type);
    shape_ = shape_of(axes);
    header_.set(primary ? "SIMPLE" : "XTENSION", primary ? Header::Value{true} : "IMAGE");
    header_.set("BITPIX", size_of(type) * (is_float(type) ? -8 : 8));
    header_.set("NAXIS", std::ssize(axes));
    for (std::size_t i = 1; i <= axes.size(); ++i) {
      header_.set(fmt::format("NAXIS{}", i), axes[axes.size() - i]);
    }
    if (primary) {
      header_.set("EXTEND", true);
    } else {
      header_.set("PCOUNT", Index{0});
      header_.set("GCOUNT", Index{1});
    }
    if (needs_offset(type)) header_.set("BSCALE", Index{1});
    add_offset_card(header_, "BZERO", type);
    describe(name, metadata);
  }

  bool grows() const override { return false; }
  Shape size() const override { return shape_; }

  void write(Index frame, Index first_row, ConstAnyView rows) override {
    const Index start = locate_rows(shape_, frame, first_row, rows) * size_of(type_);
    const Index row_bytes = shape_.width * size_of(type_);
    if (row_bytes * rows.height == 0) return;
    const Index step = std::clamp<Index>(kChunkBytes / row_bytes, 1, rows.height);
    const AnyImage buffer(type_, shape_.width, step);
    for (Index y = 0; y < rows.height; y += step) {
      const Index count = std::min(step, rows.height - y);
      encode(rows.rows(y, count), buffer.view().rows(0, count));
      put(start + y * row_bytes, buffer.view().data, count * row_bytes);
    }
  }

 private:
  Shape shape_;
  PixelType type_;
};

class TableHdu final : public Hdu, public TableSink {
 public:
  TableHdu(const std::string& name, std::vector<Column> columns, const Header& metadata)
      : columns_(std::move(columns)), row_bytes_(record_bytes(columns_)) {
    header_.set("XTENSION", "BINTABLE");
    header_.set("BITPIX", Index{8});
    header_.set("NAXIS", Index{2});
    header_.set("NAXIS1", row_bytes_);
    header_.set("NAXIS2", Index{0});
    header_.set("PCOUNT", Index{0});
    header_.set("GCOUNT", Index{1});
    header_.set("TFIELDS", std::ssize(columns_));
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const Column& column = columns_[i];
      const char code =
          column.text ? 'A'
                      : std::string_view("BBIIJJKKED").at(static_cast<std::size_t>(column.type));
      header_.set(fmt::format("TTYPE{}", i + 1), column.name);
      header_.set(fmt::format("TFORM{}", i + 1), fmt::format("{}{}", column.repeat, code));
      if (!column.unit.empty()) header_.set(fmt::format("TUNIT{}", i + 1), column.unit);
      add_offset_card(header_, fmt::format("TZERO{}", i + 1), column.type);
    }
    describe(name, metadata);
  }

  bool grows() const override { return true; }

  void append(std::span<const ConstAnyView> values) override {
    pack_records(columns_, values, encode, [&](View<const std::byte> records) {
      put(data_bytes_, records.data, records.height * row_bytes_);
      data_bytes_ += records.height * row_bytes_;
    });
    header_.set("NAXIS2", data_bytes_ / row_bytes_);
  }

 private:
  std::vector<Column> columns_;
  Index row_bytes_;
};

// Its header is among its bytes.
class CopiedHdu final : public Hdu {
 public:
  explicit CopiedHdu(Index bytes) { data_bytes_ = bytes; }

  bool grows() const override { return false; }

  void fill(const File& from, Index start) {
    std::vector<std::byte> chunk(kChunkBytes);
    for (Index done = 0; done < data_bytes_; done += kChunkBytes) {
      const Index count = std::min(kChunkBytes, data_bytes_ - done);
      from.read(start + done, chunk.data(), count);
      put(done, chunk.data(), count);
    }
  }

 private:
  std::string render(const std::string& /*checksum*/) override { return {}; }
};

class FitsOutput final : public OutputFile {
 public:
  FitsOutput(const fs::path& path, IfExists if_exists, bool gzipped)
      : draft_(path, if_exists), unpacked_(gzipped ? draft_.make_spool() : nullptr) {}

  Sink& add_image(const std::string& name, const Axes& axes, PixelType type,
                  const Header& header) override {
    Header own = fitted_to(axes, header);
    add_linear_wcs(axes, own);
    if (own.extensions().empty()) forget_lookup_tables(own);
    for (const auto& table : needs_lookup_tables(own) ? own.extensions() : Header::Extensions()) {
      const auto is_same = [&](const auto& other) { return *other == *table; };
      if (std::none_of(tables_.begin(), tables_.end(), is_same)) tables_.push_back(table);
    }
    return add(std::make_unique<ImageHdu>(hdus_.empty(), name, axes, type, own));
  }

  TableSink& add_table(const std::string& name, const std::vector<Column>& columns,
                       const Header& header) override {
    ensure_primary();
    return add(std::make_unique<TableHdu>(name, columns, header));
  }

  void copy(const File& from, Index start, Index bytes) {
    add(std::make_unique<CopiedHdu>(bytes)).fill(from, start);
  }

  void commit() override {
    ensure_primary();
    Index end = 0;
    for (const auto& hdu : hdus_) {
      hdu->finish(end);
      if (dynamic_cast<const CopiedHdu*>(hdu.get())) {
        std::erase_if(tables_, [&](const auto& table) { return holds(end, hdu->end(), *table); });
      }
      end = hdu->end();
    }
    for (const auto& table : tables_) {
      contents().write(end, table->data(), std::ssize(*table));
      end += std::ssize(*table);
    }
    contents().resize(end);
    if (unpacked_) gzip(*unpacked_, draft_.file());
    draft_.commit();
  }

 private:
  // A lookup table may have been copied as an HDU already.
  bool holds(Index start, Index end, const std::string& table) {
    if (end - start != std::ssize(table)) return false;
    std::string written(table.size(), '\0');
    contents().read(start, written.data(), end - start);
    return written == table;
  }

  const File& contents() const { return unpacked_ ? *unpacked_ : draft_.file(); }

  void ensure_primary() {
    if (hdus_.empty()) add_image({}, {}, PixelType::uint8, {});
  }

  template <class Kind>
  Kind& add(std::unique_ptr<Kind> hdu) {
    Kind& added = *hdu;
    added.place(draft_, contents(), next_start_);
    if (next_start_ && !unpacked_) draft_.expect(*next_start_, added.end() - *next_start_);
    if (next_start_) next_start_ = added.grows() ? std::nullopt : std::optional(added.end());
    hdus_.push_back(std::move(hdu));
    return added;
  }

  Draft draft_;
  std::unique_ptr<File> unpacked_;  // Null unless the output is to be gzipped.
  std::vector<std::unique_ptr<Hdu>> hdus_;
  Header::Extensions tables_;
  std::optional<Index> next_start_ = 0;
};

}  // namespace

void copy_hdu(const FitsParts& from, int index, OutputFile& to) {
  const auto end_of = [&](const FitsHdu& hdu) {
    return std::min(hdu.data_start + round_up(hdu.data_bytes, kFitsBlockBytes),
                    from.contents->size());
  };
  const Index start = index == 0 ? 0 : end_of(from.hdus.at(index - 1));
  dynamic_cast<FitsOutput&>(to).copy(*from.contents, start, end_of(from.hdus.at(index)) - start);
}

std::unique_ptr<OutputFile> create_fits(const fs::path& path, IfExists if_exists, bool gzipped) {
  return std::make_unique<FitsOutput>(path, if_exists, gzipped);
}

}  // namespace etendue::io
