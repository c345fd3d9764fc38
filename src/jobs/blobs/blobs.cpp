#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

#include "blobs/columns.hpp"
#include "blobs/options.hpp"
#include "core/text.hpp"
#include "filters/saturation.hpp"
#include "io/provenance.hpp"
#include "jobs/blobs/labels.hpp"
#include "jobs/blobs/preview.hpp"
#include "jobs/colour_channels.hpp"
#include "jobs/command.hpp"

namespace etendue::jobs {
namespace {

// The columns of some rows of a table. With no rows, they give its layout.
class BlobColumns {
 public:
  void add(const NamedColumns& more) { all_.insert(all_.end(), more.begin(), more.end()); }

  void add(const char* name, std::vector<Index> values) {
    const std::vector<Index>& held = held_.emplace_back(std::move(values));
    all_.emplace_back(name, View<const Index>{held.data(), 1, std::ssize(held)});
  }

  std::vector<Column> layout(const std::string& value_unit) const {
    std::vector<Column> columns;
    for (const auto& [text, values] : all_) {
      const std::string name = text;
      const bool length =
          name[0] == 'x' || name[0] == 'y' || name.starts_with("z_") || name.starts_with("sigma");
      const bool value = name.starts_with("flux") || name.starts_with("background");
      columns.push_back({name, values.type, 1, length ? "pixel" : value ? value_unit : ""});
    }
    return columns;
  }

  void append_to(TableSink& table) const {
    std::vector<ConstAnyView> views;
    for (const auto& [name, values] : all_) views.push_back(values);
    if (views.front().height > 0) table.append(views);
  }

 private:
  NamedColumns all_;
  std::deque<std::vector<Index>> held_;
};

class BlobsCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("IN", input_, "A picture, a z-stack, or a stack to take frame by frame");
    arguments.parameters(parameters());
    arguments.option("--labels", "FILE", labels_, "Numbered cells, in which to count the blobs");
    arguments.further_outputs("--counts", counts_, "A table of each cell's count");
    arguments.writes_output("The table: .csv, .fits or .h5 (default: IN's name with _blobs.csv)");
    arguments.draws_preview("A circle about each blob, over the image or its projections");
    arguments.reads_images();
    arguments.uses_device();
  }

  Outcome run(Session& session) override {
    validate(options_);
    if (!counts_.empty() && labels_.empty()) throw ArgumentError("--counts needs --labels");
    session.take_inputs_as_volumes();
    const std::string part = part_with_channels(session, input_);
    image_ = &session.open(input_, part);
    const Volumes volumes(*image_, options_.volume, planes_);
    take_description(volumes, session);
    const std::vector<double> scales = blob_scales(options_);
    const std::vector<std::vector<Index>> searches = plan_searches(volumes);
    if (!labels_.empty()) {
      cells_.emplace(*session.open_companion(labels_, {}, {}), *image_, volumes);
    }
    std::vector<std::unique_ptr<OutputFile>> files;
    files.push_back(session.create_output(kExtension));
    table_ = &add_table(*files[0], "BLOBS", blob_rows({}, {}, {}));
    for (const std::string& name : counts_) {
      count_tables_.push_back(
          &add_table(*files.emplace_back(session.create(name)), "COUNTS", cell_rows({}, 0)));
    }

    BlobSummary summary;
    for (Index i = 0; i < std::ssize(searches); ++i) {
      const std::vector<Index>& frames = searches[i];
      const auto take_own = [&](const BlobFrame& found) {
        take(found, options_.volume ? frames : std::vector{frames[found.frame]}, session);
      };
      const BlobSummary own = blobs(PickedFrames(*image_, frames), take_own, options_,
                                    part_of(session.execution(), i, std::ssize(searches)));
      summary = {summary.count + own.count, summary.candidates + own.candidates, own.device};
    }
    for (const auto& file : files) file->commit();
    session.draw(std::bind_front(draw_blobs, session.lasting_name(input_), part, std::move(panels_),
                                 1 / volumes.planes_in_pixel.value_or(1)));
    return report(summary, scales, session);
  }

 private:
  static constexpr std::string_view kExtension = ".csv";
  static constexpr std::size_t kMostPanels = 4;

  Parameters parameters() {
    Parameters table = parameters_of(options_);
    table.push_back(planes_parameter(planes_));
    table.push_back({channel_, {"channel", 0, "CHANNEL", "Search only this channel, from 0", 0}});
    return table;
  }

