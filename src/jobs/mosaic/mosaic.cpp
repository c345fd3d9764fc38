#include "jobs/mosaic/mosaic.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/math.hpp"
#include "core/pixels.hpp"
#include "core/text.hpp"
#include "filters/robust.hpp"
#include "io/formats.hpp"
#include "io/pictures/sheet.hpp"
#include "io/raster.hpp"
#include "jobs/subtract/catalog.hpp"
#include "jobs/subtract/regions.hpp"

namespace etendue::jobs {
namespace {

// One chip's share of the output: each of its parts gets the chip's version.
class ChipOutput final : public OutputFile {
 public:
  struct Share {
    std::string name;  // Of the difference.
    Index version;
    const ChipPair& chip;
    std::function<void(Sink*&, const Axes&)> watch;  // It is shown the difference.
    bool begun = false;
  };

  ChipOutput(OutputFile& file, Share& share) : file_(file), share_(share) {}

  Sink& add_image(const std::string& name, const Axes& axes, PixelType type,
                  const Header& header) override {
    Sink* sink = &file_.add_image(name_for(name), axes, type, labelled(header, name.empty()));
    if (name.empty()) share_.watch(sink, axes);
    return *sink;
  }

  TableSink& add_table(const std::string& name, const std::vector<Column>& columns,
                       const Header& header) override {
    return file_.add_table(name_for(name), columns, labelled(header, false));
  }

  void commit() override {}

 private:
  std::string name_for(const std::string& name) {
    share_.begun = true;
    return name.empty() ? share_.name : fmt::format("{},{}", name, share_.version);
  }

  Header labelled(Header header, bool is_difference) const {
    header.set("SCICHIP", share_.chip.science, "HDU of the science file");
    header.set("REFCHIP", share_.chip.reference, "HDU of the reference");
    if (!is_difference) header.erase("DETSEC");  // It would pass for a chip of its own.
    return header;
  }

  OutputFile& file_;
  Share& share_;
};

// One table, which the chips fill in turn.
class MosaicCatalog final : public TableSink {
 public:
  MosaicCatalog(std::unique_ptr<OutputFile> file, Index name_length)
      : file_(std::move(file)), name_length_(name_length) {}

  std::unique_ptr<OutputFile> share_of(const std::string& chip) {
    chip_ = chip;
    chip_.resize(name_length_, '\0');
    first_row_ = rows_;
    return std::make_unique<Share>(*this);
  }

  void append(std::span<const ConstAnyView> columns) override {
    const Index count = columns.front().height;
    std::vector<ConstAnyView> values(columns.begin(), columns.end());
    std::vector<Index> partners(count);
    const View<Index> renumbered{partners.data(), 1, count};
    convert(values.at(partner_column_), renumbered);
    for (Index& partner : partners) partner += partner >= 0 ? first_row_ : 0;
    values[partner_column_] = renumbered;
    std::vector<std::uint8_t> names;
    for (Index i = 0; i < count; ++i) names.insert(names.end(), chip_.begin(), chip_.end());
    values.emplace_back(View<const std::uint8_t>{names.data(), name_length_, count});
    table_->append(values);
    rows_ += count;
  }

  void commit() { file_->commit(); }

 private:
  class Share final : public OutputFile {
   public:
    explicit Share(MosaicCatalog& whole) : whole_(whole) {}

    Sink& add_image(const std::string& name, const Axes& axes, PixelType type,
                    const Header& header) override {
      return whole_.file_->add_image(name, axes, type, header);
    }
    TableSink& add_table(const std::string& name, const std::vector<Column>& columns,
                         const Header& header) override {
      if (!whole_.table_) whole_.begin(name, columns, header);
      return whole_;
    }
    void commit() override {}

   private:
    MosaicCatalog& whole_;
  };

  // The figures of the first chip's fit are not those of the others.
  void begin(const std::string& name, std::vector<Column> columns, const Header& of_first) {
    Header header;
    for (const std::string& card : of_first.cards()) {
      for (const char* shared : {"CREATOR", "ETENDUE", "RADESYS", "EQUINOX", "THRESH", "COMMENT"}) {
        if (card.starts_with(shared)) header.append(card);
      }
    }
    partner_column_ = std::ranges::find(columns, "partner", &Column::name) - columns.begin();
    columns.push_back({"chip", PixelType::uint8, name_length_, "", true});
    table_ = &file_->add_table(name, columns, header);
  }

