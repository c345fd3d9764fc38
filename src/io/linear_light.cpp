#include "io/linear_light.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <mutex>
#include <numbers>

#include "core/adapters/derived_source.hpp"
#include "core/text.hpp"
#include "filters/saturation.hpp"
#include "io/card.hpp"
#include "io/observation/exposure_cards.hpp"
#include "io/raster.hpp"
#include "sky/channels.hpp"

namespace etendue::io {
namespace {

// An image whose pixels are made from another's as they are read.
class RestatedImage final : public ImageFile {
 public:
  RestatedImage(std::unique_ptr<ImageFile> stored, Axes axes, Header header,
                DerivedSource<float>::Fill fill)
      : stored_(std::move(stored)),
        axes_(std::move(axes)),
        header_(std::move(header)),
        pixels_(shape_of(axes_), std::move(fill)) {}

  const Axes& axes() const override { return axes_; }
  const Header& header() const override { return header_; }
  std::string part() const override { return stored_->part(); }
  std::vector<std::string> chips() const override { return stored_->chips(); }
  PixelType type() const override { return pixels_.type(); }
  void read(Index frame, Index first_row, AnyView rows) const override {
    pixels_.read(frame, first_row, rows);
  }
  Description description() const override {
    Description own = describe(header_, axes_);
    own.rows_run_upward = stored_->description().rows_run_upward;
    own.from_colour = shape().frames < stored_->shape().frames;
    return own;
  }

 private:
  std::unique_ptr<ImageFile> stored_;
  Axes axes_;
  Header header_;
  DerivedSource<float> pixels_;
};

// Pairs of rows from all over the first frame, each from an even one.
std::vector<Image<float>> sampled_rows(const Source& image) {
  constexpr Index kMostPairs = 32;
  const Index pairs = image.shape().height / 2;
  std::vector<Image<float>> sample;
  for (Index pair = 0; pair < pairs; pair += pairs / kMostPairs + 1)
    sample.push_back(rows_as<float>(image, 0, {2 * pair, 2}));
  return sample;
}

// Users who undo the scaling themselves often keep its cards.
bool could_be_asinh(const Source& image) {
  constexpr float kLargest = 25;  // Ten thousand million times the sky's noise.
  return std::ranges::none_of(sampled_rows(image), [](const Image<float>& rows) {
    return std::any_of(rows.data(), rows.data() + rows.size(), [](float pixel) {
      return std::isfinite(pixel) && std::abs(pixel) > kLargest;
    });
  });
}

// Frames that were debayered or binned often keep BAYERPAT. In a raw one, some corner of the cells
// of 2 x 2 pixels is the brighter of two in far more than half of them.
bool shows_mosaic(const Source& image) {
  constexpr double kLeastLead = 0.2;
  constexpr double kLeadInDeviations = 5;
  std::array<double, 3> leads{};
  double cells = 0;
  for (const Image<float>& rows : sampled_rows(image)) {
    for (Index x = 0; x + 1 < rows.width(); x += 2, ++cells) {
      const float corner = rows.row(0)[x];
      const std::array others = {rows.row(0)[x + 1], rows.row(1)[x], rows.row(1)[x + 1]};
      for (std::size_t i = 0; i < leads.size(); ++i)
        leads.at(i) += (corner > others.at(i) ? 1 : 0) - (corner < others.at(i) ? 1 : 0);
    }
  }
  return std::ranges::any_of(leads, [&](double lead) {
    return std::abs(lead) > std::max(kLeastLead * cells, kLeadInDeviations * std::sqrt(cells));
  });
}

// Programs for colour cameras that do not name the axis leave other cards.
bool has_colour_planes(const ImageFile& image, const std::function<bool()>& shows_colours) {
  const Header& header = image.header();
  if (image.shape().frames != 3) return false;
  const std::string axis = word_of(header, "CTYPE3");
  if (!axis.empty()) return is_among(axis, "rgb color colour");
  if (word_of(header, "COLORSPC") == "rgb" || word_of(header, "CSPACE") == "rgb" ||
      header.contains("BAYERPAT") || header.contains("ROWORDER"))
    return true;
  const Description stated = image.description();
  return stated.frame_axes().empty() && stated.frame_times.empty() && !header.contains("BAND0") &&
         shows_colours();
}

// The file's level of saturation, or else its largest value if that is a full scale.
class Ceiling {
 public:
  explicit Ceiling(const ImageFile& image)
      : image_(image), stated_(image.description().saturation) {}

  // As it concerns these pixels. The file is searched only if they may have that value, and their
  // type could hold a larger one.
  float level_for(std::span<const Image<float>> parts) {
    if (stated_) return static_cast<float>(*stated_);
    // The bits of positive floats are in their order, and are quicker to compare.
    constexpr auto kInfinite = std::bit_cast<std::int32_t>(INFINITY);
    std::int32_t bits = 0;
    for (const Image<float>& part : parts) {
      for (const float pixel : std::span(part.data(), part.size())) {
        const auto own = std::bit_cast<std::int32_t>(pixel);
        bits = std::max(bits, own & -static_cast<std::int32_t>(own < kInfinite));
      }
    }
    const auto highest = std::bit_cast<float>(bits);
    if (highest < seen_) return INFINITY;
    seen_ = highest;
    if (!filters::is_full_scale(highest)) return INFINITY;
    const PixelType type = image_.type();
    if (!is_float(type) && highest == std::ldexp(1.0, 8 * static_cast<int>(size_of(type))) - 1)
      return highest;
    std::call_once(searched_, [&] {
      Execution alone;
      alone.threads = 1;
      summit_ = filters::find_summit(Job(alone), image_).value;
    });
    return highest == summit_ ? highest : INFINITY;
  }

