#include "io/stacks/stack.hpp"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "core/cancellation.hpp"
#include "core/pixels.hpp"
#include "core/pool.hpp"
#include "core/text.hpp"
#include "io/fits/parts.hpp"
#include "io/formats.hpp"

namespace etendue::io {
namespace {

void add_folder(const std::string& folder, std::vector<std::string>& paths) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    std::error_code ignored;
    if (is_image_name(entry.path().filename().string()) && !entry.is_directory(ignored)) {
      paths.push_back(entry.path().string());
    }
  }
  if (error) throw file_error("read", folder, error.message());
}

void add_matches(const std::string& pattern, std::vector<std::string>& paths) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (glob(pattern.c_str(), GLOB_NOSORT | GLOB_TILDE | GLOB_MARK, nullptr, &found) != 0) return;
  for (const std::string path : std::span(found.gl_pathv, found.gl_pathc)) {
    if (path.ends_with('/')) {
      add_folder(path, paths);
    } else if (is_image_name(fs::path(path).filename().string()) || !pattern.ends_with('*')) {
      paths.push_back(path);
    }
  }
}

// An MCP detector saves the sum of its frames beside them.
void drop_sums(std::vector<std::string>& paths) {
  constexpr std::string_view kSum = "SummedImg.fits";
  if (std::ranges::none_of(paths, [&](const auto& path) { return path.ends_with(kSum); })) return;
  std::set<std::string> series;
  for (const std::string& path : paths) series.insert(series_of(path));
  std::erase_if(paths, [&](const std::string& path) {
    return path.ends_with(kSum) &&
           series.contains(series_of(path.substr(0, path.size() - kSum.size()) + "0.fits"));
  });
}

// Of sizes that are equally common, the one that comes first.
Shape commonest_size(const std::vector<FileStack::Member>& members) {
  std::map<std::pair<Index, Index>, Index> counts;
  for (const auto& member : members) {
    counts[{member.shape.width, member.shape.height}] += std::ssize(member.frames);
  }
  Shape size;
  Index most = 0;
  for (const auto& member : members) {
    const Index count = counts[{member.shape.width, member.shape.height}];
    if (count > most) size = {member.shape.width, member.shape.height};
    most = std::max(most, count);
  }
  return size;
}

}  // namespace

PixelType type_holding(PixelType a, PixelType b) {
  if (a == b) return a;
  const auto fits_float = [](PixelType t) { return size_of(t) <= 2 || t == PixelType::float32; };
  return fits_float(a) && fits_float(b) ? PixelType::float32 : PixelType::float64;
}

bool is_image_name(std::string_view name) {
  static constexpr std::array kEndings = {".fits", ".fit",  ".fts", ".fits.gz", ".fit.gz", ".fz",
                                          ".tif",  ".tiff", ".h5",  ".hdf5",    ".hdf",    ".nxs",
                                          ".nx",   ".npy",  ".png", ".jpg",     ".jpeg"};
  const std::string lower = lower_case(name);
  return !name.starts_with('.') && std::any_of(kEndings.begin(), kEndings.end(),
                                               [&](auto end) { return lower.ends_with(end); });
}

std::vector<std::string> list_images(const std::vector<std::string>& arguments) {
  std::vector<std::string> paths;
  for (const std::string& argument : arguments) {
    const std::size_t before = paths.size();
    std::error_code ignored;
    if (fs::is_directory(argument, ignored)) {
      add_folder(argument, paths);
      if (paths.size() == before) throw file_error("read", argument, "the folder has no images");
    } else if (!fs::exists(argument, ignored) && argument.find_first_of("*?[") != argument.npos) {
      add_matches(argument, paths);
      if (paths.size() == before) throw file_error("read", argument, "no file matches it");
    } else {
      paths.push_back(argument);
    }
  }
  drop_sums(paths);
  sort_by_numbers(paths);
  return paths;
}

