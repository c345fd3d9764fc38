// An input's pixels as the filters take them: float32, with the edges already extended.
#pragma once

#include "gpu/on_card.hpp"
#include "hog/plan.hpp"

namespace etendue::gradients {

struct Flip {
  bool x = false;
  bool y = false;

  friend bool operator==(const Flip&, const Flip&) = default;
};

/// The null tests.
inline constexpr std::array<Flip, 3> kMirrors = {{{true, false}, {false, true}, {true, true}}};

/// Some rows of some channels of one layer, each with the filter's radius more on every side,
/// and one below the other. Rows are `Plan::pitch()` wide. Read it as float32.
class Slab final : public Source, public gpu::CardReadable {
 public:
  /// A layer that serves every channel appears once. A mask is never flipped.
  Slab(const Plan& plan, const Side& side, Role role, Rows channels, Rows rows, Flip flip);

  Shape shape() const override { return {plan_.pitch(), channels_.count * rows_.count}; }
  PixelType type() const override { return PixelType::float32; }
  void read(Index frame, Index first_row, AnyView rows) const override;
  bool read_on_card(gpu::Queue& queue, const gpu::Buffer& to, Index offset, Index frame,
                    Rows rows) const override;

 private:
  void read_inside(Index channel, Index first_row, View<float> rows) const;
  float beyond(Index channel) const;

  const Plan& plan_;
  const Side& side_;
  Role role_;
  Layer layer_;
  Rows channels_;
  Rows rows_;  // Among the padded ones.
  Flip flip_;
};

/// Gives a channel an offset if a sample of its pixels varies little about a high level, so that
/// rounding does not erase the variation.
void find_offsets(const Job& job, Side& side);

/// The x (axis 0) or y component of a field that is given as Q and U, or as angles. Its length
/// is the polarised intensity, or 1.
std::unique_ptr<Source> vector_component(const HogInputs& inputs, int axis);

}  // namespace etendue::gradients