  std::unique_ptr<OutputFile> file_;
  Index name_length_;
  TableSink* table_ = nullptr;
  std::size_t partner_column_ = 0;
  std::string chip_;
  Index first_row_ = 0;
  Index rows_ = 0;
};

std::map<std::string, MosaicCatalog> start_mosaic_catalogs(Session& session,
                                                           const std::vector<std::string>& paths,
                                                           const std::vector<ChipPair>& chips) {
  Index longest = 1;
  for (const ChipPair& chip : chips) longest = std::max(longest, std::ssize(chip.science));
  std::map<std::string, MosaicCatalog> catalogs;
  for (const std::string& path : paths) {
    if (names_regions(path)) {
      throw ArgumentError(
          fmt::format("{} can mark only one chip: choose it with --hdu, or write a table", path));
    }
    catalogs.try_emplace(path, create_catalog(session, path), longest);
  }
  return catalogs;
}

// A chip keeps its name and its version, if it has them.
ChipOutput::Share share_for(const ChipPair& chip, Index place, bool one_stem) {
  const bool named = !parse_number<int>(chip.science);
  const auto version = parse_number<Index>(chip.science.substr(chip.science.rfind(',') + 1));
  return {named ? chip.science : fmt::format("SCI,{}", place + 1),
          one_stem && version ? *version : place + 1,
          chip,
          {}};
}

bool differ_only_by_version(const std::vector<ChipPair>& chips) {
  const std::string& first = chips.front().science;
  const std::string stem = first.substr(0, first.rfind(',') + 1);
  return !stem.empty() && std::ranges::all_of(chips, [&](const ChipPair& chip) {
    return chip.science.starts_with(stem);
  });
}

struct ChipPanel {
  std::string title;
  Session::Miniature difference;
  bool rows_run_upward = false;
};

Index panels_across(Index count) {
  return static_cast<Index>(std::ceil(std::sqrt(count)));
}

// Each difference, with five deviations to black and to white.
io::Picture draw_mosaic(const std::vector<ChipPanel>& panels, Index side, Session& session) {
  const Index columns = panels_across(std::ssize(panels));
  std::vector<io::TitledPicture> pictures;
  for (const ChipPanel& panel : panels) {
    const Image<float> pixels = panel.difference(session);
    const std::vector values(pixels.data(), pixels.data() + pixels.size());
    const double range = 10 * filters::robust_sigma(values, 0);
    io::Picture picture(pixels.width(), pixels.height());
    std::ranges::transform(values, picture.data(), [&](float value) {
      if (std::isnan(value)) return io::kMissingColour;
      return io::mix({}, {1, 1, 1}, range > 0 ? static_cast<float>(0.5 + value / range) : 0.5F);
    });
    const Index zoom = io::zoom_for(columns * picture.width(), picture.height(), columns * side);
    pictures.push_back({panel.title, io::displayed(picture, zoom, panel.rows_run_upward)});
  }
  return io::sheet_of(pictures, columns);
}

void add_counts(const Json& counts, Json& totals) {
  for (const auto& [key, count] : counts.items()) {
    if (count.is_number_integer()) totals[key] = totals.value(key, Index{0}) + count.get<Index>();
  }
}

// Which places of each list lie on a chip that was subtracted.
class PlacesOnChips {
 public:
  void add(const Session::Chip& chip) {
    for (const auto& [list, own] : chip.has_places) {
      std::vector<bool>& all = found_[list];
      all.resize(own.size());
      std::transform(own.begin(), own.end(), all.begin(), all.begin(), std::logical_or{});
    }
  }

  void warn_of_others(Session& session) const {
    for (const auto& [list, found] : found_) {
      const auto first = std::ranges::find(found, false);
      if (first == found.end()) continue;
      session.warn(
          fmt::format("no subtracted chip holds {} of the {} places in {}; the first of them is "
                      "number {}, from 0",
                      std::ranges::count(found, false), found.size(), list, first - found.begin()));
    }
  }

