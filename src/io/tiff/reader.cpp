// TIFF images and stacks. libtiff finds the pages and decodes what is compressed, with a handle
// for each thread; plain strips are read directly.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/pixels.hpp"
#include "core/text.hpp"
#include "io/description.hpp"
#include "io/formats.hpp"
#include "io/tiff/axes.hpp"
#include "io/tiff/geotiff.hpp"
#include "io/tiff/imagej.hpp"
#include "io/tiff/ome.hpp"
#include "io/tiff/page.hpp"
#include "io/tiff/tags.hpp"

namespace etendue::io {
namespace {

// In place of a series, these say what RGB samples are.
constexpr std::string_view kAsFrames = "frames";
constexpr std::string_view kAsChannels = "channels";
constexpr std::string_view kAsColour = "colour";

// In place of a series: all the pages as they are stored, whatever OME says of them.
constexpr std::string_view kAsPages = "pages";

// Consecutive pages of one size and type.
struct TiffSeries {
  std::vector<TiffPage> pages;
  std::string name;
  bool deliberate = false;  // Etendue wrote it as a part of its own.
  std::optional<OmeImage> ome;
};

bool stack_together(const TiffPage& a, const TiffPage& b) {
  return a.width == b.width && a.height == b.height && a.channels == b.channels && a.type == b.type;
}

std::vector<TiffSeries> list_series(TiffCursor& cursor, const TiffReading& reading) {
  std::vector<TiffSeries> all;
  do {
    if (!all.empty() && cursor.is_thumbnail_or_mask()) continue;
    const bool deliberate = cursor.text(kCardsTag).starts_with(kCardsTitle);
    TiffPage page = cursor.layout(reading);
    if (all.empty() || deliberate || !stack_together(all.back().pages.front(), page)) {
      all.push_back({{}, cursor.text(TIFFTAG_PAGENAME), deliberate, {}});
    }
    all.back().pages.push_back(std::move(page));
  } while (cursor.next());
  return all;
}

// The shape that ImageJ or tifffile says a series has. Empty if neither does.
Axes described_axes(std::string_view description, const TiffPage& page) {
  Axes axes;
  if (description.starts_with(kShapeOpening)) {
    const char* end = description.data() + description.size();
    for (const char* at = description.data() + kShapeOpening.size(); at < end && *at != ']';) {
      const auto [next, error] = std::from_chars(at, end, axes.emplace_back());
      if (error != std::errc{}) return {};
      at = std::find_if(next, end, [](char c) { return c != ',' && c != ' '; });
    }
    // Its samples are an axis of the array, but not of the pages.
    const Index place = std::ssize(axes) - (page.planar ? 3 : 1);
    const bool colour = page.samples > 1 && axes.size() > 2 && axes[place] == page.samples;
    if (colour) axes.erase(axes.begin() + place);
    const bool fits = !axes.empty() && axes.back() == page.width &&
                      (axes.size() > 1 ? axes[axes.size() - 2] : 1) == page.height;
    return fits && (colour || page.samples == 1) ? axes : Axes{};
  }
  const Index images = imagej_count(description, "images");
  if (images <= 1) return {};
  double product = 1;
  for (const std::string_view key : {"frames", "slices", "channels"}) {
    if (const Index length = imagej_count(description, key); length > 1) {
      axes.push_back(length);
      product *= static_cast<double>(length);
    }
  }
  if (product != static_cast<double>(images)) axes = {images};
  axes.insert(axes.end(), {page.height, page.width});
  return axes;
}

class TiffImage final : public RasterFile {
 public:
  TiffImage(Input input, const std::string& part) : RasterFile(std::move(input)) {
    TiffCursor cursor(*file_);
    big_endian_ = cursor.big_endian();
    const std::string description = cursor.text(TIFFTAG_IMAGEDESCRIPTION);
    const bool by_name =
        part == kAsFrames || part == kAsChannels || part == kAsColour || part == kAsPages;
    const TiffReading reading = choose_reading(cursor, description, part);
    std::vector<TiffSeries> all = list_series(cursor, reading);
    if (part != kAsPages) all = follow_ome(std::move(all), description);
    TiffSeries series = choose(std::move(all), by_name ? "" : part);
    if (series.ome && series.ome->spare_pages > 0) {
      warn(fmt::format(
          "the acquisition stopped early, so its last {} left out: --hdu {} gives them all",
          series.ome->spare_pages == 1 ? "page is"
                                       : fmt::format("{} pages are", series.ome->spare_pages),
          kAsPages));
    }
    if (by_name) part_ = part;
    pages_ = std::move(series.pages);
    cursor.move_to(pages_.front());
    header_ = cursor.metadata();
    lay_out(cursor, series.ome ? series.ome->stack : Axes());
    store_tiff_axes(header_, axes(), series.ome ? &*series.ome : nullptr,
                    part == kAsChannels && !series.ome && pages_.front().channels > 1);
    if (!cursor.text(kCardsTag).starts_with(kCardsTitle)) {
      calibrate(description);
      if (!calibration_) take_geo_values(cursor.text(kGdalMetadataTag));
    }
    const TiffPage& first = pages_.front();
    from_colour_ = first.colour != TiffPage::Colour::grey;
    if (is_float(first.type) && first.format == SAMPLEFORMAT_UINT) {
      set_white(first.colour == TiffPage::Colour::palette ? 65535 : std::exp2(first.bits) - 1);
    }
    for (const TiffPage& page : pages_) {
      if (!page.plain_strips.empty()) continue;
      cache_.require_room(band_for(page, cache_).work_bytes, page.tiled ? "a tile" : "a strip");
    }
  }

