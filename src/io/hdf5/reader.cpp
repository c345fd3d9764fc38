// HDF5, NeXus and netCDF-4 images: stored values, less those that the file says are not there.
#include <fmt/format.h>

#include <algorithm>

#include "io/description.hpp"
#include "io/formats.hpp"
#include "io/hdf5/nexus.hpp"
#include "io/hdf5/packing.hpp"
#include "io/hdf5/stack.hpp"

namespace etendue::io {
namespace {

constexpr int kDarkKey = 2;

// NXdetector's: the higher bits mark pixels that are special, but good.
constexpr std::int64_t kBadPixelBits = 0xffff;

struct PixelRun {
  Index first = 0;
  Index end = 0;
};

// Its pixels are final, whatever attributes it took over from its input.
bool is_etendue_result(hid_t dataset) {
  H5D_fill_time_t filling{};
  const Hdf5Id properties(H5Dget_create_plist(dataset));
  H5Pget_fill_time(properties, &filling);
  return filling == H5D_FILL_TIME_NEVER && H5Pget_layout(properties) == H5D_CONTIGUOUS &&
         H5Aexists_by_name(dataset, "/", "signal", H5P_DEFAULT) > 0;
}

// `rows` holds floats.
void set_missing(AnyView rows, Index y, Index x, Index count) {
  if (rows.type == PixelType::float32) {
    std::fill_n(rows.as<float>().row(y) + x, count, std::nanf(""));
  } else {
    std::fill_n(rows.as<double>().row(y) + x, count, std::nan(""));
  }
}

class Hdf5Image final : public RasterFile {
 public:
  Hdf5Image(Input input, const std::string& part) : RasterFile(std::move(input)) {
    bool is_result = false;
    std::vector<std::string> warnings;
    std::unique_ptr<Hdf5Stack> mask;
    {
      const Hdf5Lock lock;
      const Hdf5File file(file_->name());
      if (!file.valid()) throw hdf5_error(file_->name());
      choice_ = choose_hdf5_image(file, part, file_->name());
      const std::string& path = choice_.datasets.front();
      stored_ = std::make_unique<Hdf5Stack>(file, choice_.datasets, file_->name(), options_);
      set_layout(stored_->axes(), stored_->type());
      if (stored_->unwritten_pixels() >= pixel_count())
        fail(fmt::format("{} was never written", path));
      linked_ = stored_->files();
      if (file.has_link(path + "_white")) flats_ = path + "_white";
      if (file.has_link(path + "_dark")) darks_ = path + "_dark";

      const Hdf5Id dataset = file.dataset(path);
      header_ = hdf5_metadata(dataset);
      is_result = is_etendue_result(dataset);
      if (!is_result) {
        packing_ = Hdf5Packing(dataset, stored_->type(), stored_->fill_value());
        forget_packing(header_);
      }
      const std::string detector = nexus_detector(file, path);
      const std::string beside = hdf5_parent(path) + "image_key";
      read_keys(file, detector.empty() || file.has_link(beside) ? beside : detector + "image_key");
      NexusFindings found{description(), header_, linked_};
      if (!keys_.empty()) found.image.frame_keys = keys_;
      read_nexus_description(file, path, detector, found);
      store(found.image, header_);
      warnings = std::move(found.warnings);
      if (options_.as_stack) std::ranges::move(found.stack_warnings, std::back_inserter(warnings));
      if (!detector.empty()) mask = open_mask(file, detector);
    }
    // Pixels are read without the lock, as a reader may wait for one that needs it.
    if (mask) read_mask(*mask);
    if (!is_result) find_blank_end();
    for (const std::string& warning : warnings) warn(warning);
    report();
    unpacked_ =
        stored_->unwritten_pixels() > 0 || !masked_.empty() || blank_from_ || packing_.matters();
    if (unpacked_) set_layout(axes(), float_for(stored_->type()));
  }

  std::string part() const override { return choice_.part; }
  const std::vector<std::string>& linked() const { return linked_; }
  const std::string& beside(bool flats) const { return flats ? flats_ : darks_; }

 private:
  Index plane_height() const { return axes().size() > 1 ? axes()[axes().size() - 2] : 1; }
  Index plane_pixels() const { return plane_height() * axes().back(); }

