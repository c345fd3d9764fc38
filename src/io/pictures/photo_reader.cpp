// PNG and JPEG. Both decode only from the top, so the first read unpacks the whole picture.
// The libraries' error handlers throw, and the exception unwinds through their frames.
#include <fmt/format.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <cstdio>
// jpeglib.h needs <cstdio> before it.
#include <jerror.h>
#include <jpeglib.h>

#include "io/card.hpp"
#include "io/decoding/band.hpp"
#include "io/formats.hpp"

namespace etendue::io {
namespace {

// Grey samples, or interleaved RGB ones.
class Photo : public RasterFile {
 protected:
  using RasterFile::RasterFile;

  // Colours that are kept `apart` are frames along the axis "c".
  void set_samples(Index width, Index height, Index channels, PixelType sample_type,
                   bool apart = false) {
    channels_ = channels;
    sample_type_ = sample_type;
    from_colour_ = channels == 3 && !apart;
    width_ = width;
    height_ = height;
    if (channels == 3 && apart) {
      set_layout({channels, height, width}, sample_type);
      Description named;
      named.axes = {{"c", channels}, {"y", height}, {"x", width}};
      return store(named, header_);
    }
    set_layout({height, width}, from_colour_ ? PixelType::float32 : sample_type);
    if (from_colour_) set_white(sample_type == PixelType::uint8 ? 255 : 65535);
  }

  // Refuses a picture that no file of this size can hold.
  void require_plausible(double least_bytes) const {
    if (least_bytes > static_cast<double>(file_->size())) {
      fail(fmt::format("the file is truncated: its header promises {} pixels", describe(shape())));
    }
  }

  AnyImage new_rows(Index count) const { return {sample_type_, width_ * channels_, count}; }
  OwnedBand new_band() const { return cache_.new_band(sample_type_, width_ * channels_, height_); }

  void require_room(Index work_bytes) {
    cache_.require_room(work_bytes, "the picture");
    work_bytes_ = work_bytes;
  }

  virtual OwnedBand unpack() const = 0;

  Index width_ = 0;
  Index height_ = 0;

 private:
  void decode(Index first, AnyView pixels) const final {
    for_each_plane(first, pixels, [&](Index plane, Index top, AnyView rows) {
      const AnyImage samples = new_rows(channels_ == 1 ? 0 : rows.height);
      cache_.read(0, top, channels_ == 1 ? rows : samples.view(), work_bytes_,
                  [&] { return unpack(); });
      if (channels_ == 1) return;
      if (sample_type_ == PixelType::uint8) {
        take(samples.view().as<std::uint8_t>().data, plane, rows);
      } else {
        take(samples.view().as<std::uint16_t>().data, plane, rows);
      }
    });
  }

  template <class T>
  void take(const T* samples, Index plane, AnyView pixels) const {
    const Index count = pixels.width * pixels.height;
    if (from_colour_) {
      float* grey = pixels.as<float>().data;
      for (Index i = 0; i < count; ++i, samples += 3)
        grey[i] = static_cast<float>(luminance(samples[0], samples[1], samples[2]));
    } else {
      T* own = pixels.as<T>().data;
      for (Index i = 0; i < count; ++i) own[i] = samples[3 * i + plane];
    }
  }

  Index channels_ = 1;
  PixelType sample_type_ = PixelType::uint8;
  Index work_bytes_ = 0;
  BandCache cache_{file_->name(), options_};
};

struct PngDecoder {
  explicit PngDecoder(const File& source) : file(source) {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                 [](png_structp /*png*/, png_const_charp /*warning*/) {});
    info = png_create_info_struct(png);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  // Reads the header, and asks for stored values: no gamma, and no stretching of small depths.
  void start() {
    if (!info) throw std::bad_alloc();
    png_set_read_fn(png, this, on_read);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png);
    png_set_packing(png);
    png_set_swap(png);
    png_set_strip_alpha(png);
    passes = png_set_interlace_handling(png);
  }

  static void on_read(png_structp png, png_bytep to, std::size_t bytes) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    self.file.read(self.offset, to, static_cast<Index>(bytes));
    self.offset += static_cast<Index>(bytes);
  }

  [[noreturn]] static void on_error(png_structp png, png_const_charp cause) {
    throw file_error("read", static_cast<PngDecoder*>(png_get_error_ptr(png))->file.name(),
                     fmt::format("it is not valid PNG ({})", cause));
  }

  const File& file;
  Index offset = 0;
  png_structp png = nullptr;
  png_infop info = nullptr;
  int passes = 1;
};

