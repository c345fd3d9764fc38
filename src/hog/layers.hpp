// The maps that an input is made of, as the filters take them.
#pragma once

#include "engine/input.hpp"
#include "hog/plan.hpp"

namespace etendue::gradients {

struct Flip {
  bool x = false;
  bool y = false;
};

/// The null tests.
inline constexpr std::array<Flip, 3> kFlips = {{{true, false}, {false, true}, {true, true}}};

/// As float32, with the filter's radius more on every side, in rows of `Plan::pitch()`. A mask is
/// never flipped.
engine::Input padded_layer(const Plan& plan, const Side& side, Role role, Flip flip);

/// Those frames of a cube, as a source of their own.
std::unique_ptr<Source> chosen_channels(const Source& cube, HogChannels channels);

/// The x (axis 0) or y component of a field that is given as Q and U, or as angles. Its length
/// is the polarised intensity, or 1. If the field lies on the plan's home, so does the result.
std::unique_ptr<Source> vector_component(const Job& job, const Plan& plan, const HogInputs& inputs,
                                         int axis);

}  // namespace etendue::gradients
