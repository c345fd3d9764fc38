// `subtract` on files of several chips: which go together, and one output and catalogue for all.
#pragma once

#include "jobs/command.hpp"

namespace etendue::jobs {

/// The parts to open. One is empty for a file's main image.
struct ChipPair {
  std::string science;
  std::string reference;
  std::string problem = {};               ///< Why the science chip has no partner.
  std::vector<std::string> further = {};  ///< Chips of the reference that cover the rest of it.
};

/// A pair for each chip of the science file, by sky if both have a WCS and else by name. If that
/// file is no mosaic, or a chip of it was chosen, there is one.
std::vector<ChipPair> pair_chips(Session& session, const std::string& science,
                                 const std::string& reference, const std::string& reference_hdu);

/// Calls `subtract_pair` for each, with the session's outputs diverted to that chip's share of
/// them. A chip that fails is named and left out.
Outcome subtract_mosaic(Session& session, const std::string& science, const std::string& reference,
                        const std::vector<ChipPair>& chips,
                        const std::vector<std::string>& catalog_paths,
                        const std::function<Outcome(ChipPair&)>& subtract_pair);

}  // namespace etendue::jobs
