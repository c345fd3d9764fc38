// Sources that prepare an image for filtering, the same for every back end.
#pragma once

#include <vector>

#include "core/rows.hpp"
#include "etendue/curvature.hpp"
#include "gpu/on_card.hpp"

namespace etendue::surface {

/// Throws `DataError` for an image with no pixels.
void require_pixels(const Shape& shape);

/// Each frame less its typical value, where that dwarfs its relief. Derivatives are unchanged, and
/// float32 then has digits left for them. Read it as float32.
class LevelledSource final : public Source, public gpu::CardReadable {
 public:
  /// If not `wanted`, this is `image` itself. Levels are measured on `sample` if there is one, so
  /// that the parts of a frame can share one.
  LevelledSource(const Job& job, const Source& image, bool wanted, const Source* sample = nullptr);

  Shape shape() const override { return image_.shape(); }
  PixelType type() const override { return PixelType::float32; }
  void read(Index frame, Index first_row, AnyView rows) const override;
  std::optional<ConstAnyView> in_memory(Index frame) const override;
  bool read_on_card(gpu::Queue& queue, const gpu::Buffer& to, Index offset, Index frame,
                    Rows rows) const override;

  const Source& image() const { return image_; }
  double level(Index frame) const { return levels_[frame]; }

 private:
  const Source& image_;
  std::vector<double> levels_;
};

/// Whether float32 holds every value of the type.
inline bool fits_float(PixelType type) {
  return size_of(type) <= 2 || type == PixelType::float32;
}

/// An image with `margin` more pixels on each side, so that filters need not know of edges. Zeros
/// on the right align the rows and keep them out of each other's cache sets. Read it as float32.
class PaddedSource final : public Source, public gpu::CardReadable {
 public:
  PaddedSource(const Source& image, Index margin, CurvatureEdge edge);

  Shape shape() const override { return {pitch_, inner_.height + 2 * margin_, inner_.frames}; }
  PixelType type() const override { return PixelType::float32; }
  void read(Index frame, Index first_row, AnyView rows) const override;
  bool read_on_card(gpu::Queue& queue, const gpu::Buffer& to, Index offset, Index frame,
                    Rows rows) const override;

  Index margin() const { return margin_; }
  Index pitch() const { return pitch_; }

  /// The rows here that hold the image's `rows` with the margin above and below them.
  Rows around(Rows rows) const { return {rows.first, rows.count + 2 * margin_}; }

  /// Room for `around` that many rows, and for what `filter_block` reads past their end.
  Image<float> allocate(Index rows) const { return {pitch_, rows + 2 * margin_ + 8}; }

 private:
  struct Term {
    Index at = 0;
    float weight = 0;
  };

  /// The pixels of a line whose weighted sum stands at `index`, which is outside it.
  std::vector<Term> terms(Index index, Index size) const;
  void fill_sides(float* row) const;

  const Source& image_;
  Shape inner_;
  Index margin_;
  Index pitch_;
  CurvatureEdge edge_;
  std::vector<std::pair<Index, Term>> sides_;  ///< A column outside, and a term of its value.
};

}  // namespace etendue::surface
