// Q and U on the sky, and the template that sums them over channels. Frames come one at a time.
#pragma once

#include <list>

#include "core/adapters/frame_sink.hpp"
#include "engine/scratch.hpp"
#include "rht/parts.hpp"
#include "sky/bearings.hpp"

namespace etendue::filaments {

class SkyStokes {
 public:
  /// The arguments must outlive it.
  SkyStokes(const Job& job, const Shape& shape, const RhtOutputs& outputs, const RhtSky& sky,
            const Part& part);

  /// If not, the transform can write to the outputs itself.
  bool has_work() const { return bearings_ || wants_template(); }

  /// Where the transform of this frame alone is to write. Valid until the next call.
  const RhtOutputs& begin(Index frame);

  /// After that transform. `unit` is the power that a backprojection of 1 stands for.
  void add(Index frame, const Source& intensity, double unit);

 private:
  bool wants_template() const {
    return outputs_.template_i || outputs_.template_q || outputs_.template_u;
  }
  void add_rows(Index frame, Rows rows, const Source& intensity, double unit);

  const Job& job_;
  Shape shape_;
  const RhtOutputs& outputs_;
  double channel_width_;
  std::optional<sky::Bearings> bearings_;
  std::array<std::unique_ptr<engine::Scratch>, 3> held_;  // The backprojection, Q and U.
  std::unique_ptr<engine::Scratch> sums_;                 // The template so far: I, Q and U.
  std::list<FrameSink> frame_sinks_;
  RhtOutputs of_frame_;
};

}  // namespace etendue::filaments
