// A command's whole work, with its checks, warnings, summary and preview, on files or on images in
// memory. The command line and Python run these same jobs. docs/usage.md has an example.
#pragma once

#include <functional>
#include <map>
#include <variant>

#include "etendue/execution.hpp"
#include "etendue/io.hpp"

namespace etendue {

struct ImagePart {
  std::string name;
  Axes axes;
  Header header;
  std::shared_ptr<const Source> pixels;
};

struct TablePart {
  std::string name;
  std::vector<Column> columns;
  Header header;
  Index rows = 0;
  std::vector<std::vector<std::byte>> values;  ///< For each column, row after row in its type.
};

/// What a file would hold. The first image is the main one.
struct MemoryFile {
  std::vector<std::variant<ImagePart, TablePart>> parts;

  /// These throw `ArgumentError` if there is no such part.
  const ImagePart& image(std::string_view name = {}) const;
  const TablePart& table(std::string_view name) const;

  /// In the format that the extension names.
  void write(const std::filesystem::path& path, IfExists if_exists = IfExists::fail,
             const Execution& execution = {}) const;
};

/// An input that a file's name alone does not give.
struct JobInput {
  std::variant<std::filesystem::path, MemoryFile> file;
  std::string part = {};   ///< As for `open_image`.
  std::string label = {};  ///< What messages call a file in memory.
};

/// `monostate` leaves the default. A string is a choice, or the name of a file, folder or pattern.
using JobValue =
    std::variant<std::monostate, bool, std::int64_t, double, std::string, std::vector<double>,
                 std::vector<std::string>, JobInput, std::vector<JobInput>>;

/// Two ways to the same new pixels.
struct ImageStore {
  std::shared_ptr<Sink> sink;
  std::shared_ptr<const Source> source;
};

struct JobRequest {
  std::string command;           ///< As in "rht".
  std::vector<JobValue> inputs;  ///< Those that the command takes by their place.

  /// Its flags, with `_` for `-` and without the dashes. The result stays in memory unless `output`
  /// names a file. `true` for the flag of a further output, such as `catalog`, keeps that too.
  std::map<std::string, JobValue> options = {};

  Execution execution = {};

  /// Where images that stay in memory go. If empty, they go to the heap.
  std::function<ImageStore(const Shape&, PixelType)> allocate = {};

  /// Stop after the checks that need no pixels. Images then have headers at most.
  bool only_check = false;
};

namespace detail {
struct Drawing;
}

struct JobResult {
  std::map<std::string, MemoryFile> files;  ///< By flag: "output", "catalog" and so on.
  std::string summary;                      ///< JSON, as `--json` prints it.
  std::string details;                      ///< JSON: lists that are too long for the summary.
  std::vector<std::string> warnings;
  std::vector<std::filesystem::path> read;  ///< Every file, however the job reached it.

  /// Null if only a run with the option `preview` can draw a picture.
  std::shared_ptr<const detail::Drawing> drawing;

  /// Writes the picture as PNG. A result holds none of its inputs, so this takes the request again.
  void preview(const JobRequest& request, const std::filesystem::path& path,
               IfExists if_exists = IfExists::fail) const;
};

/// Throws as the family's own functions do. Warnings go to `Execution::warn` too, if that is set.
JobResult run_job(const JobRequest& request);

}  // namespace etendue
