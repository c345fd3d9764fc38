#include "jobs/subtract/exposure_files.hpp"

#include <fmt/format.h>

#include "etendue/error.hpp"
#include "jobs/own_mask.hpp"

namespace etendue::jobs {

Exposure ExposureFiles::open(Session& session, const std::string& chosen,
                             const std::string& variance_hdu) {
  hdu = chosen.empty() ? session.usual_part(image_path) : chosen;
  const auto companion = [&](const std::string& path, const std::string& part, const char* flag) {
    std::error_code ignored;
    if ((part.empty() || part == hdu) && fs::equivalent(path, image_path, ignored)) {
      throw ArgumentError(
          fmt::format("{} is the image's own file: choose another HDU with {}", path, flag));
    }
    return session.open_companion(path, part, hdu);
  };
  image = &session.open(image_path, hdu);
  const ImageFile* mask = companion(mask_path, session.flags().mask_hdu, "--mask-hdu");
  if (!mask && session.flags().mask_hdu.empty()) {
    const std::string saved = own_mask_part(
        session, image_path, *image,
        [&](const std::string& text) { session.warn(fmt::format("{}: {}", image_path, text)); });
    if (!saved.empty()) mask = &session.open_part(image_path, saved);
  }
  const ImageFile* variance = companion(variance_path, variance_hdu, "--variance-hdu");
  return {*image, mask, session.as_variance(variance)};
}

}  // namespace etendue::jobs
