#include "io/tiff/imagej.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <limits>

#include "core/pixels.hpp"
#include "core/text.hpp"

namespace etendue::io {
namespace {

// The values of "cf". The first four are polynomials.
enum class ImagejFunction {
  line,
  exponential = 4,
  power,
  log,
  rodbard,
  gamma_variate,
  shifted_log,
  inverse_rodbard,
  decay,
  gaussian,
  recovery,
  none = 20,
  optical_density,
  custom,  // Its table is not saved.
};

using ImagejCoefficients = std::array<double, 5>;

// The equations are those in the documentation of ImageJ's CurveFitter.
double calibrated_value(ImagejFunction function, const ImagejCoefficients& coefficients, double x) {
  using enum ImagejFunction;
  const auto [a, b, c, d, e] = coefficients;
  switch (function) {
    case exponential:
      return a * std::exp(b * x);
    case power:
      return a * std::pow(x, b);
    case log:
      return a * std::log(b * x);
    case rodbard:
      return d + (a - d) / (1 + std::pow(x / c, b));
    case gamma_variate:
      return x <= a ? 0 : b * std::pow(x - a, c) * std::exp((a - x) / d);
    case shifted_log:
      return a + b * std::log(x - c);
    case inverse_rodbard:
      return x <= a ? 0 : c * std::pow((x - a) / (d - x), 1 / b);
    case decay:
      return a * std::exp(-b * x) + c;
    case gaussian:
      return a + (b - a) * std::exp(-(x - c) * (x - c) / (2 * d * d));
    case recovery:
      return a * (1 - std::exp(-b * x)) + c;
    case optical_density:
      return std::log10(255 / std::max(x, 0.5));
    default:
      return a + x * (b + x * (c + x * (d + x * e)));
  }
}

template <class T>
void look_up(const std::vector<float>& table, ConstAnyView samples, float* values) {
  const float* zero = table.data() - std::numeric_limits<T>::min();
  const T* first = samples.as<const T>().data;
  std::transform(first, first + samples.width * samples.height, values,
                 [&](T i) { return zero[i]; });
}

}  // namespace

bool is_imagej(std::string_view description) {
  return description.starts_with("ImageJ=");
}

std::string_view imagej_text(std::string_view description, std::string_view key) {
  const auto place = description.find('\n' + std::string(key) + '=');
  if (!is_imagej(description) || place == std::string_view::npos) return {};
  const std::string_view rest = description.substr(place + key.size() + 2);
  return trim(rest.substr(0, rest.find('\n')));
}

Index imagej_count(std::string_view description, std::string_view key) {
  return parse_number<Index>(imagej_text(description, key)).value_or(1);
}

bool is_plain_imagej_stack(std::string_view description) {
  const Index slices = imagej_count(description, "slices");
  return slices > 1 && slices == imagej_count(description, "images") &&
         imagej_text(description, "spacing").empty() &&
         imagej_text(description, "hyperstack") != "true";
}

std::string imagej_without(std::string_view description, std::string_view keys) {
  std::string text;
  for (const std::string_view line : split(trim(description), '\n')) {
    if (is_among(line.substr(0, line.find('=')), keys)) continue;
    text += fmt::format("{}\n", line);
  }
  return text;
}

void ImagejCalibration::apply(ConstAnyView samples, AnyView pixels) const {
  using enum PixelType;
  Image<float> found(samples.width, samples.height);
  const auto look = samples.type == uint8    ? look_up<std::uint8_t>
                    : samples.type == int8   ? look_up<std::int8_t>
                    : samples.type == uint16 ? look_up<std::uint16_t>
                                             : look_up<std::int16_t>;
  look(values, samples, found.data());
  convert(found.view(), pixels);
}

std::optional<ImagejCalibration> imagej_calibration(std::string_view description, PixelType stored,
                                                    const fs::path& name) {
  using enum ImagejFunction;
  const auto number = parse_number<int>(imagej_text(description, "cf"));
  const auto function = static_cast<ImagejFunction>(number.value_or(static_cast<int>(none)));
  if (function == none || function == custom) return {};
  if ((function < line || function > recovery) && function != optical_density) {
    throw file_error(
        "read", name,
        fmt::format("its ImageJ calibration (function {}) is not supported: in ImageJ, "
                    "convert it to 32-bit",
                    static_cast<int>(function)));
  }
  // ImageJ ignores a function that lacks its coefficients.
  if (function != optical_density && imagej_text(description, "c1").empty()) return {};
  ImagejCoefficients coefficients{};
  for (std::size_t i = 0; i < coefficients.size(); ++i) {
    const std::string_view text = imagej_text(description, fmt::format("c{}", i));
    coefficients.at(i) = parse_number<double>(text).value_or(0);
  }

  // It has no signed samples, and holds them with an offset.
  ImagejCalibration calibration;
  const bool clipped = imagej_text(description, "zeroclip") == "true";
  if (function == line && coefficients == ImagejCoefficients{-32768, 1} && size_of(stored) == 2) {
    calibration.type = PixelType::int16;
  }
  if (const auto unit = imagej_text(description, "vunit"); lower_case(unit) != "gray value") {
    calibration.unit = unit;
  }
  for (int sample = 0; sample < 1 << 8 * size_of(stored); ++sample) {
    const double value = calibrated_value(function, coefficients, sample);
    calibration.values.push_back(static_cast<float>(clipped && value < 0 ? 0 : value));
  }
  return calibration;
}

}  // namespace etendue::io
