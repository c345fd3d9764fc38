#include "jobs/own_mask.hpp"

#include <fmt/format.h>

#include "filters/missing/rule.hpp"
#include "io/fits/parts.hpp"

namespace etendue::jobs {
namespace {

// Pipelines flag harmless pixels too, and each takes some 25 of a difference with it.
constexpr double kMostFlagged = 0.02;

struct Flagged {
  explicit Flagged(const Source& mask) {
    const Image<double> rows = filters::rows_of(mask, 0, filters::judged_rows(mask.shape().height));
    const std::span values(rows.data(), rows.size());
    share =
        1 - static_cast<double>(std::ranges::count(values, 0)) / static_cast<double>(rows.size());
    only_ones = std::ranges::all_of(values, [](double value) { return value == 0 || value == 1; });
  }

  double share = 0;
  bool only_ones = false;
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
    return fits && !is_float(found->type()) ? std::move(found) : nullptr;
  } catch (const FileError&) {
    return nullptr;
  }
}

// As astropy's CCDData saves it.
bool is_saved_mask(const ImageFile& image, const ImageFile& mask) {
  return (image.part().empty() || image.part() == "PRIMARY") && image.header().contains("BUNIT") &&
         mask.type() == PixelType::uint8 && mask.header().cards().empty();
}

}  // namespace

std::string own_mask_part(const Session& session, const std::string& name, const ImageFile& image,
                          const std::function<void(const std::string&)>& warn) {
  const std::string& asked = session.flags().mask_hdu;
  if (!asked.empty()) return asked == Session::kNoPart ? "" : asked;
  if (!has_other_parts(session, name, image)) return {};
  const std::string own = image.part();
  const std::string version = own.substr(std::min(own.find(','), own.size()));
  if (version.empty() && !image.chips().empty()) return {};  // It could be any chip's.
  for (const std::string kind : {"MASK", "DQ", "BPM"}) {
    const auto mask = part_beside(session, name, image, kind + version);
    if (!mask) continue;
    if (kind == "MASK" && is_saved_mask(image, *mask)) return kind;
    const Flagged flagged(*mask);
    // The bits of a MASK such as Rubin's mark the stars as well.
    if (kind == "MASK" && !flagged.only_ones) continue;
    if (flagged.share <= kMostFlagged) return kind + version;
    warn(fmt::format(
        "the HDU {0} flags {1:.0f}% of the pixels, and is not used: give --mask-hdu {0} or none",
        kind, 100 * flagged.share));
  }
  return {};
}

}  // namespace etendue::jobs
