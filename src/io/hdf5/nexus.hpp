// Finding one's way in an HDF5 file: by NeXus's classes, and by the names that detectors and Data
// Exchange use. All of these need the lock.
#pragma once

#include "io/hdf5/hdf5.hpp"

namespace etendue::io {

/// Where an image lies.
struct Hdf5Choice {
  std::string part;                   ///< What picks it again.
  std::vector<std::string> datasets;  ///< One, or the pieces of a stack in order.
  std::string warning = {};           ///< For the user, if the choice was a guess.
};

/// `part`, or if that is empty the file's main image. Throws `FileError` for `name`, listing the
/// choices, if there is no such image or there are several.
Hdf5Choice choose_hdf5_image(const Hdf5File& file, const std::string& part, const fs::path& name);

/// The path of the group that holds `path`, with a slash at its end. Empty for the root.
std::string hdf5_parent(const std::string& path);

/// The groups in `group` that have that class, or else that name. Each ends in a slash, as `group`
/// does.
std::vector<std::string> nexus_groups(const Hdf5File& file, const std::string& group,
                                      std::string_view kind, std::string_view usual_name);

/// The group, with its slash, of the detector that recorded the dataset at `path`. Empty if none
/// did.
std::string nexus_detector(const Hdf5File& file, const std::string& path);

struct NexusFindings {
  Description image;
  Header& cards;                    ///< For what a description does not hold.
  std::vector<std::string>& files;  ///< Those that were read for it.
  std::vector<std::string> warnings = {};
  std::vector<std::string> stack_warnings = {};  ///< For those who take the image as a scan.
};

/// Adds what the tree around `path` says.
void read_nexus_description(const Hdf5File& file, const std::string& path,
                            const std::string& detector, NexusFindings& found);

/// A result's datasets, which lie in the root.
struct NexusPlot {
  std::vector<std::string> parts;
  std::string signal;  ///< The main image. Empty if there is none.
  Description image;   ///< Of that.
  std::string sample;  ///< Its OBJECT, if any.
};

inline constexpr std::string_view kNexusEntry = "entry";

/// Whether it is written as NXtomo, for which its parts must include `image_key`.
bool is_nexus_scan(const NexusPlot& plot);

/// Adds an NXentry whose NXdata links to them. `name` is the file's, for messages.
void write_nexus_groups(hid_t root, const NexusPlot& plot, const fs::path& name);

/// Adds Data Exchange's group, which links to the frames, their flats and darks, and the angles.
void write_exchange_group(hid_t root, const NexusPlot& plot, const fs::path& name);

}  // namespace etendue::io