 private:
  std::map<std::string, std::vector<bool>> found_;
};

}  // namespace

Outcome subtract_mosaic(Session& session, const std::string& science, const std::string& reference,
                        const std::vector<ChipPair>& chips,
                        const std::vector<std::string>& catalog_paths,
                        const std::function<Outcome(ChipPair&)>& subtract_pair) {
  const auto file = session.create_output();
  auto catalogs = start_mosaic_catalogs(session, catalog_paths, chips);
  if (!session.stays_in_memory(session.output_path()) &&
      io::has_fits_extension(session.output_path())) {
    file->add_image({}, {}, PixelType::uint8, {});
  }
  const Index side = session.preview_side(2) * 2 / panels_across(std::ssize(chips));
  std::vector<ChipPanel> panels;
  Json done = Json::array();
  Json details = Json::array();
  Json failed = Json::array();
  Json totals = Json::object();
  PlacesOnChips places;
  for (Index i = 0; i < std::ssize(chips); ++i) {
    ChipPair chip = chips[i];
    const ImageFile& image = session.open_part(science, chip.science);
    ChipPanel panel{chip.science, {}, image.description().rows_run_upward};
    ChipOutput::Share share = share_for(chip, i, differ_only_by_version(chips));
    share.watch = [&](Sink*& sink, const Axes& axes) {
      panel.difference = session.miniature(sink, io::shape_of(axes), side);
    };
    const auto create = [&](const std::string& name) -> std::unique_ptr<OutputFile> {
      if (catalogs.contains(name)) return catalogs.at(name).share_of(chip.science);
      return std::make_unique<ChipOutput>(*file, share);
    };
    try {
      if (!chip.problem.empty()) throw DataError(chip.problem);
      Session::Chip scope(session, chip.science, image.shape(), create);
      Outcome outcome = subtract_pair(chip);
      places.add(scope);
      Json summary = {{"chip", chip.science},
                      {"reference_chip", chip.reference},
                      {"part", share.name},
                      {"version", share.version}};
      for (const char* shared : {"output", "seconds"}) outcome.summary.erase(shared);
      summary.update(outcome.summary);
      if (summary.contains("catalog")) {
        add_counts(summary["catalog"], totals);
        panel.title += fmt::format(": {} unflagged", summary["catalog"]["unflagged"].dump());
      }
      done.push_back(std::move(summary));
      details.push_back(std::move(outcome.details));
      panels.push_back(std::move(panel));
    } catch (const DataError& error) {
      if (share.begun) throw;
      failed.push_back({{"chip", chip.science}, {"cause", error.what()}});
    }
    session.close(science, chip.science);
    session.close(reference, chips[i].reference);
    for (const std::string& name : chips[i].further) session.close(reference, name);
  }
  if (done.empty()) {
    throw DataError(fmt::format("no chip could be subtracted; {}: {}", chips.front().science,
                                failed.front()["cause"].get<std::string>()));
  }
  for (const Json& chip : failed) {
    session.warn(fmt::format("chip {} is left out: {}", chip["chip"].get<std::string>(),
                             chip["cause"].get<std::string>()));
  }
  places.warn_of_others(session);
  for (auto& [path, catalog] : catalogs) catalog.commit();
  file->commit();
  session.draw(std::bind_front(draw_mosaic, std::move(panels), side));

  session.note_at_end(fmt::format("wrote {}: {} of {} chips ({:.2f} s)", session.output_path(),
                                  done.size(), chips.size(), session.seconds()));
  Json summary = {{"output", session.output_path()},
                  {"chips", done},
                  {"failed", failed},
                  {"device", done.front()["device"]},
                  {"seconds", session.seconds()}};
  for (const std::string& path : catalog_paths) {
    summary["catalog"] = totals;
    session.note_at_end(fmt::format("wrote {}: {} rows, {} unflagged", path, totals["rows"].dump(),
                                    totals["unflagged"].dump()));
  }
  return {.summary = summary, .details = {{"chip_details", details}}};
}

}  // namespace etendue::jobs