FileStack::FileStack(const std::vector<std::string>& paths, StackChoice choice, int threads)
    : choice_(std::move(choice)), most_open_(std::min(threads + 2, 128)), members_(paths.size()) {
  std::vector<std::string> errors(paths.size());
  run_in_pool(std::ssize(paths), threads, [&](Index i, int /*worker*/) {
    check_cancelled();
    try {
      members_[i] = survey(paths[i], choice_.part);
    } catch (const FileError& error) {
      errors[i] = error.what();
    }
  });
  const Shape size = choice_.size ? *choice_.size : commonest_size(members_);
  shape_ = size;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const Shape found{members_[i].shape.width, members_[i].shape.height};
    if (!members_[i].frames.empty() && found != size) {
      errors[i] = fmt::format("{} is {} pixels, but the {} are {}", paths[i], describe(found),
                              choice_.others, describe(size));
      members_[i].frames.clear();
    }
  }
  if (choice_.keep_places) keep_places(paths, errors);
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (!errors[i].empty()) rejections_.push_back({paths[i], errors[i]});
  }
  number_frames();
}

// Only where each file is one frame is it known how many places a bad file has.
void FileStack::keep_places(const std::vector<std::string>& paths,
                            std::vector<std::string>& errors) {
  std::map<std::string, Member> models;
  for (const Member& member : members_) {
    if (member.frames.empty()) continue;
    if (member.shape.frames > 1 || member.keyed) return;
    models.try_emplace(series_of(member.path), member);
  }
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const auto model = errors[i].empty() ? models.end() : models.find(series_of(paths[i]));
    if (model == models.end()) continue;
    members_[i] = model->second;
    members_[i].stand_in = std::exchange(members_[i].path, paths[i]);
    members_[i].problem = std::exchange(errors[i], {});
  }
}

FileStack::Member FileStack::survey(const std::string& path, std::string part) const {
  auto file = choice_.open(path, part, choice_.reading);
  Member member;
  member.description = file->description();
  std::vector<int>& keys = member.description.frame_keys;
  if (choice_.key && *choice_.key != FrameKey::projection && keys.empty()) {
    if (auto beside = data_exchange_part(*file, *choice_.key == FrameKey::flat); !beside.empty()) {
      part = std::move(beside);
      file = choice_.open(path, part, choice_.reading);
      member.description = file->description();
      keys.assign(file->shape().frames, static_cast<int>(*choice_.key));
    }
  }
  member.path = path;
  member.part = part;
  member.shape = file->shape();
  member.type = file->type();
  member.keyed = !keys.empty();
  member.linked = linked_files(*file);
  if (choice_.whole_files && part.empty()) {
    for (const FrameKey key : {FrameKey::flat, FrameKey::dark}) {
      std::string beside = data_exchange_part(*file, key == FrameKey::flat);
      if (!beside.empty() && keys.empty()) member.beside.emplace_back(key, std::move(beside));
    }
    member.other_parts = std::ranges::count_if(fits_parts(*file).hdus, &FitsHdu::data_bytes) > 1;
    if (member.other_parts) member.chips = file->chips();
    if (member.other_parts && member.chips.empty()) member.chips = {file->part()};
  }
  member.made_by = file->header().text("ETENDUE").value_or("");
  for (Index frame = 0; frame < member.shape.frames; ++frame) {
    const bool wanted = keys.empty()
                            ? !choice_.keyed_only
                            : !choice_.key || keys.at(frame) == static_cast<int>(*choice_.key);
    if (wanted) member.frames.push_back(frame);
  }
  return member;
}

void FileStack::number_frames() {
  std::erase_if(members_, [](const Member& member) { return member.frames.empty(); });
  recent_.clear();
  shape_.frames = 0;
  for (Member& member : members_) {
    type_ = shape_.frames == 0 ? member.type : type_holding(type_, member.type);
    member.first = shape_.frames;
    shape_.frames += std::ssize(member.frames);
  }
}

Index FileStack::member_of(Index frame) const {
  if (frame < 0 || frame >= shape_.frames) {
    throw ArgumentError(fmt::format("a stack of {} has no frame {}", shape_.frames, frame));
  }
  const auto after = std::partition_point(members_.begin(), members_.end(),
                                          [&](const Member& m) { return m.first <= frame; });
  return after - members_.begin() - 1;
}

