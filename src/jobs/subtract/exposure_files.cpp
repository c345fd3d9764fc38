#include "jobs/subtract/exposure_files.hpp"

#include <fmt/format.h>

#include "etendue/error.hpp"
#include "jobs/own_mask.hpp"

namespace etendue::jobs {
namespace {

// `given` may be null, and so may the result.
const Source* with_own_flags(Session& session, const std::string& name, const ImageFile& image,
                             const Source* given) {
  const auto warn = [&](const std::string& text) {
    session.warn(fmt::format("{}: {}", name, text));
  };
  const std::string part = own_mask_part(session, name, image, given != nullptr, warn);
  if (part.empty()) return given;
  const Source* own = &session.open_part(name, part);
  if (!given) return own;
  const std::shared_ptr<void> no_owner;
  return session.keep(either_flags({no_owner, own}, {no_owner, given}));
}

}  // namespace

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
  const Source* mask = companion(mask_path, session.flags().mask_hdu, "--mask-hdu");
  if (session.flags().mask_hdu.empty()) mask = with_own_flags(session, image_path, *image, mask);
  const ImageFile* variance = companion(variance_path, variance_hdu, "--variance-hdu");
  return {*image, mask, session.as_variance(variance)};
}

}  // namespace etendue::jobs