  std::string part() const override { return part_; }

 private:
  // From the first page, which tells what program wrote the file.
  TiffReading choose_reading(TiffCursor& cursor, const std::string& description,
                             const std::string& part) const {
    const bool microscopy = is_imagej(description) || is_ome(description);
    const bool array = description.starts_with(kShapeOpening);
    TiffReading reading{
        microscopy, microscopy || array || cursor.text(TIFFTAG_SOFTWARE).starts_with("tifffile"),
        part == kAsFrames || part == kAsChannels};
    if (!array || reading.rgb_is_frames || part == kAsColour) return reading;
    const TiffPage page = cursor.layout(reading);
    if (page.colour != TiffPage::Colour::rgb) return reading;
    const bool deep = page.bits > 8;
    reading.rgb_is_frames = page.planar ? options_.as_stack || (options_.planes_are_frames && deep)
                                        : options_.as_stack && deep;
    if (reading.rgb_is_frames && !page.planar) {
      warn(fmt::format("its last axis is taken as {} frames: if it is colour, give --hdu {}",
                       page.samples, kAsColour));
    } else if (!reading.rgb_is_frames && page.planar) {
      warn(fmt::format("its {} planes are taken as colour: if they are frames, give --hdu {}",
                       page.samples, kAsFrames));
    }
    return reading;
  }

  void calibrate(const std::string& description) {
    const TiffPage& page = pages_.front();
    if (const auto unit = imagej_text(description, "vunit");
        page.type == PixelType::float32 && metres_in(physical_unit(unit))) {
      header_.set("BUNIT", physical_unit(unit));
    }
    if (page.colour != TiffPage::Colour::grey || size_of(page.type) > 2) return;
    calibration_ = imagej_calibration(description, page.type, file_->name());
    if (!calibration_) return;
    set_layout(axes(), calibration_->type);
    header_.set("DESCRIP", imagej_without(description, kImagejValueKeys));
    if (!calibration_->unit.empty()) header_.set("BUNIT", calibration_->unit);
  }