std::shared_ptr<const ImageFile> FileStack::open(Index member) const {
  std::shared_ptr<Slot> slot;
  std::shared_ptr<Slot> oldest;  // Closed once the lock is released.
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(recent_.begin(), recent_.end(),
                                    [&](const auto& other) { return other->member == member; });
    if (found != recent_.end()) {
      slot = *found;
      recent_.erase(found);
    } else {
      slot = std::make_shared<Slot>();
      slot->member = member;
    }
    recent_.push_front(slot);
    if (recent_.size() > most_open_) {
      oldest = recent_.back();
      recent_.pop_back();
    }
  }
  const std::lock_guard lock(slot->mutex);
  if (!slot->file) {
    const Member& wanted = members_.at(member);
    OpenOptions again = choice_.reading;
    again.warn = nullptr;
    auto file =
        choice_.open(wanted.problem.empty() ? wanted.path : wanted.stand_in, wanted.part, again);
    if (file->shape() != wanted.shape) throw file_error("read", wanted.path, "it has changed size");
    slot->file = std::move(file);
  }
  return slot->file;
}

void FileStack::read(Index frame, Index first_row, AnyView rows) const {
  const Index index = member_of(frame);
  const Member& member = members_[index];
  const Index inner = member.frames[frame - member.first];
  if (!member.problem.empty()) throw FrameError(member.problem, *this, frame);
  try {
    open(index)->read(inner, first_row, rows);
  } catch (const FileError& error) {
    const std::string place = member.shape.frames > 1 ? fmt::format(" (frame {})", inner) : "";
    throw FrameError(error.what() + place, *this, frame);
  }
}

std::vector<FileStack::Member> FileStack::take(const std::function<bool(const Member&)>& wanted) {
  std::vector<Member> taken;
  for (Member& member : members_) {
    if (!wanted(member)) continue;
    taken.push_back(member);
    member.frames.clear();
  }
  if (!taken.empty()) number_frames();
  return taken;
}

void FileStack::describe_frames(Index first, Index end, Description& image) const {
  const auto some = std::span(members_).subspan(first, end - first);
  // Empty if a file has neither a list nor something `otherwise`.
  const auto joined = [&]<class T>(std::vector<T> Description::*list, const auto& otherwise) {
    std::vector<T> all;
    for (const Member& member : some) {
      const std::vector<T>& own = member.description.*list;
      const std::optional<T> usual = otherwise(member);
      if (own.empty() && !usual) return std::vector<T>();
      for (const Index frame : member.frames) all.push_back(own.empty() ? *usual : own.at(frame));
    }
    return all;
  };
  const auto nothing = [](const Member&) { return std::nullopt; };
  const bool keyed = std::ranges::any_of(some, &Member::keyed);
  image.frame_keys = joined(&Description::frame_keys, [&](const Member&) {
    return keyed ? std::optional(static_cast<int>(FrameKey::projection)) : std::nullopt;
  });
  image.frame_angles = joined(&Description::frame_angles, nothing);
  image.frame_times = joined(&Description::frame_times, nothing);
  std::vector<double>& times = image.frame_exposures;
  times = joined(&Description::frame_exposures, [](const Member& member) {
    return std::optional(member.description.exposure.value_or(0));
  });
  if (times.empty() || std::ranges::count(times, times[0]) < std::ssize(times)) return;
  if (times[0] > 0) image.exposure = times[0];
  times.clear();
}

void FileStack::set_angles(std::span<const double> angles) {
  for (Member& member : members_) {
    member.description.frame_angles.resize(member.shape.frames);
    for (std::size_t i = 0; i < member.frames.size(); ++i) {
      member.description.frame_angles[member.frames[i]] = angles[member.first + i];
    }
  }
}

void FileStack::add_frames_beside() {
  std::vector<Member> added;
  for (Member& member : members_) {
    for (const auto& [key, part] : std::exchange(member.beside, {})) {
      Member& more = added.emplace_back(survey(member.path, part));
      if (more.shape.width != shape_.width || more.shape.height != shape_.height) {
        throw file_error("read", member.path, fmt::format("{} has frames of another size", part));
      }
      more.keyed = true;
      more.description.frame_keys.assign(more.shape.frames, static_cast<int>(key));
      if (!member.description.frame_angles.empty())
        more.description.frame_angles.assign(more.shape.frames, 0);
    }
  }
  std::ranges::move(added, std::back_inserter(members_));
  number_frames();
}

void FileStack::drop(Index frame) {
  Member& member = members_[member_of(frame)];
  member.frames.erase(member.frames.begin() + (frame - member.first));
  number_frames();
}

}  // namespace etendue::io
