#include "jobs/own_mask.hpp"

#include <fmt/format.h>

#include "core/adapters/derived_source.hpp"
#include "core/text.hpp"
#include "io/fits/parts.hpp"

namespace etendue::jobs {
namespace {

// Pipelines flag harmless pixels too, and each can take some 25 of a difference with it.
constexpr double kManyFlagged = 0.01;
// Beyond this the flags mean something else, such as 1 for a good pixel.
constexpr double kMostFlagged = 0.5;

struct Flagged {
  explicit Flagged(const Source& mask) {
    constexpr Index kRowsAtOnce = 16;
    constexpr float kWhite = 255;
    const Shape shape = mask.shape();
    Index count = 0;
    Index others = 0;
    for (Index y = 0; y < shape.height; y += kRowsAtOnce) {
      const Image<float> rows =
          rows_as<float>(mask, 0, Rows{y, kRowsAtOnce}.grown(0, shape.height));
      for (const float value : std::span(rows.data(), rows.size())) {
        count += value != 0 ? 1 : 0;
        others += value != 0 && value != 1 && value != kWhite ? 1 : 0;
      }
    }
    share = static_cast<double>(count) / static_cast<double>(shape.width * shape.height);
    has_bits = others > 0;
  }

  double share = 0;
  bool has_bits = false;  // Values that are more than yes or no.
};

bool has_other_parts(const Session& session, const std::string& name, const ImageFile& image) {
  if (session.path_of(name).empty()) return session.held()->has_several_parts(name);
  return io::fits_parts(image).hdus.size() > 1;
}

std::unique_ptr<ImageFile> part_beside(const Session& session, const std::string& name,
                                       const ImageFile& image, const std::string& part) {
  try {
    OpenOptions quietly;
    quietly.warn = [](const std::string&) {};  // It is opened again.
    auto found = session.open_anew(name, part, quietly);
    const bool fits = found->shape() == image.shape() && found->part() != image.part();
    return fits ? std::move(found) : nullptr;
  } catch (const FileError&) {
    return nullptr;
  }
}

// A camera's file has a mask for each detector: "SCI,2" goes with "DQ,2".
std::string mask_part_for(const std::string& mask_hdu, const std::string& image_part) {
  const std::size_t comma = image_part.find(',');
  const bool is_bare_name =
      !mask_hdu.empty() && mask_hdu.find(',') == mask_hdu.npos && !parse_number<int>(mask_hdu);
  return is_bare_name && comma != image_part.npos ? mask_hdu + image_part.substr(comma) : mask_hdu;
}

// As astropy's CCDData saves it.
bool is_saved_mask(const ImageFile& image, const ImageFile& mask) {
  return (image.part().empty() || image.part() == "PRIMARY") && image.header().contains("BUNIT") &&
         mask.type() == PixelType::uint8 && mask.header().cards().empty();
}

}  // namespace

std::string own_mask_part(const Session& session, const std::string& name, const ImageFile& image,
                          bool is_mask_given, const std::function<void(const std::string&)>& warn) {
  const std::string& asked = session.flags().mask_hdu;
  if (!asked.empty())
    return is_mask_given || asked == Session::kNoPart ? "" : mask_part_for(asked, image.part());
  if (!has_other_parts(session, name, image)) return {};
  const bool has_version = image.part().find(',') != std::string::npos;
  if (!has_version && !image.chips().empty()) return {};  // It could be any chip's.
  for (const std::string kind : {"MASK", "DQ", "BPM"}) {
    std::string part = mask_part_for(kind, image.part());
    const auto mask = part_beside(session, name, image, part);
    if (!mask) continue;
    if (kind == "MASK" && is_saved_mask(image, *mask)) return part;
    const Flagged flagged(*mask);
    // The bits of a MASK such as Rubin's mark the stars as well.
    if (flagged.share == 0 || (kind == "MASK" && flagged.has_bits)) continue;
    const std::string found =
        fmt::format("the HDU {} flags {:.0f}% of the pixels", kind, 100 * flagged.share);
    if (flagged.share > kMostFlagged) {
      if (!is_mask_given)
        warn(fmt::format("{}, and is not used: give --mask-hdu {} or none", found, kind));
      continue;
    }
    if (flagged.share > kManyFlagged)
      warn(found + ", which are left out: give --mask-hdu none if they are sound");
    return part;
  }
  return {};
}

std::shared_ptr<const Source> either_flags(const std::shared_ptr<const Source>& own,
                                           const std::shared_ptr<const Source>& given) {
  require_matching_shape(*own, *given, "the given mask");
  return std::make_shared<DerivedSource<std::uint8_t>>(
      own->shape(), [=](Index frame, Rows rows, std::span<std::uint8_t> flags) {
        const Image<float> one = rows_as<float>(*own, frame, rows);
        const Image<float> other = rows_as<float>(*given, frame, rows);
        for (Index i = 0; i < one.size(); ++i)
          flags[i] = one.data()[i] != 0 || other.data()[i] != 0 ? 1 : 0;
      });
}

}  // namespace etendue::jobs
