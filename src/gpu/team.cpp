#include "gpu/team.hpp"

#include <algorithm>
#include <atomic>

#include "core/math.hpp"

namespace etendue::gpu {
namespace {

// Enough that the slowest device's last piece keeps nobody waiting for long.
constexpr Index kPiecesPerDevice = 8;

// Cancelling waits for the other devices to finish their pieces.
constexpr Index kMostPiecePixels = Index{1} << 28;

class WindowSource final : public Source {
 public:
  WindowSource(const Source& source, const Piece& seen) : source_(source), seen_(seen) {
    if (source.shape().frames == 1) seen_.frames = {0, 1};
  }

  Shape shape() const override {
    return {source_.shape().width, seen_.rows.count, seen_.frames.count};
  }
  PixelType type() const override { return source_.type(); }

  void read(Index frame, Index first_row, AnyView rows) const override {
    source_.read(seen_.frames.first + frame, seen_.rows.first + first_row, rows);
  }

  std::optional<ConstAnyView> in_memory(Index frame) const override {
    const auto pixels = source_.in_memory(seen_.frames.first + frame);
    if (!pixels) return std::nullopt;
    return pixels->rows(seen_.rows.first, seen_.rows.count);
  }

 private:
  const Source& source_;
  Piece seen_;
};

class WindowSink final : public Sink {
 public:
  WindowSink(Sink& sink, const Piece& own, Index top) : sink_(sink), own_(own), top_(top) {}

  void write(Index frame, Index first_row, ConstAnyView rows) override {
    const Index given = top_ + first_row;
    const Index first = std::max(given, own_.rows.first);
    const Index end = std::min(given + rows.height, own_.rows.end());
    if (first >= end) return;
    sink_.write(own_.frames.first + frame, first, rows.rows(first - given, end - first));
  }

 private:
  Sink& sink_;
  Piece own_;
  Index top_;
};

}  // namespace

Team::Team(const Job& job, const Cost& cost, const Shape& shape, Index step) : job_(job) {
  std::vector<Device> devices = worth_sharing(job.device(), cost);
  if (devices.size() > 1 && step != kUndivided) cut(shape, step, std::ssize(devices));
  if (pieces() <= 1) {
    pieces_ = {{{0, shape.frames}, {0, shape.height}}};
    contexts_ = {choose(job, cost)};
    return;
  }
  devices.resize(std::min(devices.size(), pieces_.size()));
  for (const Device& each : devices) {
    contexts_.push_back(each.backend == Backend::cpu ? nullptr : &Context::open(each));
  }
}

void Team::cut(const Shape& shape, Index step, Index devices) {
  const Index wanted = std::max(devices * kPiecesPerDevice,
                                shape.width * shape.height * shape.frames / kMostPiecePixels);
  const bool whole_frames = 2 * shape.frames >= wanted;
  const Index frames = std::max<Index>(shape.frames / wanted, 1);
  const Index rows = whole_frames
                         ? shape.height
                         : round_up(ceil_div(shape.height, ceil_div(wanted, shape.frames)), step);
  cuts_frames_ = rows < shape.height;
  for (Index frame = 0; frame < shape.frames; frame += frames) {
    for (Index y = 0; y < shape.height; y += rows) {
      pieces_.push_back(
          {{frame, std::min(frames, shape.frames - frame)}, {y, std::min(rows, shape.height - y)}});
    }
  }
}

void Team::share(const Task& task) const {
  const Index devices = std::ssize(contexts_);
  if (devices == 1) return task(job_, contexts_.front(), pieces_.front());
  const Job part(job_, devices);
  std::atomic<Index> next = devices;
  job_.side_by_side(devices, [&](Index member, int /*worker*/) {
    try {
      for (Index i = member; i < pieces(); i = next++) task(part, contexts_[member], pieces_[i]);
    } catch (...) {
      next = pieces();
      throw;
    }
  });
}

Device Team::device() const {
  Device used = device_of(contexts_.front());
  for (std::size_t i = 1; i < contexts_.size(); ++i) used.others.push_back(device_of(contexts_[i]));
  return used;
}

Window::Window(const Shape& whole, const Piece& piece, Index halo)
    : own_(piece),
      seen_{piece.frames, piece.rows.grown(halo, whole.height)},
      whole_(piece.frames.count == whole.frames && piece.rows.count == whole.height) {}

const Source& Window::onto(const Source& source) {
  return whole_ ? source : *sources_.emplace_back(std::make_unique<WindowSource>(source, seen_));
}

Sink& Window::into(Sink& sink) {
  return whole_ ? sink
                : *sinks_.emplace_back(std::make_unique<WindowSink>(sink, own_, first_row()));
}

}  // namespace etendue::gpu
