// Which of a file's frames are the planes of one volume.
#pragma once

#include "core/adapters/frame_subset.hpp"
#include "core/parameters.hpp"
#include "etendue/io.hpp"
#include "gpu/resident.hpp"

namespace etendue::jobs {

Parameter planes_parameter(bool& planes);

/// A file's frames as volumes: those along its z axis, unless `planes`. With `volume` and no such
/// axis, those along its last. Where there are no volumes, each frame is one of a single plane.
struct Volumes {
  Volumes(const ImageFile& image, bool volume, bool planes);

  bool exist() const { return along.length > 1; }
  std::vector<Index> frames_of(Index volume) const;

  /// An operation's `aspect` for round objects, from the size of the file's pixels or voxels. Empty
  /// if that is unknown, or is 1.
  std::vector<double> aspect() const;

  /// For a note.
  std::string describe() const;

  FrameAxis along = {"z"};
  Index count = 0;
  std::optional<double>
      rows_in_pixel;  ///< The steps along y and z that are as long as one along x.
  std::optional<double> planes_in_pixel;
};

/// Some frames of a source. They stay on a GPU if they are evenly spaced there.
class PickedFrames final : public Source, public gpu::MaybeResident {
 public:
  PickedFrames(const Source& all, const std::vector<Index>& frames);

  Shape shape() const override { return subset_.shape(); }
  PixelType type() const override { return subset_.type(); }
  void read(Index frame, Index first_row, AnyView rows) const override {
    subset_.read(frame, first_row, rows);
  }
  std::optional<ConstAnyView> in_memory(Index frame) const override {
    return subset_.in_memory(frame);
  }
  const gpu::ResidentPixels* resident() const override { return pixels_ ? &*pixels_ : nullptr; }

 private:
  FrameSubset subset_;
  std::optional<gpu::ResidentPixels> pixels_;
};

/// The same of a sink.
class PickedSink final : public Sink, public gpu::MaybeResident {
 public:
  PickedSink(Sink& all, const std::vector<Index>& frames);

  void write(Index frame, Index first_row, ConstAnyView rows) override {
    all_.write(frames_.at(frame), first_row, rows);
  }
  std::optional<AnyView> in_memory(Index frame) override {
    return all_.in_memory(frames_.at(frame));
  }
  const gpu::ResidentPixels* resident() const override { return pixels_ ? &*pixels_ : nullptr; }

 private:
  Sink& all_;
  std::vector<Index> frames_;
  std::optional<gpu::ResidentPixels> pixels_;
};

/// For call number `part` of so many, which together are the job's progress.
Execution part_of(const Execution& whole, Index part, Index parts);

}  // namespace etendue::jobs
