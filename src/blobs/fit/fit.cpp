// Each blob is fitted in a window from which its neighbours' last fits are taken off, until none of
// them moves. Windows are cut from bands of rows, so the image need not fit in memory.
#include "blobs/fit/fit.hpp"

#include <map>
#include <numbers>
#include <utility>

#include "blobs/disc_grid.hpp"
#include "blobs/fit/lone_fit.hpp"
#include "blobs/prune.hpp"
#include "core/math.hpp"

namespace etendue::spots {
namespace {

constexpr double kWindowWidths = 3;  // On each side, and a pixel more.
constexpr double kSpotWidths = 3.5;  // Further out, a spot adds nothing to another's window.

class Fitting {
 public:
  Fitting(const Job& job, const FitInput& input, const std::vector<Blob>& blobs)
      : job_(job),
        input_(input),
        sizes_{input.image.shape().width, input.image.shape().height, input.planes.count},
        blobs_(blobs),
        states_(blobs.size()) {
    for (std::size_t i = 0; i < blobs.size(); ++i) {
      const Blob& blob = blobs[i];
      Spot& spot = states_[i].spot;
      spot = {spot_height(blob),
              0,
              {blob.x_refined, blob.y_refined, blob.z_refined},
              spot_widths(blob)};
      for (const double width : spot.widths) {
        if (width > 0) spot.flux *= width * std::sqrt(2 * std::numbers::pi);
      }
      set_window(i);
    }
    find_neighbours();
  }

  void run() {
    constexpr int kMostRounds = 10;
    constexpr double kLeastLikeness = 0.02;  // Less changes an error by under 3%.
    std::vector<Index> waiting(blobs_.size());
    std::iota(waiting.begin(), waiting.end(), 0);
    for (int round = 0; round < kMostRounds && !waiting.empty(); ++round) {
      fit_some(waiting);
      std::vector<char> moved(blobs_.size());
      std::vector<char> again(blobs_.size());
      for (const Index i : waiting) {
        moved[i] = take_fit(i) ? 1 : 0;
        again[i] = round == 0 && outgrows_window(i) ? 1 : 0;
        if (again[i] != 0) set_window(i);
      }
      waiting.clear();
      for (Index i = 0; i < std::ssize(blobs_); ++i) {
        const auto has_moved = [&](Index other) { return moved[other] != 0; };
        if (again[i] != 0 || std::ranges::any_of(states_[i].neighbours, has_moved)) {
          waiting.push_back(i);
        }
      }
    }
    if (!may_be_blurred()) return;
    measure_likeness();
    if (std::ranges::max(likeness_) < kLeastLikeness) return;
    input_.blurred = {};  // It is measured.
    waiting.resize(blobs_.size());
    std::iota(waiting.begin(), waiting.end(), 0);
    fit_some(waiting);
  }

  BlobFit result(Index i, Blob& blob) const {
    const State& state = states_[i];
    const Index flags = state.flags | (state.neighbours.empty() ? 0 : BlobFit::kBlended);
    if (!state.fitted) {
      return {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, flags | BlobFit::kFailed};
    }
    const auto& [values, errors] = *state.fitted;
    blob.x_refined = values.place[0];
    blob.y_refined = values.place[1];
    blob.z_refined = values.place[2];
    blob.sigma_refined = values.widths[0];
    return {values.flux,
            errors.flux,
            values.background,
            errors.background,
            errors.place[0],
            errors.place[1],
            errors.widths[0],
            errors.place[2],
            values.widths[2],
            errors.widths[2],
            flags};
  }

 private:
  struct State {
    Spot spot;  // What its neighbours take off.
    std::array<Index, 3> reach = {};
    std::vector<Index> neighbours;
    std::optional<FittedSpot> fitted;
    Index flags = 0;
    std::array<double, 3> roughness = {NAN, NAN, NAN};  // Of the residuals.
  };

  bool may_be_blurred() const { return std::ranges::max(input_.blurred); }

