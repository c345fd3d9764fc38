// Image and table files. docs/formats.md lists what is read and written.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "etendue/description.hpp"
#include "etendue/header.hpp"
#include "etendue/image.hpp"
#include "etendue/stream.hpp"

namespace etendue {

/// An open image, stack or cube.
class ImageFile : public Source {
 public:
  /// Ignoring dummy axes of length 1: the last two axes are a frame, and the rest count frames.
  Shape shape() const override;

  /// The axes as stored, dummy ones too.
  virtual const Axes& axes() const = 0;

  /// Metadata, without the cards that describe how pixels are stored.
  virtual const Header& header() const = 0;

  /// What the file says of its image. `store` puts that in a header, for a result to keep.
  virtual Description description() const { return describe(header(), axes()); }

  /// The `part` for `open_image` that picks this image, such as "SCI,1". Empty if the format
  /// holds just one.
  virtual std::string part() const { return {}; }

  /// The parts that are the chips of the same mosaic, in the file's order and this one among
  /// them. Empty unless there are several. Their errors and masks do not count.
  virtual std::vector<std::string> chips() const { return {}; }
};

struct OpenOptions {
  /// tifffile saves an array of 3 or 4 frames as RGB in separate planes. They are read as frames,
  /// unless they have 8 bits, as a picture's do.
  bool planes_are_frames = false;

  /// The caller wants a detector's frames, which may have one row. tifffile's RGB is then frames
  /// unless interleaved in 8 bits, and blank frames that end an HDF5 stack count as never written.
  bool as_stack = false;

  /// The caller wants volumes and channels, so an OME-TIFF's unfinished last one is left out. For
  /// others, such a file is a plain stack of all its pages.
  bool as_volumes = false;

  /// Frames of zeros that end an HDF5 stack are values, though a noisy frame comes before them.
  bool keep_zeros = false;

  /// A FITS checksum that does not match gives a warning, and not an error.
  bool ignore_checksums = false;

  /// The caller's limit in bytes, as in `Execution`. Decoding takes a part of it, and a file that
  /// needs more is refused. 0 for half of the machine's memory.
  Index memory = 0;

  /// Told what a user should know of the file. The image keeps both functions, and may call them
  /// from any thread that reads it.
  std::function<void(const std::string&)> warn;

  /// Called now and then during a long read. It may throw to cancel.
  std::function<void()> poll;
};

/// Opens `path`. `part` picks a FITS HDU or a series of TIFF pages by number or name, or an HDF5
/// dataset by its path. If it is empty, the file's main image is taken.
std::unique_ptr<ImageFile> open_image(const std::filesystem::path& path,
                                      const std::string& part = {},
                                      const OpenOptions& options = {});

struct Column {
  std::string name;
  PixelType type = PixelType::float64;
  Index repeat = 1;  ///< Values in each row.
  std::string unit;
  bool text = false;  ///< The values are a string's bytes (uint8), padded with zeros.
};

/// A table that grows by rows. Use it from one thread at a time.
class TableSink {
 public:
  virtual ~TableSink() = default;

  /// Takes a view for each column, `repeat` wide and all equally high, converting types.
  virtual void append(std::span<const ConstAnyView> columns) = 0;
};

/// A file being written. Nothing appears under its name until `commit`; if it is destroyed
/// before that, nothing is left behind. Parts keep the order in which they are added, and the
/// references returned live as long as the file.
class OutputFile {
 public:
  virtual ~OutputFile() = default;

  /// The first image is the file's main one, and its name may be empty. A part that the format
  /// cannot hold is an `ArgumentError`.
  virtual Sink& add_image(const std::string& name, const Axes& axes, PixelType type,
                          const Header& header) = 0;
  virtual TableSink& add_table(const std::string& name, const std::vector<Column>& columns,
                               const Header& header) = 0;
  virtual void commit() = 0;
};

enum class IfExists { fail, replace };

/// Starts a file in the format that the extension names.
std::unique_ptr<OutputFile> create_output(const std::filesystem::path& path,
                                          IfExists if_exists = IfExists::fail);

}  // namespace etendue
