// One run of one job: the shared flags, its inputs and outputs, and its words to the user. Jobs
// know their files by name alone, whether those are on a disk or held in memory.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/parameters.hpp"
#include "etendue/execution.hpp"
#include "etendue/io.hpp"
#include "io/pictures/picture.hpp"
#include "io/pictures/thumbnail.hpp"
#include "jobs/files.hpp"
#include "jobs/held_files.hpp"
#include "jobs/listener.hpp"
#include "jobs/terminal.hpp"

namespace etendue::jobs {

struct SharedFlags {
  std::string output;
  std::string preview;
  std::string hdu;
  std::string mask_hdu;
  std::string device = "auto";
  std::string memory;
  int threads = 0;
  bool ignore_checksums = false;
  bool keep_zeros = false;  ///< The user says that no value stands for a missing one.
  bool json = false;
  bool force = false;
  bool quiet = false;
  std::string label;  ///< As for `Terminal`.
  History* history = nullptr;

  /// Takes from a family's parameter what bears on how files are read.
  void heed(const Parameter& parameter) {
    keep_zeros |= parameter.info().name == "missing" && parameter.to_string() == "none";
  }
};

/// From --device, --threads and --memory.
Execution execution_of(const SharedFlags& flags);

class Session {
 public:
  /// `held` is null for the command line, whose names are all those of files.
  Session(std::string command, SharedFlags flags, Execution execution, Listener& listener,
          HeldFiles* held = nullptr);
  ~Session();

  /// While it lives, the job works on one chip of a mosaic. Warnings name the chip, outputs come
  /// from `create`, and the preview and the last notes are left to whoever made this.
  struct Chip {
    using Create = std::function<std::unique_ptr<OutputFile>(const std::string& name)>;

    Chip(Session& owner, std::string called, const Shape& size, Create outputs)
        : session(owner), name(std::move(called)), shape(size), create(std::move(outputs)) {
      session.chip_ = this;
    }
    Chip(const Chip&) = delete;
    Chip& operator=(const Chip&) = delete;
    ~Chip() { session.chip_ = nullptr; }

    Session& session;
    std::string name;
    Shape shape;
    Create create;
    std::map<std::string, std::vector<bool>> has_places;  ///< Of each list that was read.
  };
  Chip* chip() const { return chip_; }

  const SharedFlags& flags() const { return flags_; }
  IfExists if_exists() const { return flags_.force ? IfExists::replace : IfExists::fail; }
  RunFiles& files() { return files_; }
  HeldFiles* held() const { return held_; }

  /// With the listener attached.
  const Execution& execution() const { return execution_; }
  OpenOptions open_options();

  /// The job is to return as soon as it has opened and checked its inputs, and laid out its output.
  bool only_checks() const { return held_ && held_->only_check(); }

  /// For a command that reports on files: their axes need not be frames.
  void take_inputs_as_stored() { intake_.as = Intake::As::stored; }

  /// For a command that tells volumes, channels and times apart.
  void take_inputs_as_volumes() { intake_.as = Intake::As::volumes; }

  /// For a command that measures stars: an image in colour is opened as its luminance.
  void take_inputs_as_exposures() { intake_.as = Intake::As::exposures; }

  static constexpr std::string_view kNoPart = "none";

  /// `part` is a flag such as --mask-hdu. If it comes without any file for the maps, each image's
  /// own becomes that, provided that it has the part. If none has, opening the first one's fails.
  struct MapFile {
    const std::string& image;
    std::string& map;
  };
  void default_to_own_files(const std::string& part, std::initializer_list<MapFile> files);

  /// A map as the variances of single pixels, if it says that it holds deviations, weights or
  /// those of sums.
  const Source* as_variance(const ImageFile* map);

  /// Holds what is derived from inputs for as long as the session.
  const Source* keep(std::shared_ptr<const Source> derived) {
    return derived_.emplace_back(std::move(derived)).get();
  }

  // Inputs stay open for as long as the session.

  /// An image to work on, at `part` or else at --hdu. Throws `DataError` if its last two axes
  /// cannot be the frame that its owner has in mind.
  const ImageFile& open(const std::string& name, const std::string& part = {});

  /// A mask or its like at `part`. Without one it follows `image_part`, that of the image which it
  /// goes with, as a camera's files have an HDU for each detector. Null if `name` is empty.
  const ImageFile* open_companion(const std::string& name, const std::string& part,
                                  const std::string& image_part);

  /// This very part, whichever the user chose; if it is empty, the file's main image.
  const ImageFile& open_part(const std::string& name, const std::string& part);

  /// The same, or null if there is no such part.
  const ImageFile* find_part(const std::string& name, const std::string& part);

