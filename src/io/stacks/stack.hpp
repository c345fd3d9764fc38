// Many files, or the frames of a few, as one source.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <span>

#include "io/draft.hpp"
#include "io/stacks/numbering.hpp"

namespace etendue::io {

/// A type that holds the values of both.
PixelType type_holding(PixelType a, PixelType b);

/// Whether a file in a folder is taken for an image: it is not hidden, and has such an extension.
bool is_image_name(std::string_view name);

/// The files that the arguments name, as `sort_by_numbers` orders them. Each is a file, a folder of
/// images, or a pattern with * ? or [ ]. One that names nothing is a `FileError`.
std::vector<std::string> list_images(const std::vector<std::string>& arguments);

/// Values of NXtomo's `image_key`.
enum class FrameKey { projection, flat, dark };

struct StackChoice {
  std::string part;             ///< As for `open_image`.
  std::optional<FrameKey> key;  ///< Of a file with keys, only these frames.
  bool keyed_only = false;      ///< Leave out files without keys.
  std::optional<Shape> size;    ///< Of a frame; if unset, the one that most frames have.
  OpenOptions reading = {};     ///< Its warnings are given once for each file.
  bool keep_places = false;     ///< A bad file of a numbered series is a frame that cannot be read.
  bool whole_files = false;     ///< Without a `part`, find each FITS file's other chips and HDUs.
  std::string others = "other frames";  ///< For messages: whose `size` it is.
  std::function<decltype(open_image)> open = open_image;
};

/// What `FileStack::read` throws.
struct FrameError : FileError {
  FrameError(const std::string& message, const Source& source, Index index)
      : FileError(message), stack(&source), frame(index) {}

  const Source* stack;
  Index frame;
};

/// Files that cannot be opened, or whose frames have another size, are set aside. Only a few files
/// are open at a time.
class FileStack final : public Source {
 public:
  struct Member {
    std::string path;
    std::string part;
    Shape shape;
    PixelType type = PixelType::uint8;
    Index first = 0;                  ///< In the stack.
    std::vector<Index> frames;        ///< In the file.
    bool keyed = false;               ///< The file itself says which frames are flats and darks.
    std::string made_by;              ///< The command whose result it is, if any.
    std::vector<std::string> linked;  ///< As `linked_files` gives.
    Description description;          ///< Of all the file's frames.

    // With `whole_files`.
    bool other_parts = false;        ///< The file has more data than this image.
    std::vector<std::string> chips;  ///< If so: all of them, this image too.
    std::vector<std::pair<FrameKey, std::string>> beside;  ///< Data Exchange's flats and darks.

    // With `keep_places`, for a bad file.
    std::string problem;
    std::string stand_in;  ///< The file of its series that `open` gives, for its header.
  };

  struct Rejection {
    std::string path;
    std::string message;
  };

  FileStack(const std::vector<std::string>& paths, StackChoice choice, int threads);

  Shape shape() const override { return shape_; }
  PixelType type() const override { return type_; }
  void read(Index frame, Index first_row, AnyView rows) const override;

  const std::vector<Member>& members() const { return members_; }
  const std::vector<Rejection>& rejections() const { return rejections_; }
  Index member_of(Index frame) const;
  std::shared_ptr<const ImageFile> open(Index member) const;

  /// Gives `image` the keys, angles, times and exposures of the frames of members [first, end).
  /// An exposure that only some files lack is 0.
  void describe_frames(Index first, Index end, Description& image) const;

  /// In place of the files' own, for each frame.
  void set_angles(std::span<const double> angles);

  /// Appends the frames that lie `beside` its members, with their keys.
  void add_frames_beside();

  /// Takes a frame out. Later frames move up.
  void drop(Index frame);
  std::vector<Member> take(const std::function<bool(const Member&)>& wanted);

 private:
  struct Slot {
    Index member = 0;
    std::mutex mutex;
    std::shared_ptr<const ImageFile> file;
  };

  Member survey(const std::string& path, std::string part) const;
  void keep_places(const std::vector<std::string>& paths, std::vector<std::string>& errors);
  void number_frames();

  StackChoice choice_;
  std::size_t most_open_;
  Shape shape_;
  PixelType type_ = PixelType::uint8;
  std::vector<Member> members_;
  std::vector<Rejection> rejections_;
  mutable std::mutex mutex_;
  mutable std::deque<std::shared_ptr<Slot>> recent_;
};

}  // namespace etendue::io