class PngImage final : public Photo {
 public:
  PngImage(Input input, bool first_frame_only, bool apart) : Photo(std::move(input)) {
    constexpr double kBestDeflateRatio = 1032;
    PngDecoder decoder(*file_);
    decoder.start();
    if (const Index frames = animation_frames(decoder.offset); frames > 1 && !first_frame_only) {
      fail(
          fmt::format("it is an animation of {} frames: save it as a TIFF stack, or take its "
                      "still picture with --hdu 0",
                      frames));
    }
    png_structp png = decoder.png;
    png_infop info = decoder.info;
    const int bits = png_get_bit_depth(png, info);
    set_samples(png_get_image_width(png, info), png_get_image_height(png, info),
                (png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1,
                bits == 16 ? PixelType::uint16 : PixelType::uint8, apart);
    require_plausible(static_cast<double>(width_ * height_) * bits / 8 / kBestDeflateRatio);

    if (const auto per_metre = png_get_x_pixels_per_meter(png, info); per_metre > 0) {
      header_.set("XRESOL", per_metre / 100.0);
      header_.set("YRESOL", png_get_y_pixels_per_meter(png, info) / 100.0);
      header_.set("RESUNIT", "cm");
    }
    png_textp texts = nullptr;
    const int count = png_get_text(png, info, &texts, nullptr);
    for (const png_text& text : std::span(texts, count)) {
      add_attribute(header_, {text.key, std::string(text.text)});
    }
  }

 private:
  // From an acTL chunk before `end`, where the pixels start. libpng knows nothing of animations.
  Index animation_frames(Index end) const {
    constexpr Index kSignatureBytes = 8;
    constexpr Index kChunkFrameBytes = 12;
    std::array<std::uint32_t, 3> words{};  // Length, name, and the first of the contents.
    for (Index at = kSignatureBytes; at + kChunkFrameBytes <= end;
         at += kChunkFrameBytes + words[0]) {
      read_plain(*file_, at, View<std::uint32_t>{words.data(), 3, 1}, true);
      if (file_->has_at(at + 4, "acTL")) return words[2];
    }
    return 1;
  }

  OwnedBand unpack() const override {
    PngDecoder decoder(*file_);
    decoder.start();
    png_read_update_info(decoder.png, decoder.info);
    const AnyImage row = new_rows(1);
    if (static_cast<Index>(png_get_rowbytes(decoder.png, decoder.info)) != row.view().pitch) {
      fail("the file has changed since it was opened");
    }
    OwnedBand band = new_band();
    for (int pass = 0; pass < decoder.passes; ++pass) {
      for (Index y = 0; y < height_; ++y) {
        if (pass > 0) band->read(y, row.view());
        png_read_row(decoder.png, reinterpret_cast<png_bytep>(row.view().data), nullptr);
        band->write(y, row.view());
      }
    }
    png_read_end(decoder.png, nullptr);
    return band;
  }
};

struct JpegDecoder {
  explicit JpegDecoder(const File& input) : file(input) {
    state.err = jpeg_std_error(&errors);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    state.client_data = this;
    jpeg_create_decompress(&state);
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state); }

  void start() {
    contents = Image<unsigned char>(file.size(), 1);
    file.read(0, contents.data(), contents.size());
    jpeg_mem_src(&state, contents.data(), contents.size());
    jpeg_read_header(&state, TRUE);
  }

  [[noreturn]] static void on_error(j_common_ptr state) {
    std::array<char, JMSG_LENGTH_MAX> cause{};
    state->err->format_message(state, cause.data());
    throw file_error("read", static_cast<JpegDecoder*>(state->client_data)->file.name(),
                     state->err->msg_code == JWRN_JPEG_EOF
                         ? "the file is truncated"
                         : fmt::format("it is not valid JPEG ({})", cause.data()));
  }

  // After most of its warnings libjpeg makes pixels up.
  static void on_message(j_common_ptr state, int level) {
    const int code = state->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) on_error(state);
  }

  const File& file;
  Image<unsigned char> contents;
  jpeg_error_mgr errors{};
  jpeg_decompress_struct state{};
};

class JpegImage final : public Photo {
 public:
  explicit JpegImage(Input input) : Photo(std::move(input)) {
    JpegDecoder decoder(*file_);
    decoder.start();
    const jpeg_decompress_struct& state = decoder.state;
    if (state.out_color_space != JCS_GRAYSCALE && state.out_color_space != JCS_RGB) {
      fail("its colours are CMYK: save it as RGB or grey");
    }
    set_samples(state.image_width, state.image_height, state.num_components, PixelType::uint8);
    // Huffman coding spends at least a bit on each block of 64 pixels.
    if (!state.arith_code) require_plausible(static_cast<double>(pixel_count()) / 64 / 8);
    // A progressive picture is built up as coefficients.
    require_room(file_->size() + (state.progressive_mode
                                      ? pixel_count() * state.num_components * Index{sizeof(JCOEF)}
                                      : 0));
    if (state.density_unit != 0) {
      header_.set("XRESOL", static_cast<double>(state.X_density));
      header_.set("YRESOL", static_cast<double>(state.Y_density));
      header_.set("RESUNIT", state.density_unit == 1 ? "inch" : "cm");
    }
  }

 private:
  OwnedBand unpack() const override {
    JpegDecoder decoder(*file_);
    decoder.start();
    jpeg_start_decompress(&decoder.state);
    const AnyImage row = new_rows(1);
    if (Index{decoder.state.output_width} * decoder.state.output_components != row.view().pitch) {
      fail("the file has changed since it was opened");
    }
    auto* samples = reinterpret_cast<JSAMPROW>(row.view().data);
    OwnedBand band = new_band();
    for (Index y = 0; y < height_; ++y) {
      jpeg_read_scanlines(&decoder.state, &samples, 1);
      band->write(y, row.view());
    }
    jpeg_finish_decompress(&decoder.state);
    return band;
  }
};

}  // namespace

std::unique_ptr<ImageFile> open_png(Input input, bool first_frame_only, bool colours_apart) {
  return std::make_unique<PngImage>(std::move(input), first_frame_only, colours_apart);
}

std::unique_ptr<ImageFile> open_jpeg(Input input) {
  return std::make_unique<JpegImage>(std::move(input));
}

}  // namespace etendue::io
