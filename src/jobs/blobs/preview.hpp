// Circles about blobs, over a frame or over a volume's projections.
#pragma once

#include "etendue/blobs.hpp"
#include "jobs/session.hpp"

namespace etendue::jobs {

struct BlobPanel {
  std::vector<Index> frames;  ///< One, or the planes of a volume.
  std::vector<Blob> blobs;
  std::string title;
};

/// The panels stand side by side. A volume's planes are drawn `plane_step` pixels apart.
io::Picture draw_blobs(const std::string& input, const std::string& part,
                       const std::vector<BlobPanel>& panels, double plane_step, Session& session);

}  // namespace etendue::jobs
