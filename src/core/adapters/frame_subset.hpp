// Some of the frames of a source.
#pragma once

#include <utility>
#include <vector>

#include "etendue/stream.hpp"

namespace etendue {

class FrameSubset final : public Source {
 public:
  FrameSubset(const Source& all, std::vector<Index> frames)
      : all_(all), frames_(std::move(frames)) {}

  Shape shape() const override {
    return {all_.shape().width, all_.shape().height, std::ssize(frames_)};
  }
  PixelType type() const override { return all_.type(); }
  void read(Index frame, Index first_row, AnyView rows) const override {
    all_.read(frames_.at(frame), first_row, rows);
  }
  std::optional<ConstAnyView> in_memory(Index frame) const override {
    return all_.in_memory(frames_.at(frame));
  }

 private:
  const Source& all_;
  std::vector<Index> frames_;
};

}  // namespace etendue
