// One operation's frames or strips, shared among the devices that the user named.
#pragma once

#include <vector>

#include "core/rows.hpp"
#include "gpu/context.hpp"

namespace etendue::gpu {

/// The same rows of some consecutive frames.
struct Piece {
  Rows frames;
  Rows rows;
};

/// With one device, or with work too small to share, there is one piece: the whole.
class Team {
 public:
  /// Frames are cut only if they are too few to go round, and only at multiples of `step` rows.
  Team(const Job& job, const Cost& cost, const Shape& shape, Index step);

  /// As a `step`, keeps the work on one device.
  static constexpr Index kUndivided = 0;

  /// `job` has the device's part of the memory. `context` is null for the CPU.
  using Task = std::function<void(const Job& job, Context* context, const Piece& piece)>;

  /// Calls `task` for every piece, on a thread for each device. A device takes the next piece
  /// when it has finished the last, so a faster one takes more.
  void share(const Task& task) const;

  Index pieces() const { return std::ssize(pieces_); }
  bool cuts_frames() const { return cuts_frames_; }

  /// Those that take part, to report to the caller.
  Device device() const;

 private:
  void cut(const Shape& shape, Index step, Index devices);

  const Job& job_;
  std::vector<Context*> contexts_;
  std::vector<Piece> pieces_;
  bool cuts_frames_ = false;
};

/// A piece and its halo as an image of their own, for work that depends only on nearby pixels.
/// If the piece is the whole, sources and sinks pass through untouched.
class Window {
 public:
  Window(const Shape& whole, const Piece& piece, Index halo);

  Index first_row() const { return seen_.rows.first; }

  /// A source of one frame serves every frame. The results live as long as the window.
  const Source& onto(const Source& source);

  /// Rows of the halo are dropped.
  Sink& into(Sink& sink);

 private:
  Piece own_;
  Piece seen_;
  bool whole_;
  std::vector<std::unique_ptr<Source>> sources_;
  std::vector<std::unique_ptr<Sink>> sinks_;
};

}  // namespace etendue::gpu
