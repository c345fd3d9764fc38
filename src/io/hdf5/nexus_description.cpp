// What the tree around a dataset says of it: NeXus's groups, Data Exchange's angles, and netCDF's
// coordinates.
#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/text.hpp"
#include "io/description.hpp"
#include "io/hdf5/nexus.hpp"
#include "sky/units.hpp"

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
  const auto seconds = seconds_in(field.unit.empty() ? "s" : field.unit);
  return seconds ? times_factor(field.values, *seconds) : std::vector<double>();
}

// Angles of no unit are so if they span pi or twice that, with or without the last step.
bool is_in_radians(const NexusField& field) {
  constexpr double kTolerance = 0.01;
  if (!field.unit.empty() || field.values.size() < 3) return field.unit == "rad";
  const auto [least, most] = std::ranges::minmax(field.values);
  const auto count = static_cast<double>(field.values.size());
  const double half_turns = (most - least) / std::numbers::pi;
  return std::ranges::any_of(
      std::array{half_turns, half_turns * count / (count - 1)},
      [](double n) { return std::abs(n - 1) < kTolerance || std::abs(n / 2 - 1) < kTolerance; });
}

std::vector<double> in_degrees(const NexusField& field) {
  return times_factor(field.values, is_in_radians(field) ? 1 / sky::kRadiansPerDegree : 1);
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

// Of two coordinates or more. Empty unless they are evenly spaced, but for their rounding.
std::optional<double> even_step(const std::vector<double>& places) {
  constexpr double kUnevenness = 0.01;
  const double step = (places.back() - places.front()) / static_cast<double>(places.size() - 1);
  const double largest = std::max(std::abs(places.front()), std::abs(places.back()));
  const bool single = std::ranges::all_of(places, [](double place) {
    return std::abs(place) < FLT_MAX && place == static_cast<float>(place);
  });
  const double slack = kUnevenness * std::abs(step) + (single ? FLT_EPSILON * largest : 0);
  for (std::size_t i = 1; i < places.size(); ++i) {
    if (!(std::abs(places[i] - places[i - 1] - step) < slack)) return {};
  }
  return step;
}

// VIGRA's and ilastik's JSON has a "key" for each axis.
std::vector<std::string> axis_tags(hid_t dataset) {
  const std::string text = hdf5_text_attribute(dataset, "axistags");
  const std::vector<std::string_view> words = split(text, '"');
  std::vector<std::string> keys;
  for (std::size_t i = 0; i + 2 < words.size(); ++i) {
    if (words[i] == "key") keys.emplace_back(words[i + 2]);
  }
  return keys;
}

// A list of names, or NXdata's older text with colons.
std::vector<std::string> axis_names(hid_t owner, const char* list = "axes") {
  const Hdf5Id attribute(H5Aopen(owner, list, H5P_DEFAULT));
  const Hdf5Id type(H5Aget_type(attribute));
  const Hdf5Id space(H5Aget_space(attribute));
  const hssize_t count = H5Sget_simple_extent_npoints(space);
  std::vector<std::string> names;
  if (H5Tget_class(type) != H5T_STRING || count < 1 || count > kMaxAxes) return names;
  if (count == 1) {
    const std::string text = hdf5_text_attribute(owner, list);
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
  TreeReader(const Hdf5File& file, const std::string& path, NexusFindings& found)
      : file_(file), path_(path), group_(hdf5_parent(path)), found_(found), image_(found.image) {
    Axes axes;
    for (const Axis& axis : image_.axes) axes.push_back(axis.length);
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
      Axis& axis = image_.axes[i];
      const bool is_of_frame = i + 2 >= rank;
      if (!is_of_frame) axis.name = axis_name(paths[i].substr(paths[i].rfind('/') + 1));
      const NexusField places = field(paths[i], axis.length);
      if (places.values.size() < 2 || places.unit.empty()) continue;
      if (const auto step = even_step(places.values)) {
        axis = {axis.name, axis.length, step, places.unit};
      } else if (is_of_frame && metres_in(places.unit)) {
        found_.cards.set(kUnevenCard, true, "The coordinates are not evenly spaced");
      }
    }
    if (read_labels(dataset)) read_voxel(dataset);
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
      leave_out_alignment(detector);
      for (const std::string& owner : {above(detector), entry}) count_dropped_frames(owner);
    }
    read_angles(angles);
    for (const std::string& path : times) {
      const NexusField found = field(path, frames_);
      if (std::ssize(found.values) == frames_ && !found.unit.empty())
        image_.frame_times = in_seconds(found);
    }
  }

 private:
  static constexpr int kInvalidKey = 3;

  // Names the axes that count frames. False if the labels say that a frame is not y and x.
  bool read_labels(hid_t dataset) {
    std::vector<Axis>& axes = image_.axes;
    std::vector<std::string> labels = axis_tags(dataset);
    if (labels.size() != axes.size()) labels = axis_names(dataset, "DIMENSION_LABELS");
    if (labels.size() != axes.size()) return true;
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      labels[i] = axis_name(labels[i]);
      if (axes[i].length > 1) places.push_back(i);
    }
    places.resize(std::max<std::size_t>(places.size(), 2) - 2);
    if (std::ranges::any_of(places, [&](auto i) { return is_among(labels[i], "x y"); })) {
      found_.warnings.push_back(
          fmt::format("its axes are {}, but the last two are taken as a frame: put y and x last",
                      fmt::join(labels, ", ")));
      return false;
    }
    for (const std::size_t i : places) {
      if (axes[i].name.empty()) axes[i].name = labels[i];
    }
    return true;
  }

  // Fiji's and ilastik's size is of z, y and x. Channels may follow those.
  void read_voxel(hid_t dataset) {
    constexpr Index kMostChannels = 4;
    std::vector<Axis>& axes = image_.axes;
    const std::vector<double> sizes = hdf5_number_attribute(dataset, "element_size_um");
    if (sizes.size() != 3 || axes.size() < 2) return;
    if (axes.size() > 3 && axes.back().length <= kMostChannels) return;
    for (const int back : {1, 2}) {
      Axis& axis = *(axes.end() - back);
      axis = {axis.name, axis.length, sizes[3 - back], "um"};
    }
    auto z = std::ranges::find(axes, "z", &Axis::name);
    if (z == axes.end() && axes.size() > 2 && !is_among(axes.end()[-3].name, "t c"))
      z = axes.end() - 3;
    if (z != axes.end()) *z = {"z", z->length, sizes[0], "um"};
  }

  // The last list that fits counts. It may leave out the flats and darks.
  void read_angles(const std::vector<std::string>& paths) {
    const std::vector<int>& keys = image_.frame_keys;
    std::string misfit;
    for (const std::string& path : paths) {
      if (path.empty() || !file_.has_link(path)) continue;
      const hssize_t count =
          H5Sget_simple_extent_npoints(Hdf5Id(H5Dget_space(file_.dataset(path))));
      if (count != frames_ && (count < 2 || count != std::ranges::count(keys, 0))) {
        if (count > 1) misfit = fmt::format("{} has {} angles", path, count);
        continue;
      }
      const std::vector<double> angles = in_degrees(field(path, count));
      if (angles.empty()) continue;
      image_.frame_angles.assign(frames_, 0);
      for (Index frame = 0, next = 0; frame < frames_; ++frame) {
        if (count == frames_ || keys[frame] == 0) image_.frame_angles[frame] = angles[next++];
      }
    }
    if (misfit.empty() || !image_.frame_angles.empty() || frames_ == 1) return;
    if (path_.ends_with("_white") || path_.ends_with("_dark")) return;
    found_.stack_warnings.push_back(fmt::format(
        "{} for {} frames, so they are not used: --angles can give each frame's", misfit, frames_));
  }

  // The ESRF keys as projections the frames that are taken afterwards to check the alignment.
  void leave_out_alignment(const std::string& detector) {
    const std::vector<double> roles = field(detector + "image_key_control", frames_).values;
    for (std::size_t i = 0; i < roles.size() && roles.size() == image_.frame_keys.size(); ++i) {
      if (roles[i] == -1) image_.frame_keys[i] = kInvalidKey;
    }
  }

  // areaDetector numbers its frames as they are taken. It may be set to keep every so many.
  void count_dropped_frames(const std::string& owner) {
    const std::vector<double> ids = field(owner + "NDAttributes/NDArrayUniqueId", frames_).values;
    const std::vector<int>& keys = image_.frame_keys;
    std::vector<double> steps;
    for (std::size_t i = 1; i < ids.size(); ++i) {
      const bool projections = keys.empty() || (keys[i - 1] == 0 && keys[i] == 0);
      if (projections && ids[i] > ids[i - 1]) steps.push_back(ids[i] - ids[i - 1]);
    }
    if (steps.empty()) return;
    const double dropped = std::reduce(steps.begin(), steps.end()) / std::ranges::min(steps) -
                           static_cast<double>(steps.size());
    if (dropped >= 1 && dropped < INT_MAX) {
      found_.cards.set(kDroppedCard, static_cast<Index>(dropped), "Frames that the camera dropped");
    }
  }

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
    for (std::string& each : file_.files_to(path)) found_.files.push_back(std::move(each));
    return read_field(file_.dataset(path), count);
  }

  const Hdf5File& file_;
  const std::string& path_;
  std::string group_;
  NexusFindings& found_;
  Description& image_;
  Index frames_ = 1;
};

}  // namespace

void read_nexus_description(const Hdf5File& file, const std::string& path,
                            const std::string& detector, NexusFindings& found) {
  TreeReader reader(file, path, found);
  reader.read_axes();
  if (!detector.empty()) reader.read_detector(detector);
  reader.read_frames(detector);
}

}  // namespace etendue::io