  void take_description(const Volumes& volumes, Session& session) {
    const Description description = image_->description();
    // A threshold must mean the same for a picture in colour as for its grey copy.
    if (!options_.full_scale) options_.full_scale = description.white;
    if (!options_.saturation && options_.fit) options_.saturation = description.saturation;
    if (options_.fit && !options_.saturation && !is_float(image_->type())) {
      const filters::Summit top = filters::find_summit(Job(session.execution()), *image_);
      if (top.clipped || filters::is_full_scale(top.value)) options_.saturation = top.value;
    }
    options_.volume = volumes.exist();
    if (volumes.exist()) session.note("searching " + volumes.describe());
    // With a threshold, an image's blobs are scikit-image's, which knows no pixel size.
    if (options_.aspect.empty() && (volumes.exist() || has_automatic_threshold(options_))) {
      options_.aspect = volumes.aspect();
    }
    for (const FrameAxis& axis : description.frame_axes()) {
      const bool across = volumes.exist() && axis.name == volumes.along.name;
      if (axis.name == "c" && !across) channels_ = axis;
      if (!across && (axis.name == "t" || axis.name == "z" || axis.name == "c")) {
        axes_.push_back(axis);
      }
    }
    if (channel_ >= channels_.length) {
      throw ArgumentError(
          fmt::format("there is no channel {}: they count from 0, and the image has {}", *channel_,
                      count_of(channels_.length, "channel")));
    }
  }

  // The frames of each call of the library: a volume, or all those to take one by one.
  std::vector<std::vector<Index>> plan_searches(const Volumes& volumes) {
    std::vector<std::vector<Index>> searches;
    std::vector<Index> firsts;
    for (Index i = 0; i < volumes.count; ++i) {
      std::vector<Index> frames = volumes.frames_of(i);
      const Index channel = channels_.place_of(frames.front());
      if (channel_ && channel != *channel_) continue;
      if (channel == channel_.value_or(0)) firsts.push_back(frames.front());
      if (volumes.exist() || searches.empty()) {
        searches.push_back(std::move(frames));
      } else {
        searches.back().push_back(frames.front());
      }
    }
    // The preview has the middle frame or volume of each channel.
    for (Index c = 0; c < (channel_ ? 1 : channels_.length) && shown_.size() < kMostPanels; ++c) {
      shown_.insert(firsts.at(firsts.size() / 2) + c * channels_.stride);
    }
    return searches;
  }

  void add_places(BlobColumns& columns, const std::vector<Index>& frames) const {
    if (image_->shape().frames > 1) columns.add("frame", frames);
    for (const FrameAxis& axis : axes_) {
      std::vector<Index> places(frames.size());
      std::ranges::transform(frames, places.begin(), [&](Index at) { return axis.place_of(at); });
      columns.add(axis.name.c_str(), std::move(places));
    }
  }

  BlobColumns blob_rows(const BlobFrame& found, const std::vector<Index>& frames,
                        std::vector<Index> labels) const {
    const auto own = [&](auto member) { return column_of(found.blobs, member); };
    const auto fit = [&](auto member) { return column_of(found.fits, member); };
    BlobColumns columns;
    columns.add(blob_columns(found.blobs));
    std::vector<Index> planes;
    for (const Blob& blob : found.blobs) planes.push_back(frames[blob.z]);
    add_places(columns, planes);
    if (options_.volume) {
      columns.add({{"z", own(&Blob::z)},
                   {"z_refined", own(&Blob::z_refined)},
                   {"sigma_z", own(&Blob::sigma_z)}});
    }
    if (std::max(options_.aspect.size(), options_.max_aspect.size()) > (options_.volume ? 1 : 0)) {
      columns.add({{"sigma_y", own(&Blob::sigma_y)}});
    }
    columns.add({{"snr", own(&Blob::snr)}});
    if (options_.fit) {
      columns.add({{"flux", fit(&BlobFit::flux)},
                   {"flux_err", fit(&BlobFit::flux_err)},
                   {"background", fit(&BlobFit::background)},
                   {"background_err", fit(&BlobFit::background_err)},
                   {"x_err", fit(&BlobFit::x_err)},
                   {"y_err", fit(&BlobFit::y_err)},
                   {"sigma_err", fit(&BlobFit::sigma_err)}});
      if (options_.volume) {
        columns.add({{"z_err", fit(&BlobFit::z_err)},
                     {"sigma_z_refined", fit(&BlobFit::sigma_z_refined)},
                     {"sigma_z_err", fit(&BlobFit::sigma_z_err)}});
      }
      columns.add({{"flags", fit(&BlobFit::flags)}});
    }
    if (cells_) columns.add("label", std::move(labels));
    return columns;
  }