  void take_geo_values(std::string_view metadata) {
    const TiffPage& page = pages_.front();
    if (page.colour != TiffPage::Colour::grey || page.channels > 1) return;
    geo_ = geotiff_values(header_, metadata);
    if (!geo_.unit.empty()) header_.set("BUNIT", geo_.unit);
    if (geo_.is_scaled())
      set_layout(axes(), fits_float(page.type) ? PixelType::float32 : PixelType::float64);
  }

  // A series for each of the description's images that this file has planes of.
  std::vector<TiffSeries> follow_ome(std::vector<TiffSeries> found,
                                     const std::string& description) const {
    std::vector<TiffPage> pages;
    for (const TiffSeries& each : found)
      pages.insert(pages.end(), each.pages.begin(), each.pages.end());
    const std::vector<OmeImage> images =
        ome_images(description, {file_->name().filename().string(), std::ssize(pages),
                                 pages.front().samples, options_.as_volumes});
    if (images.empty()) return found;
    if (found.front().deliberate) {
      // The others have descriptions of their own.
      if (images.front().pages.size() == found.front().pages.size())
        found.front().ome = images.front();
      return found;
    }
    std::vector<TiffSeries> all;
    std::vector<bool> used(pages.size());
    for (const OmeImage& image : images) {
      TiffSeries& series = all.emplace_back(
          TiffSeries{{}, images.size() == 1 ? found.front().name : "", false, image});
      for (const Index page : image.pages) {
        if (page >= std::ssize(pages) || used[page] ||
            !stack_together(pages[image.pages[0]], pages[page]))
          break;
        used[page] = true;
        series.pages.push_back(pages[page]);
      }
      if (!image.pages.empty() && series.pages.size() == image.pages.size()) continue;
      if (found.size() == 1 && pages.size() > 1) {
        warn("its OME description does not fit its pages, which are taken as a plain stack");
      }
      return found;
    }
    return all;
  }

  TiffSeries choose(std::vector<TiffSeries> all, const std::string& part) {
    if (all.size() > 1) part_ = part.empty() ? "0" : part;
    if (part.empty() && (all.size() == 1 || all[1].deliberate)) return std::move(all.front());
    std::string known;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const TiffPage& page = all[i].pages.front();
      const std::string& name = all[i].name;
      if (part == std::to_string(i) || (!name.empty() && upper_case(part) == upper_case(name))) {
        return std::move(all[i]);
      }
      if (i >= 8) continue;
      known += fmt::format(" {} ({}{}{} {})", i, name, name.empty() ? "" : ", ",
                           describe({page.width, page.height, std::ssize(all[i].pages)}),
                           name_of(page.type));
    }
    if (!part.empty()) fail(fmt::format("it has no series '{}', only{}", part, known));
    fail(fmt::format("it has several series of pages: with --hdu, choose one of{}", known));
  }

  void lay_out(const TiffCursor& cursor, const Axes& ome_stack) {
    const TiffPage& page = pages_.front();
    const Index count = std::ssize(pages_);
    Axes axes = {page.height, page.width};
    if (page.channels > 1) axes.insert(axes.begin(), page.channels);
    axes.insert(axes.begin(), ome_stack.begin(), ome_stack.end());
    if (count > 1 && ome_stack.empty()) axes.insert(axes.begin(), count);
    set_layout(axes, page.type);

    const Index planes = cursor.length_of(kMetaMorphPlanesTag);
    Axes described = planes > 1 ? Axes{planes, page.height, page.width}
                                : described_axes(cursor.text(TIFFTAG_IMAGEDESCRIPTION), page);
    double frames = described.empty() ? 0 : 1;
    for (std::size_t i = 0; i + 2 < described.size(); ++i) {
      frames *= static_cast<double>(described[i]);
    }
    if (page.channels > 1 && described.size() > 1)
      described.insert(described.end() - 2, page.channels);
    if (frames == static_cast<double>(count)) return set_layout(described, page.type);
    if (count > 1 || frames <= 1) return;

    // MetaMorph, and past 4 GB ImageJ, write one page with the other frames after its pixels. A
    // frame cut from a smaller stack may have kept that stack's description.
    if (page.plain_strips.size() != 1) {
      const double bytes =
          frames * static_cast<double>(page.width * page.height) * page.samples * page.bits / 8;
      if (planes <= 1 && static_cast<double>(file_->size()) < bytes) return;
      fail("it is a stack of colour or compressed frames in one page: save it as plain grey");
    }
    const Index start = page.plain_strips.front();
    const Index frame_bytes = pixel_count() * size_of(page.type);
    const bool nothing_follows =
        static_cast<Index>(page.directory) > start || file_->size() == start + frame_bytes;
    if (planes <= 1 && nothing_follows && frames * static_cast<double>(frame_bytes) < 4e9) return;
    set_layout(described, page.type);
    require_bytes(*file_, start, pixel_count() * size_of(page.type));
    hidden_frame_bytes_ = frame_bytes;
  }

