// The inputs and outputs of a `JobRequest` that no file's name stands for. Each is given a name, so
// that a job can treat it as it treats a file.
#pragma once

#include <list>
#include <mutex>

#include "etendue/jobs.hpp"

namespace etendue::jobs {

class HeldFiles {
 public:
  /// The request must outlive this object.
  explicit HeldFiles(const JobRequest& request) : request_(request) {}

  bool only_check() const { return request_.only_check; }

  /// Returns its name. `role` serves if it has no label.
  std::string add_input(const JobInput& input, std::string_view role);
  bool has_input(const std::string& name) const { return inputs_.contains(name); }

  /// Of an input in memory.
  bool has_several_parts(const std::string& name) const {
    return std::get<MemoryFile>(inputs_.at(name)->file).parts.size() > 1;
  }

  /// Empty if the input is in memory.
  std::string path_of(const std::string& name) const;

  /// The part that the input itself names or, if it has a choice of parts, `otherwise`.
  std::string part_of(const std::string& name, const std::string& otherwise) const;

  /// Of an input in memory. Throws `FileError` if it has no such part.
  std::unique_ptr<ImageFile> open(const std::string& name, const std::string& part) const;

  /// The name of the output that stays in memory under `flag`.
  static std::string name_for(std::string_view flag);
  static bool is_output(std::string_view name);

  /// A `stack` is the shape of its main image, if its axes alone would not give that.
  std::unique_ptr<OutputFile> create(const std::string& name, std::optional<Shape> stack = {});

  /// Where an image is among the outputs.
  struct Place {
    std::string flag;
    std::size_t part = 0;

    bool operator==(const Place&) const = default;
  };

  /// Empty unless the sink is one of theirs.
  std::optional<Place> place_of(const Sink& sink) const;
  const Source& pixels_at(const Place& place) const;

  /// Makes ready the memory of images that an output is about to get, on a thread of its own, for
  /// as long as the result lives. The system clears a page at its first use, which otherwise takes
  /// longer than a GPU needs to fill it.
  [[nodiscard]] std::shared_ptr<void> prepare(const Shape& shape, std::span<const PixelType> types);

  /// Those that were committed, by flag.
  std::map<std::string, MemoryFile> take_outputs() { return std::move(outputs_); }
  void restore_outputs(std::map<std::string, MemoryFile> files) { outputs_ = std::move(files); }

 private:
  class Output;

  struct Store {
    Shape shape;
    PixelType type;
    ImageStore image;
    std::optional<Place> place = {};  // Empty while it is only prepared.
  };

  Store& allocate(const Shape& shape, PixelType type);
  ImageStore take(const Shape& shape, PixelType type, Place place);

  const JobRequest& request_;
  std::map<std::string, const JobInput*> inputs_;
  std::map<std::string, MemoryFile> outputs_;
  mutable std::mutex mutex_;
  std::list<Store> stores_;
};

}  // namespace etendue::jobs