  BlobColumns cell_rows(std::span<const CellCount> cells, Index frame) const {
    BlobColumns columns;
    columns.add({{"label", column_of(cells, &CellCount::label)},
                 {"count", column_of(cells, &CellCount::count)},
                 {"pixels", column_of(cells, &CellCount::pixels)}});
    add_places(columns, std::vector(cells.size(), frame));
    return columns;
  }

  TableSink& add_table(OutputFile& file, const std::string& name, const BlobColumns& columns) {
    // An image's WCS and units would be wrong in a table.
    Header header;
    for (const char* keyword : {"OBJECT", "DATE-OBS", "TELESCOP", "INSTRUME", "FILTER"}) {
      if (const auto text = image_->header().text(keyword)) header.set(keyword, *text);
    }
    io::record(header, "blobs", parameters());
    header.add_comment("Coordinates are zero-based: x is the column and y the row.");
    return file.add_table(name, columns.layout(image_->description().unit), header);
  }

  // `frames` are the one that was searched, or the planes of the volume.
  void take(const BlobFrame& found, const std::vector<Index>& frames, Session& session) {
    CellLabels::Found labelled;
    if (cells_) labelled = cells_->look_up(found.blobs, frames);
    for (const CellCount& cell : labelled.cells) totals_[cell.label] += cell.count;
    for (TableSink* table : count_tables_)
      cell_rows(labelled.cells, frames.front()).append_to(*table);
    blob_rows(found, frames, std::move(labelled.labels)).append_to(*table_);
    failed_fits_ += std::ranges::count_if(
        found.fits, [](const BlobFit& fit) { return (fit.flags & BlobFit::kFailed) != 0; });
    if (session.held()) outcome_.details["frame_thresholds"].push_back(found.thresholds);
    if (!shown_.contains(frames.front())) return;
    if (panels_.empty()) thresholds_.assign(found.thresholds.begin(), found.thresholds.end());
    panels_.push_back({frames,
                       {found.blobs.begin(), found.blobs.end()},
                       fmt::format("channel {}: {}", channels_.place_of(frames.front()),
                                   count_of(std::ssize(found.blobs), "blob"))});
  }

  Outcome report(const BlobSummary& summary, const std::vector<double>& scales, Session& session) {
    if (failed_fits_ > 0) {
      session.note(fmt::format("{} of {} did not settle, and got NaN and the flag 1", failed_fits_,
                               count_of(summary.count, "fit")));
    }
    const std::string output = session.output_path(kExtension);
    Index inside = 0;
    Json counts = Json::object();
    for (const auto& [label, count] : totals_) {
      // The keys differ, and `operator[]` would search them all for each.
      counts.get_ref<Json::object_t&>().emplace_back(std::to_string(label), count);
      inside += count;
    }
    session.note_at_end(fmt::format(
        "wrote {}: {}{} ({}, {:.2f} s)", output, count_of(summary.count, "blob"),
        cells_ ? fmt::format(", {} in {}", inside, count_of(std::ssize(totals_), "cell")) : "",
        summary.device.to_string(), session.seconds()));
    outcome_.summary = {{"output", output},
                        {"count", summary.count},
                        {"candidates", summary.candidates},
                        {"volume", options_.volume},
                        {"scales", scales},
                        {"thresholds", thresholds_},
                        {"device", summary.device.to_string()},
                        {"seconds", session.seconds()}};
    if (cells_) outcome_.summary["counts"] = std::move(counts);
    return std::move(outcome_);
  }

  std::string input_;
  std::string labels_;
  std::vector<std::string> counts_;
  BlobOptions options_;
  bool planes_ = false;
  std::optional<int> channel_;

  const ImageFile* image_ = nullptr;
  std::vector<FrameAxis> axes_;  // Those that get a column, but for a volume's own.
  FrameAxis channels_;
  std::optional<CellLabels> cells_;
  TableSink* table_ = nullptr;
  std::vector<TableSink*> count_tables_;
  std::set<Index> shown_;  // The first frames of the preview's panels.

  std::vector<BlobPanel> panels_;
  std::vector<double> thresholds_;
  std::map<Index, Index> totals_;
  Index failed_fits_ = 0;
  Outcome outcome_;
};

const Registration<BlobsCommand> kBlobs(
    "blobs", "Find and measure bright or dark spots, in images and volumes",
    "etendue blobs sky.png --min-sigma 1 --max-sigma 10 -o spots.csv --preview spots.png");

}  // namespace
}  // namespace etendue::jobs