 private:
  const ImageFile& image_;
  std::optional<double> stated_;
  std::atomic<float> seen_ = 0;  // Some pixel is so high.
  std::once_flag searched_;
  double summit_ = 0;
};

// In both of these, a pixel to which a saturated one adds is saturated too.
DerivedSource<float>::Fill luminance_of_planes(const ImageFile& image) {
  return [&image, ceiling = std::make_shared<Ceiling>(image)](Index /*frame*/, Rows rows,
                                                              std::span<float> pixels) {
    const auto plane = [&](Index colour) { return rows_as<float>(image, colour, rows); };
    const std::array planes = {plane(0), plane(1), plane(2)};
    const float saturation = ceiling->level_for(planes);
    for (Index i = 0; i < std::ssize(pixels); ++i) {
      const auto at = [&](int colour) { return planes.at(colour).data()[i]; };
      pixels[i] = static_cast<float>(luminance(at(0), at(1), at(2)));
    }
    for (Index i = 0; i < std::ssize(pixels) && saturation < INFINITY; ++i) {
      const float top = std::max({planes[0].data()[i], planes[1].data()[i], planes[2].data()[i]});
      if (top >= saturation) pixels[i] = top;
    }
  };
}

// The weights 1 2 1 each way take a quarter each of red and blue and half of green, at any pixel of
// any pattern. A mirror at the edges keeps that so.
DerivedSource<float>::Fill luminance_of_mosaic(const ImageFile& image) {
  return [&image, ceiling = std::make_shared<Ceiling>(image)](Index frame, Rows rows,
                                                              std::span<float> pixels) {
    const Shape shape = image.shape();
    const Rows wider = rows.grown(1, shape.height);
    const Image<float> raw = rows_as<float>(image, frame, wider);
    const float saturation = ceiling->level_for({&raw, 1});
    const auto mirrored = [](Index i, Index size) { return i < size ? std::abs(i) : size - 2; };
    for (Index y = 0; y < rows.count; ++y) {
      const auto row = [&](Index dy) {
        return raw.row(mirrored(rows.first + y + dy, shape.height) - wider.first);
      };
      const std::array near = {row(-1), row(0), row(1)};
      for (Index x = 0; x < shape.width; ++x) {
        float top = -INFINITY;
        const auto column = [&](Index dx) {
          const Index i = mirrored(x + dx, shape.width);
          top = std::max({top, near[0][i], near[1][i], near[2][i]});
          return near[0][i] + 2 * near[1][i] + near[2][i];
        };
        const float sum = column(-1) + 2 * column(0) + column(1);
        pixels[y * shape.width + x] = top >= saturation ? top : sum / 16;
      }
    }
  };
}

}  // namespace

std::unique_ptr<ImageFile> without_asinh(std::unique_ptr<ImageFile> image) {
  constexpr double kPerMagnitude = 0.4 * std::numbers::ln10;
  const auto softening = image->header().number("BSOFTEN");
  const auto offset = image->header().number("BOFFSET");
  if (!softening || !offset || !is_float(image->type())) return image;
  Header header = image->header();
  for (const char* keyword : {"BSOFTEN", "BOFFSET"}) header.erase(keyword);
  const ImageFile& stored = *image;
  const bool scaled = *softening > 0 && !header.contains("ETENDUE") && could_be_asinh(stored);
  return std::make_unique<RestatedImage>(
      std::move(image), stored.axes(), std::move(header),
      [&stored, scaled, zero = *offset, scale = 2 * *softening](Index frame, Rows rows,
                                                                std::span<float> pixels) {
        stored.read(frame, rows.first,
                    View<float>{pixels.data(), stored.shape().width, rows.count});
        if (!scaled) return;
        for (float& pixel : pixels)
          pixel = static_cast<float>(zero + scale * std::sinh(kPerMagnitude * pixel));
      });
}

std::unique_ptr<ImageFile> without_colours(std::unique_ptr<ImageFile> image,
                                           const OpenOptions& options,
                                           const std::function<bool()>& shows_colours) {
  const ImageFile& stored = *image;
  const bool planes = has_colour_planes(stored, shows_colours);
  if (!planes && !(stored.header().contains("BAYERPAT") && shows_mosaic(stored))) return image;
  if (options.warn) {
    options.warn(planes ? "three planes of colour are taken as their luminance"
                        : "a raw colour mosaic (BAYERPAT) is smoothed to its luminance");
  }
  Header header = stored.header();
  for (const char* keyword : {"BAYERPAT", "XBAYROFF", "YBAYROFF", "COLORSPC", "CSPACE"})
    header.erase(keyword);
  if (planes) sky::drop_channel_axes(header);
  constexpr double kSquaredWeights = 36.0 / 256;  // By which smoothing lowers a pixel's variance.
  if (Description stated = describe(header, {}); stated.gain && !planes) {
    *stated.gain /= kSquaredWeights;
    store(stated, header);
  }
  if (!planes) set_sum_ratio(header, 1 / kSquaredWeights);
  const Shape shape = stored.shape();
  return std::make_unique<RestatedImage>(
      std::move(image), planes ? Axes{shape.height, shape.width} : stored.axes(), std::move(header),
      planes ? luminance_of_planes(stored) : luminance_of_mosaic(stored));
}

}  // namespace etendue::io
