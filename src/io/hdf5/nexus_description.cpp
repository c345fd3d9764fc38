// What the tree around a dataset says of it: NeXus's groups, Data Exchange's angles, and netCDF's
// coordinates.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/text.hpp"
#include "io/description.hpp"
#include "io/hdf5/nexus.hpp"

namespace etendue::io {
namespace {

// A number, or a list of them.
struct NexusField {
  std::vector<double> values;
  std::string unit;
};

// Empty unless it has one number or `count`.
NexusField read_field(hid_t dataset, Index count) {
  const hssize_t found = H5Sget_simple_extent_npoints(Hdf5Id(H5Dget_space(dataset)));
  if (found != 1 && found != count) return {};
  NexusField field{std::vector<double>(found),
                   physical_unit(hdf5_text_attribute(dataset, "units"))};
  if (H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, field.values.data()) < 0)
    return {};
  return field;
}

std::vector<double> times_factor(std::vector<double> values, double factor) {
  for (double& value : values) value *= factor;
  return values;
}

// Empty if the unit is not known.
std::vector<double> in_seconds(const NexusField& field) {
  const double factor = field.unit.empty() || field.unit == "s" ? 1
                        : field.unit == "ms"                    ? 1e-3
                        : field.unit == "us"                    ? 1e-6
                                                                : 0;
  return factor == 0 ? std::vector<double>() : times_factor(field.values, factor);
}

std::vector<double> in_degrees(const NexusField& field) {
  return times_factor(field.values, field.unit == "rad" ? 180 / std::numbers::pi : 1);
}

bool is_angle(const std::string& name, const std::string& unit) {
  const std::string lower = lower_case(name);
  const auto has = [&](const char* word) { return lower.find(word) != lower.npos; };
  if (!unit.empty()) return (unit == "deg" || unit == "rad") && !has("temp");
  return has("theta") || has("angle") || has("omega") || has("rotation");
}

// If all are the same.
std::optional<double> common_value(const std::vector<double>& values) {
  if (values.empty() || std::count(values.begin(), values.end(), values[0]) != std::ssize(values))
    return {};
  return values[0] > 0 ? std::optional(values[0]) : std::nullopt;
}

// The axis takes its name from its coordinates, and a step if they are evenly spaced.
void take_coordinates(Axis& axis, bool is_of_frame, const std::string& name,
                      const NexusField& field) {
  constexpr double kUnevenness = 0.01;
  if (!is_of_frame) axis.name = name == "time" ? "t" : name;
  const std::vector<double>& places = field.values;
  if (places.size() < 2 || field.unit.empty()) return;
  const double step = (places.back() - places.front()) / static_cast<double>(places.size() - 1);
  for (std::size_t i = 1; i < places.size(); ++i) {
    if (!(std::abs(places[i] - places[i - 1] - step) < kUnevenness * std::abs(step))) return;
  }
  axis = {axis.name, axis.length, step, field.unit};
}

// NXdata's list of names, or the older text with colons.
std::vector<std::string> axis_names(hid_t owner) {
  const Hdf5Id attribute(H5Aopen(owner, "axes", H5P_DEFAULT));
  const Hdf5Id type(H5Aget_type(attribute));
  const Hdf5Id space(H5Aget_space(attribute));
  const hssize_t count = H5Sget_simple_extent_npoints(space);
  std::vector<std::string> names;
  if (H5Tget_class(type) != H5T_STRING || count < 1 || count > kMaxAxes) return names;
  if (count == 1) {
    const std::string text = hdf5_text_attribute(owner, "axes");
    for (const std::string_view name : split(text, ':')) names.emplace_back(name);
  } else if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> texts(count);
    if (H5Aread(attribute, type, texts.data()) < 0) return names;
    for (char* text : texts) {
      names.emplace_back(text ? text : "");
      H5free_memory(text);
    }
  } else if (const std::size_t size = H5Tget_size(type); size < 256) {
    std::string texts(size * count, '\0');
    if (H5Aread(attribute, type, texts.data()) < 0) return names;
    for (std::size_t at = 0; at < texts.size(); at += size) {
      names.push_back(texts.substr(at, std::min(size, texts.find('\0', at) - at)));
    }
  }
  return names;
}

// The paths of HDF5's dimension scales, which netCDF's coordinates are.
std::vector<std::string> dimension_scales(hid_t dataset, std::size_t rank) {
  const Hdf5Id attribute(H5Aopen(dataset, "DIMENSION_LIST", H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Hdf5Id(H5Aget_space(attribute))) != static_cast<hssize_t>(rank))
    return {};
  std::vector<hvl_t> lists(rank);
  if (H5Aread(attribute, Hdf5Id(H5Tvlen_create(H5T_STD_REF_OBJ)), lists.data()) < 0) return {};
  std::vector<std::string> paths;
  for (const hvl_t& list : lists) {
    paths.push_back(list.len == 0 ? "" : hdf5_text([&](char* text, std::size_t size) {
      return H5Rget_name(dataset, H5R_OBJECT, list.p, text, size);
    }));
    H5free_memory(list.p);
  }
  return paths;
}

class TreeReader {
 public:
  TreeReader(const Hdf5File& file, const std::string& path, Description& image,
             std::vector<std::string>& files)
      : file_(file), path_(path), group_(hdf5_parent(path)), image_(image), files_(files) {
    Axes axes;
    for (const Axis& axis : image.axes) axes.push_back(axis.length);
    frames_ = listed_frames(axes);
  }

