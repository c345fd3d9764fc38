// The files of one exposure: its image, and perhaps a mask and a variance.
#pragma once

#include "etendue/subtract.hpp"
#include "jobs/session.hpp"

namespace etendue::jobs {

struct ExposureFiles {
  std::string image_path;
  std::string mask_path;
  std::string variance_path;
  std::string hdu;                   ///< The one that was opened last,
  const ImageFile* image = nullptr;  ///< and its image.

  /// At the HDU `chosen`, or else the usual one.
  Exposure open(Session& session, const std::string& chosen, const std::string& variance_hdu);
};

}  // namespace etendue::jobs
