// The rule for missing pixels, applied to an array where it lies on a GPU.
#pragma once

#include "filters/missing/padding_value.hpp"
#include "gpu/resident.hpp"

namespace etendue::filters {

class GpuMender {
 public:
  /// `image` is resident.
  GpuMender(const Job& job, const Source& image, const MissingRule& rule);

  /// The `Found` bits of what is to be mended in any frame. A clean array is only read, once.
  std::uint32_t search();

  /// After that. Null if the GPU or the job has no room for it.
  std::unique_ptr<Source> mended_copy();

  JudgedLines judged_lines(Index frame);

 private:
  /// For each frame, those of the `wanted` bits that apply.
  std::vector<std::uint32_t> find(std::uint32_t wanted);

  /// Drops the zeros that are no padding from what was found, and returns each frame's range.
  std::vector<DataRange> judge_areas();

  /// `rows` has the judged rows of each frame in turn. Their pixels are `step` apart.
  AnyImage take_rows(const gpu::ResidentPixels& frames, const std::vector<Index>& rows, Index step);
  void judge(const gpu::ResidentPixels& frames, const std::vector<Index>& rows,
             std::span<const Index> asked, std::span<Padding> paddings);

  /// With threads for so many `rows` of each frame, or for all.
  void launch(const char* kernel, const gpu::ResidentPixels& from, std::vector<gpu::Argument> more,
              Index rows = 0);

  const gpu::ResidentPixels& pixels_;
  MissingRule rule_;
  gpu::Queue queue_;
  gpu::Buffer ranges_;
  std::vector<std::uint32_t> found_;
};

}  // namespace etendue::filters