  void read_axes() {
    const Hdf5Id dataset = file_.dataset(path_);
    const std::size_t rank = image_.axes.size();
    std::vector<std::string> names = axis_names(file_.object(group_));
    if (names.empty()) names = axis_names(dataset);
    std::vector<std::string> paths = dimension_scales(dataset, rank);
    if (paths.empty() && names.size() == rank) {
      for (const std::string& name : names) paths.push_back(name == "." ? "" : group_ + name);
    }
    for (std::size_t i = 0; i < paths.size(); ++i) {
      if (paths[i].empty()) continue;
      take_coordinates(image_.axes[i], i + 2 >= rank, paths[i].substr(paths[i].rfind('/') + 1),
                       field(paths[i], image_.axes[i].length));
    }
    // Fiji's and ilastik's: z, y and x.
    const std::vector<double> sizes = hdf5_number_attribute(dataset, "element_size_um");
    if (sizes.size() != 3 || (rank != 2 && rank != 3)) return;
    for (std::size_t i = 0; i < rank; ++i) {
      const std::size_t own = i + 3 - rank;
      image_.axes[i] = {std::string(1, std::string_view("zyx")[own]), image_.axes[i].length,
                        sizes[own], "um"};
    }
  }

  void read_detector(const std::string& detector) {
    for (const Index back : {1, 2}) {
      if (std::ssize(image_.axes) < back) break;
      Axis& axis = *(image_.axes.end() - back);
      const NexusField size = field(detector + (back == 1 ? "x" : "y") + "_pixel_size", 1);
      if (axis.step || !common_value(size.values) || !metres_in(size.unit)) continue;
      axis = {axis.name, axis.length, size.values[0], size.unit};
    }
    read_exposures(detector + "count_time");
    if (const auto level = common_value(field(detector + "saturation_value", 1).values))
      image_.saturation = level;
  }

  void read_frames(const std::string& detector) {
    std::vector<std::string> angles = {group_ + "rotation_angle"};
    std::vector<std::string> times = {group_ + "time"};
    if (path_.ends_with("exchange/data")) angles.push_back(group_ + "theta");
    if (detector.empty()) {
      read_exposures(group_ + "count_time");
    } else {
      const auto above = [](const std::string& group) {
        return hdf5_parent(group.substr(0, group.size() - 1));
      };
      const std::string entry = above(above(detector));
      if (!image_.frame_keys.empty()) angles.insert(angles.begin(), scanned_angle(entry));
      for (const std::string& sample : nexus_groups(file_, entry, "NXsample", "sample")) {
        angles.push_back(sample + "rotation_angle");
      }
      times.push_back(detector + "start_time");
    }
    for (const std::string& path : angles) {
      const NexusField found = field(path, frames_);
      if (std::ssize(found.values) != frames_) continue;
      image_.frame_angles = in_degrees(found);
    }
    for (const std::string& path : times) {
      const NexusField found = field(path, frames_);
      if (std::ssize(found.values) == frames_ && !found.unit.empty())
        image_.frame_times = in_seconds(found);
    }
  }

 private:
  void read_exposures(const std::string& path) {
    std::vector<double> times = in_seconds(field(path, frames_));
    if (const auto time = common_value(times)) {
      image_.exposure = time;
    } else if (times.size() > 1 && std::ranges::all_of(times, [](double t) { return t >= 0; }) &&
               std::ranges::max(times) > 0) {
      image_.frame_exposures = std::move(times);
    }
  }

  // For a scan that is not quite NXtomo: the one angle that changes from frame to frame, among the
  // fields of the entry's plots and its sample's motors. Empty if there is none, or several.
  std::string scanned_angle(const std::string& entry) {
    std::vector<std::string> groups = nexus_groups(file_, entry, "NXdata", "data");
    for (const std::string& sample : nexus_groups(file_, entry, "NXsample", "sample")) {
      std::ranges::move(nexus_groups(file_, sample, "NXtransformations", "transformations"),
                        std::back_inserter(groups));
    }
    constexpr double kLeastTurn = 1;  // Degrees. Readings of one motor agree as closely.
    std::string chosen;
    std::vector<double> known;
    for (const std::string& group : groups) {
      for (const std::string& name : hdf5_links(file_.object(group))) {
        const Hdf5Id dataset = file_.dataset(group + name);
        if (!dataset.valid() || hdf5_axes(dataset) != Axes{frames_}) continue;
        const NexusField found = read_field(dataset, frames_);
        if (found.values.empty() || !is_angle(name, found.unit)) continue;
        const std::vector<double> values = in_degrees(found);
        if (!(std::ranges::max(values) - std::ranges::min(values) > kLeastTurn)) continue;
        if (chosen.empty()) std::tie(chosen, known) = std::pair(group + name, values);
        const auto agree = [](double a, double b) { return std::abs(a - b) < kLeastTurn; };
        if (!std::ranges::equal(values, known, agree)) return {};
      }
    }
    return chosen;
  }

  NexusField field(const std::string& path, Index count) {
    if (path.empty() || !file_.has_link(path)) return {};
    for (std::string& each : file_.files_to(path)) files_.push_back(std::move(each));
    return read_field(file_.dataset(path), count);
  }

  const Hdf5File& file_;
  const std::string& path_;
  std::string group_;
  Description& image_;
  std::vector<std::string>& files_;
  Index frames_ = 1;
};

}  // namespace

void read_nexus_description(const Hdf5File& file, const std::string& path,
                            const std::string& detector, Description& image,
                            std::vector<std::string>& files) {
  TreeReader reader(file, path, image, files);
  reader.read_axes();
  if (!detector.empty()) reader.read_detector(detector);
  reader.read_frames(detector);
}

}  // namespace etendue::io