  // From the residuals, as in the image itself spots would add to it.
  void measure_likeness() {
    constexpr double kMostLikeness = 0.97;
    constexpr double kStep = 0.002;
    for (int axis = 0; axis < 3; ++axis) {
      // The first differences are the less sure of the two, so they are what is averaged.
      double count = 0;
      double inverses = 0;
      for (const State& state : states_) {
        if (!(state.roughness[axis] > 0)) continue;
        ++count;
        inverses += 1 / state.roughness[axis];
      }
      const double roughness = count / inverses;
      double& l = likeness_[axis] = input_.blurred[axis] && count > 0 ? kMostLikeness : 0;
      while (l > 0 && 3 - l * (1 + l * (1 + l)) < roughness) l = std::max(l - kStep, 0.0);
    }
  }

  static Index reach_for(double width) {
    return width > 0 ? static_cast<Index>(std::ceil(kWindowWidths * width)) + 1 : 0;
  }

  std::array<Index, 3> pixel_of(Index i) const { return {blobs_[i].x, blobs_[i].y, blobs_[i].z}; }

  void set_window(Index i) {
    State& state = states_[i];
    for (int axis = 0; axis < 3; ++axis) {
      state.reach[axis] = std::max(state.reach[axis], reach_for(state.spot.widths[axis]));
    }
  }

  // As a spot does that is drawn out along z, or is wider than the largest scale.
  bool outgrows_window(Index i) const {
    constexpr double kLeastWidthsInReach = 2.5;
    const State& state = states_[i];
    for (int axis = 0; axis < 3; ++axis) {
      const auto reach = static_cast<double>(state.reach[axis]);
      if (kLeastWidthsInReach * state.spot.widths[axis] > reach) return true;
    }
    return false;
  }

  // A much larger blob is background.
  void add_if_neighbour(Index i, Index other) {
    if (blobs_[other].sigma > kNestingRatio * blobs_[i].sigma) return;
    const Spot& spot = states_[other].spot;
    for (int axis = 0; axis < 3; ++axis) {
      const double gap = std::abs(spot.place[axis] - static_cast<double>(pixel_of(i)[axis])) -
                         static_cast<double>(states_[i].reach[axis]);
      if (gap > kSpotWidths * spot.widths[axis]) return;
    }
    states_[i].neighbours.push_back(other);
  }

  void find_neighbours() {
    constexpr double kRadii = 8;  // Of the larger, to the far side of both.
    DiscGrid grid(blobs_);
    for (Index i = 0; i < std::ssize(blobs_); ++i) {
      const Disc& disc = grid.disc_of(i);
      grid.any_near(disc, kRadii, [&](const Disc& other) {
        if (std::pair(other.radius, other.blob) >= std::pair(disc.radius, i)) return false;
        add_if_neighbour(i, other.blob);
        add_if_neighbour(other.blob, i);
        return false;
      });
    }
  }

  // Returns whether it moved by enough to matter to a neighbour.
  bool take_fit(Index i) {
    constexpr double kPartOfError = 0.05;
    constexpr double kPartOfValue = 1e-3;
    State& state = states_[i];
    if (!state.fitted) return false;
    const auto& [now, errors] = *state.fitted;
    const Spot before = std::exchange(state.spot, now);
    const auto differs = [](double change, double error, double size) {
      return std::abs(change) > std::max(kPartOfError * error, kPartOfValue * std::abs(size));
    };
    bool moved = differs(now.flux - before.flux, errors.flux, now.flux);
    for (int axis = 0; axis < 3; ++axis) {
      moved |= differs(now.place[axis] - before.place[axis], errors.place[axis], now.widths[axis]);
    }
    return moved;
  }

  Window window_of(Index i) const {
    Window window{.extent = {}, .likeness = likeness_};
    for (int axis = 0; axis < 3; ++axis) {
      window.extent[axis] = Rows{pixel_of(i)[axis], 1}.grown(states_[i].reach[axis], sizes_[axis]);
    }
    return window;
  }

  // Groups lie in the same rows and planes, and have few enough pixels for a thread to hold.
  void fit_some(const std::vector<Index>& which) {
    constexpr Index kBandRows = 32;
    constexpr Index kBandPlanes = 16;
    constexpr Index kMostPixels = 1 << 20;
    const Index most = std::min(kMostPixels, job_.memory() / (4 * 8 * job_.threads()));
    std::map<std::pair<Index, Index>, std::vector<Index>> bands;
    for (const Index i : which) {
      bands[{blobs_[i].z / kBandPlanes, blobs_[i].y / kBandRows}].push_back(i);
    }
    std::vector<std::vector<Index>> groups;
    for (const auto& [place, members] : bands) {
      Index held = most;
      for (const Index i : members) {
        const auto [x, y, z] = window_of(i).extent;
        held += x.count * y.count * z.count;
        if (held > most) {
          groups.emplace_back();
          held = x.count * y.count * z.count;
        }
        groups.back().push_back(i);
      }
    }
    job_.parallel_for(std::ssize(groups), [&](Index i, int /*worker*/) { fit_group(groups[i]); });
  }