  void read_keys(const Hdf5File& file, const std::string& path) {
    if (axes().size() < 3 || !file.has_link(path)) return;
    const Hdf5Id keys = file.dataset(path);
    if (!keys.valid()) fail(fmt::format("{} is damaged, or links to a missing file", path));
    const Index frames = axes().size() == 3 ? axes().front() : shape().frames;
    if (hdf5_axes(keys) != Axes{frames}) {
      if (axes().size() > 3) return;
      fail(fmt::format("{} does not have one entry for each of the {} frames", path, frames));
    }
    keys_.resize(frames);
    if (H5Dread(keys, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, keys_.data()) < 0) {
      throw hdf5_error(file_->name());
    }
    if (std::ssize(keys_) != listed_frames(axes())) keys_.clear();
    for (std::string& each : file.files_to(path)) linked_.push_back(std::move(each));
  }

  // For one frame, or for each. Null if there is none of such a size.
  std::unique_ptr<Hdf5Stack> open_mask(const Hdf5File& file, const std::string& detector) {
    for (const char* name : {"pixel_mask", "detectorSpecific/pixel_mask"}) {
      const Axes own = hdf5_axes(file.dataset(detector + name));
      if (own.size() < 2 || own.size() > axes().size() ||
          !std::equal(own.rbegin(), own.rend(), axes().rbegin())) {
        continue;
      }
      auto mask =
          std::make_unique<Hdf5Stack>(file, std::vector{detector + name}, file_->name(), options_);
      linked_.insert(linked_.end(), mask->files().begin(), mask->files().end());
      return mask;
    }
    return nullptr;
  }

  void read_mask(const Hdf5Stack& mask) {
    const Index width = axes().back();
    const AnyImage stored(mask.type(), width, 1);
    Image<std::int64_t> bits(width, 1);
    mask_pixels_ = volume_of(mask.axes());
    for (Index row = 0; row < mask_pixels_ / width; ++row) {
      mask.read(row / plane_height(), row % plane_height(), stored.view());
      convert(stored.view(), bits.view());
      for (Index x = 0; x < width; ++x) {
        if ((bits.data()[x] & kBadPixelBits) == 0) continue;
        const Index place = row * width + x;
        if (masked_.empty() || masked_.back().end != place) masked_.push_back({place, place});
        ++masked_.back().end;
      }
    }
  }

  Image<double> stored_row(Index plane, Index row) const {
    const AnyImage stored(stored_->type(), axes().back(), 1);
    Image<double> values(axes().back(), 1);
    stored_->read(plane, row, stored.view());
    convert(stored.view(), values.view());
    return values;
  }

  // The share of a row's pixels that differ from the fill value.
  double written_share(Index plane, Index row) const {
    const Index width = axes().back();
    Index unwritten = 0;
    stored_->for_each_unwritten(plane, row, 1,
                                [&](Index, Index, Index count) { unwritten += count; });
    if (unwritten == width) return 0;
    const Image<double> values = stored_row(plane, row);
    const auto blank = std::count(values.data(), values.data() + width, stored_->fill_value());
    return 1 - static_cast<double>(blank) / static_cast<double>(width);
  }

  bool is_blank(Index plane) const {
    for (Index row = 0; row < plane_height(); ++row) {
      if (written_share(plane, row) > 0) return false;
    }
    return true;
  }

  // As counts are, and a mask's or a label's values are not.
  bool is_noisy(Index plane) const {
    const Image<double> row = stored_row(plane, plane_height() / 2);
    Index changes = 0;
    for (Index x = 1; x < row.width(); ++x) changes += row.data()[x] != row.data()[x - 1] ? 1 : 0;
    return 2 * changes > row.width();
  }