  /// Frees what an input holds. References to it are then void.
  void close(const std::string& name, const std::string& part) { opened_.erase({name, part}); }

  /// For a stack, which closes its files again and tells `files` of them itself. From any thread.
  std::unique_ptr<ImageFile> open_anew(const std::string& name, const std::string& part,
                                       const OpenOptions& options) const;

  /// The file that a name stands for. Empty if the input is in memory.
  std::string path_of(const std::string& name) const {
    return is_held(name) ? held_->path_of(name) : name;
  }
  bool is_held(const std::string& name) const { return held_ && held_->has_input(name); }
  bool stays_in_memory(std::string_view output) const {
    return held_ && HeldFiles::is_output(output);
  }

  /// The part that `open` takes without being told.
  std::string usual_part(const std::string& name) const;

  /// If the header says that pixels are not square. `consequence` ends the message.
  void warn_of_oblong_pixels(const ImageFile& image, std::string_view consequence);
  void warn_of_other_chips(const std::string& name, const ImageFile& image);
  void check_frames(const std::string& name, const ImageFile& image);

  /// --output, or else the first input's name with "_COMMAND" and `extension`, in this folder.
  std::string output_path(std::string_view extension = ".fits") const;

  /// Starts the output and the preview, so that a bad name fails before the work. Call it after
  /// opening the inputs.
  std::unique_ptr<OutputFile> create_output(std::string_view extension = ".fits");

  /// Starts a further output.
  std::unique_ptr<OutputFile> create(const std::string& name);

  /// The way to what is written to an output's image, if that stays in memory; else empty.
  using Written = std::function<const Source&(Session&)>;
  Written written_to(const Sink& sink) const;

  /// A picture is drawn at once for --preview. A result in memory draws it when asked, with another
  /// session, so a drawing captures nothing by reference and opens its inputs by `lasting_name`.
  using Drawing = std::function<io::Picture(Session&)>;
  void draw(Drawing drawing);
  std::string lasting_name(const std::string& name) const;

  /// For a command that has a preview but may have no output; `create_output` does it too.
  void start_preview();
  bool previews_now() const { return !flags_.preview.empty(); }

  /// The longest side that each of a preview's panels may have within --memory.
  Index preview_side(Index panels) const;

  /// For a drawing: a small copy of what is about to be written to `sink`, which may be replaced.
  using Miniature = std::function<Image<float>(Session&)>;
  Miniature miniature(Sink*& sink, const Shape& shape, Index side,
                      io::Thumbnail::Reduce reduce = io::Thumbnail::Reduce::mean);

  // From any thread.
  void poll() { listener_.poll(); }
  void note(const std::string& message) { tell(Message::note, message); }
  void warn(const std::string& message) { tell(Message::warning, message); }
  void tell(Message kind, const std::string& text);

  /// A note that waits until the outputs have their names.
  void note_at_end(std::string message) {
    if (!chip_) last_notes_.push_back(std::move(message));
  }

  /// Gives the outputs their names. A run of which a part has `failed` replaces nothing.
  void finish(bool failed);

  /// For a command that goes on: publishes its outputs, which it may from now on replace.
  void publish_for_now() {
    files_.publish();
    flags_.force = true;
    preview_.reset();
  }

  const std::vector<std::string>& warnings() const { return warnings_; }
  Drawing take_drawing() { return std::move(drawing_); }
  double seconds() const;

 private:
  using NameAndPart = std::pair<std::string, std::string>;

  // How inputs are opened. A later drawing opens them in the same way.
  struct Intake {
    enum class As : std::uint8_t { frames, stored, volumes, exposures };

    As as = As::frames;
    std::set<std::string> own_files;                // Those of images that hold their maps too.
    mutable std::map<NameAndPart, bool> in_colour;  // What the stars of three planes have shown.
  };

  bool is_in_colour(const NameAndPart& which, const ImageFile& planes) const;
  std::string same_detector(const std::string& name, const std::string& part,
                            const std::string& image_part);

  std::string command_;
  SharedFlags flags_;
  Execution execution_;
  Listener& listener_;
  HeldFiles* held_;
  Chip* chip_ = nullptr;
  Intake intake_;
  mutable std::mutex intake_mutex_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex messages_mutex_;
  std::vector<std::string> warnings_;
  std::vector<std::string> last_notes_;
  RunFiles files_{flags_.history};
  std::map<NameAndPart, std::unique_ptr<ImageFile>> opened_;
  std::vector<std::shared_ptr<const Source>> derived_;
  std::unique_ptr<io::Draft> preview_;
  Drawing drawing_;
  std::atomic<bool> drawing_now_ = false;
};

}  // namespace etendue::jobs