  void decode(Index first, AnyView pixels) const override {
    if (!calibration_ && !geo_.is_scaled()) return read_stored(first, pixels);
    const AnyImage stored(pages_.front().type, pixels.width, pixels.height);
    read_stored(first, stored.view());
    if (calibration_) return calibration_->apply(stored.view(), pixels);
    Image<double> row(pixels.width, 1);
    for (Index y = 0; y < pixels.height; ++y) {
      convert(stored.view().rows(y, 1), row.view());
      for (double& value : std::span(row.data(), row.size()))
        value = value * geo_.scale + geo_.offset;
      convert(row.view(), pixels.rows(y, 1));
    }
  }

  void read_stored(Index first, AnyView pixels) const {
    for_each_plane(first, pixels, [&](Index plane, Index top, AnyView rows) {
      const TiffPage& page = pages_[hidden_frame_bytes_ > 0 ? 0 : plane / pages_.front().channels];
      for_each_band(top, rows, page.block_height, [&](Index band, Index row, AnyView part) {
        if (page.plain_strips.empty())
          return read_band(page, plane, band * page.block_height, row, part);
        const Index start = page.plain_strips[band] + plane * hidden_frame_bytes_;
        read_plain(*file_, start + row * part.pitch, part, big_endian_);
      });
    });
  }

  // From `row` on, of the strip or the tiles that start at `top`.
  void read_band(const TiffPage& page, Index plane, Index top, Index row, AnyView rows) const {
    const TiffBand band = band_for(page, cache_);
    for (Index left = 0; left < page.width; left += band.width) {
      cache_.read((plane * page.height + top) * page.width + left, row,
                  columns_of(rows, left, std::min(band.width, page.width - left)), band.work_bytes,
                  [&] { return decode_band(page, plane % page.channels, top, left); });
    }
  }

  OwnedBand decode_band(const TiffPage& page, Index channel, Index top, Index left) const {
    std::unique_lock lock(mutex_);
    std::unique_ptr<TiffCursor>& cursor = cursors_[std::this_thread::get_id()];
    lock.unlock();
    if (!cursor) cursor = std::make_unique<TiffCursor>(*file_);
    OwnedBand band = cursor->decode(page, channel, top, left, cache_);
    if (page.largest_block > cache_.preferred_bytes() / 4) cursor.reset();  // It keeps the block.
    return band;
  }

  std::string part_;
  std::optional<ImagejCalibration> calibration_;
  GeoValues geo_;
  std::vector<TiffPage> pages_;
  bool big_endian_ = false;
  Index hidden_frame_bytes_ = 0;  // Not 0 if the frames after the first have no pages.
  BandCache cache_{file_->name(), options_};
  mutable std::mutex mutex_;
  mutable std::map<std::thread::id, std::unique_ptr<TiffCursor>> cursors_;
};

}  // namespace

std::unique_ptr<ImageFile> open_tiff(Input input, const std::string& series) {
  return std::make_unique<TiffImage>(std::move(input), series);
}

}  // namespace etendue::io