  // A scan that stops early leaves frames of the fill value, and HDF5 keeps no record of that
  // within a chunk or in a contiguous dataset. They are told from frames without counts by
  // following a frame that is full of them. Zeros at the end of a mask or a model are meant.
  void find_blank_end() {
    constexpr double kFullShare = 0.5;
    const Index frames = shape().frames;
    // Where chunks are lacking, one row does not speak for its frame.
    const bool patchy = stored_->unwritten_pixels() > 0;
    const bool suspect = options_.as_stack || patchy || stored_->fill_value() != 0;
    if (frames == 1 || frames * plane_pixels() != pixel_count()) return;
    const auto sample = [&](Index plane) { return written_share(plane, plane_height() / 2); };
    try {
      Index blank = frames;
      while (blank > 0 && sample(blank - 1) == 0 && (!patchy || is_blank(blank - 1))) --blank;
      if (blank == 0 || blank == frames || sample(blank - 1) < kFullShare) return;
      if (!is_blank(blank) || (!keys_.empty() && keys_[blank] == kDarkKey)) return;
      if (suspect || (!options_.keep_zeros && is_noisy(blank - 1))) blank_from_ = blank;
    } catch (const FileError&) {
      return;  // A damaged frame is reported when it is read.
    }
  }

  void report() const {
    if (!choice_.warning.empty()) warn(choice_.warning);
    if (blank_from_) {
      warn(fmt::format("only the first {} of its {} frames were written, and the rest are missing",
                       *blank_from_, shape().frames));
    } else if (const Index count = stored_->unwritten_pixels(); count > 0) {
      warn(fmt::format("{:.3g}% of its pixels were never written, and are missing",
                       100 * static_cast<double>(count) / static_cast<double>(pixel_count())));
    }
  }

  void decode(Index first, AnyView pixels) const override {
    for_each_plane(first, pixels, [&](Index plane, Index top, AnyView rows) {
      if (!unpacked_) return stored_->read(plane, top, rows);
      read_values(plane, top, rows);
      stored_->for_each_unwritten(plane, top, rows.height, [&](Index y, Index x, Index count) {
        set_missing(rows, y, x, count);
      });
      if (!masked_.empty())
        apply_mask((plane * plane_height() + top) * rows.width % mask_pixels_, rows);
    });
  }

  void read_values(Index plane, Index top, AnyView rows) const {
    const AnyImage stored(stored_->type(), rows.width, rows.height);
    stored_->read(plane, top, stored.view());
    const bool blank = blank_from_ && plane >= *blank_from_;
    if (!blank && !packing_.matters()) return convert(stored.view(), rows);
    Image<double> doubles(rows.width, rows.height);
    convert(stored.view(), doubles.view());
    const std::span values(doubles.data(), doubles.size());
    if (blank) std::replace(values.begin(), values.end(), stored_->fill_value(), std::nan(""));
    packing_.unpack(values);
    convert(doubles.view(), rows);
  }

  // `rows` has no gaps, and starts at pixel `first` of the mask.
  void apply_mask(Index first, AnyView rows) const {
    const Index end = first + rows.width * rows.height;
    auto run = std::partition_point(masked_.begin(), masked_.end(),
                                    [&](const PixelRun& each) { return each.end <= first; });
    for (; run != masked_.end() && run->first < end; ++run) {
      const Index from = std::max(run->first, first);
      set_missing(rows, 0, from - first, std::min(run->end, end) - from);
    }
  }

  Hdf5Choice choice_;
  std::unique_ptr<Hdf5Stack> stored_;
  std::vector<int> keys_;
  std::vector<std::string> linked_;
  std::string flats_;
  std::string darks_;

  bool unpacked_ = false;  // The pixels are not just the stored values.
  Hdf5Packing packing_;
  std::vector<PixelRun> masked_;
  Index mask_pixels_ = 1;
  std::optional<Index> blank_from_;
};

}  // namespace

std::unique_ptr<ImageFile> open_hdf5(Input input, const std::string& dataset) {
  return std::make_unique<Hdf5Image>(std::move(input), dataset);
}

std::vector<std::string> linked_files(const ImageFile& image) {
  const auto* dataset = dynamic_cast<const Hdf5Image*>(&image);
  return dataset ? dataset->linked() : std::vector<std::string>();
}

std::string data_exchange_part(const ImageFile& image, bool flats) {
  const auto* dataset = dynamic_cast<const Hdf5Image*>(&image);
  return dataset ? dataset->beside(flats) : std::string();
}

}  // namespace etendue::io
