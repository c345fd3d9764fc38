// Exposures as inputs of the engine: their pixels, defects and variances, a tile at a time.
#pragma once

#include "engine/driver.hpp"
#include "filters/exposure/exposure.hpp"

namespace etendue::filters {

/// An exposure is three inputs in a row: its image, its mask and its variance map.
inline constexpr Index kExposureInputs = 3;
void add_inputs(std::vector<engine::Input>& inputs, const Exposure& exposure, Index halo);

/// The GPU on which `source` lies, if the job leaves the choice of a device open; else null.
gpu::Context* preferred_by(const Job& job, const Source& source);

/// `engine::run`, on the GPU that one of the inputs prefers if there is one.
Device run_near_inputs(const Job& job, engine::Operation operation);

/// Pixels [first, end) of one row.
struct Defect {
  std::int32_t first = 0;
  std::int32_t end = 0;
  bool saturated = false;
};

/// Some rows of an exposure on the host. They go by their places in the frame.
class ExposureRows {
 public:
  /// `mask` and `variance` may be empty.
  ExposureRows(const ExposureModel& model, Index first_row, ConstAnyView image, ConstAnyView mask,
               ConstAnyView variance)
      : model_(model),
        first_row_(first_row),
        image_(image.as<const float>()),
        mask_(mask),
        variance_(variance) {}

  /// A tile's, with the rows of `held` that are its halo.
  ExposureRows(const ExposureModel& model, engine::Tile& tile, Index first_input, Rows held);

  View<const float> pixels(Rows rows) const {
    return image_.rows(rows.first - first_row_, rows.count);
  }

  /// [row][defect], from left to right.
  std::vector<std::vector<Defect>> defects() const;

  /// Fills `to` with `relative_variance` of the rows from `first` on, which float32 holds whatever
  /// the image's units. That of a bad pixel may be anything.
  void relative_variance(Index first, View<float> to) const;

 private:
  const ExposureModel& model_;
  Index first_row_;
  View<const float> image_;
  ConstAnyView mask_;
  ConstAnyView variance_;
};

/// An image that is worked out from an exposure and its model. Read it as float32.
class ModelledSource : public Source {
 public:
  ModelledSource(const Exposure& exposure, const ExposureModel& model)
      : exposure_(exposure), model_(model) {}

  Shape shape() const override { return exposure_.image.shape(); }
  PixelType type() const override { return PixelType::float32; }
  void read(Index frame, Index first_row, AnyView rows) const override;

 private:
  virtual void work_out(const ExposureRows& from, Rows rows, View<float> to) const = 0;

  const Exposure& exposure_;
  const ExposureModel& model_;
};

/// The image with NaN for its bad pixels.
class BlankedSource final : public ModelledSource {
  using ModelledSource::ModelledSource;
  void work_out(const ExposureRows& from, Rows rows, View<float> to) const override;
};

class RelativeVarianceSource final : public ModelledSource {
  using ModelledSource::ModelledSource;
  void work_out(const ExposureRows& from, Rows rows, View<float> to) const override {
    from.relative_variance(rows.first, to);
  }
};

/// An exposure as the functions of kernels/tiles.cl take it.
struct GpuExposure {
  GpuExposure(gpu::Queue& queue, const Exposure& exposure, const ExposureModel& model);

  /// Row 0 is then the first of `rows`.
  void load(gpu::Queue& queue, engine::Tile& tile, Index first_input, Rows rows);

  gpu::Buffer image;
  gpu::Buffer mask;
  gpu::Buffer map;
  gpu::Buffer layout;

 private:
  const Exposure& exposure_;
  const ExposureModel& model_;
};

/// Launches a kernel that takes a group for each row, from a file that includes kernels/tiles.cl.
void launch_on_rows(gpu::Queue& queue, const std::string& file, const std::string& kernel,
                    Index rows, const std::vector<gpu::Argument>& arguments);

}  // namespace etendue::filters