  void fit_group(const std::vector<Index>& members) {
    std::vector<Window> windows;
    windows.reserve(members.size());
    for (const Index i : members) windows.push_back(window_of(i));
    cut(windows);
    for (std::size_t j = 0; j < members.size(); ++j) {
      State& state = states_[members[j]];
      Window& window = windows[j];
      state.flags = 0;
      for (int axis = 0; axis < 3; ++axis) {
        if (window.extent[axis].count <= 2 * state.reach[axis]) state.flags |= BlobFit::kIncomplete;
      }
      for (double& pixel : window.pixels) {
        if (!std::isfinite(pixel)) state.flags |= BlobFit::kIncomplete;
        if (!std::isfinite(pixel) || pixel < input_.saturation) continue;
        state.flags |= BlobFit::kSaturated;
        pixel = NAN;
      }
      for (const Index other : state.neighbours) window.subtract(states_[other].spot);
      state.fitted = fit_among_lone_pixels(window, state.spot, lone_in(window));
      if (!state.fitted || !may_be_blurred()) continue;
      window.subtract(state.fitted->values);
      state.roughness = window.roughness();
    }
  }

  // As indices of the window's pixels.
  std::vector<Index> lone_in(const Window& window) const {
    std::vector<Index> lone;
    const auto [x, y, z] = window.extent;
    for (Index row = 0; input_.lone && row < y.count * z.count; ++row) {
      const Index frame = input_.planes.first + z.first + row / y.count;
      const Index start = (y.first + row % y.count) * sizes_[0] + x.first;
      for (const auto& patch : input_.lone->patches(frame, {start, x.count}))
        lone.push_back(row * x.count + patch.place - start);
    }
    return lone;
  }

  void cut(std::vector<Window>& windows) const {
    constexpr Index kRowsAtOnce = 16;
    RowReader reader(input_.image, PixelType::float64);
    std::map<std::pair<Index, Index>, std::vector<Window*>> strips;
    for (Window& window : windows) {
      const auto [x, y, z] = window.extent;
      window.pixels.reserve(x.count * y.count * z.count);
      for (Index plane = z.first; plane < z.end(); ++plane) {
        for (Index strip = y.first / kRowsAtOnce; strip * kRowsAtOnce < y.end(); ++strip) {
          strips[{plane, strip}].push_back(&window);
        }
      }
    }
    for (const auto& [place, takers] : strips) {
      const Rows strip = Rows{place.second * kRowsAtOnce, kRowsAtOnce}.grown(0, sizes_[1]);
      Index first = strip.end();
      Index end = strip.first;
      for (const Window* window : takers) {
        first = std::min(first, std::max(window->extent[1].first, strip.first));
        end = std::max(end, std::min(window->extent[1].end(), strip.end()));
      }
      const auto rows =
          reader.read(input_.planes.first + place.first, {first, end - first}).as<const double>();
      for (Window* window : takers) {
        const auto [x, y, z] = window->extent;
        for (Index row = std::max(y.first, first); row < std::min(y.end(), end); ++row) {
          const double* from = rows.row(row - first) + x.first;
          window->pixels.insert(window->pixels.end(), from, from + x.count);
        }
      }
    }
  }

  const Job& job_;
  FitInput input_;
  std::array<Index, 3> sizes_;
  std::array<double, 3> likeness_ = {};
  const std::vector<Blob>& blobs_;
  std::vector<State> states_;
};

}  // namespace

std::vector<BlobFit> fit_blobs(const Job& job, const FitInput& input, std::vector<Blob>& blobs) {
  std::vector<BlobFit> fits;
  if (blobs.empty()) return fits;
  Fitting fitting(job, input, blobs);
  fitting.run();
  fits.reserve(blobs.size());
  for (Index i = 0; i < std::ssize(blobs); ++i) fits.push_back(fitting.result(i, blobs[i]));
  return fits;
}

}  // namespace etendue::spots
