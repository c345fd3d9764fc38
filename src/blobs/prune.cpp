#include "blobs/prune.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <tuple>

#include "blobs/disc_grid.hpp"
#include "blobs/refine.hpp"

namespace etendue::spots {
namespace {

constexpr double kRingRadii = 4.3;  // Further out, a spot gives a thousandth of its response.

// The part of the smaller disc that two share, if they are nearer than the sum of their radii.
double shared_part(double distance, double large, double small) {
  if (distance <= large - small) return 1;
  const auto segment = [&](double own, double other) {
    const double cosine = std::clamp(
        (distance * distance + own * own - other * other) / (2 * distance * own), -1., 1.);
    return own * own * (std::acos(cosine) - cosine * std::sqrt(1 - cosine * cosine));
  };
  return (segment(large, small) + segment(small, large)) / (std::numbers::pi * small * small);
}

// The same for balls.
double shared_volume(double distance, double large, double small) {
  if (distance <= large - small) return 1;
  const double lens = large + small - distance;
  return lens * lens *
         (distance * (distance + 2 * (large + small)) - 3 * (large - small) * (large - small)) /
         (16 * distance * small * small * small);
}

// Lengths along y and z as the lengths along x that they stand for, in the shape of a blob.
struct Metric {
  Metric(const Blob& blob, double drawn_out)
      : y(blob.sigma / blob.sigma_y),
        z(blob.sigma_z > 0 ? blob.sigma / (blob.sigma_z * drawn_out) : 0) {}

  double squared_distance(const Disc& one, const Disc& other) const {
    const double dx = other.x - one.x;
    const double dy = (other.y - one.y) * y;
    const double dz = (other.z - one.z) * z;
    return dx * dx + dy * dy + dz * dz;
  }

  double y;
  double z;
};

std::vector<Index> turns_of(const std::vector<Blob>& blobs, BlobKeep keep) {
  std::vector<Index> turns(blobs.size());
  std::iota(turns.begin(), turns.end(), 0);
  if (keep == BlobKeep::stronger) return turns;
  std::map<double, std::vector<Index>> by_sigma;
  for (const Index i : turns) by_sigma[blobs[i].sigma].push_back(i);
  auto next = turns.rbegin();
  for (const auto& [sigma, members] : by_sigma)
    next = std::copy(members.begin(), members.end(), next);
  return turns;
}

// The response at the place and scale of `at` to the Gaussian spot that `spot` stands for, and to
// its mirror images in the nearest edges.
double response_to(const Blob& spot, const Blob& at, const Shape& shape) {
  const auto offsets = [](double from, Index to, Index size) {
    const double image = (2 * to < size ? -1 : 2 * static_cast<double>(size) - 1) - from;
    return std::array{from - static_cast<double>(to), image - static_cast<double>(to)};
  };
  const auto across = offsets(spot.x_refined, at.x, shape.width);
  const auto down = offsets(spot.y_refined, at.y, shape.height);
  const auto deep = offsets(spot.z_refined, at.z, shape.frames);
  double sum = 0;
  for (int i = 0; i < (at.sigma_z > 0 ? 8 : 4); ++i) {
    sum += response_to_spot(scale_of(at), spot_widths(spot),
                            {across[i % 2], down[i / 2 % 2], deep[i / 4]});
  }
  return spot_height(spot) * sum;
}

// Drops each blob of which half is `explained`, or so much that the rest is too weak.
void drop_explained(std::vector<Blob>& blobs, const std::vector<double>& explained,
                    const Threshold& threshold) {
  constexpr double kMargin = 1.5;  // Spots are not exactly Gaussian, nor exactly measured.
  std::size_t kept = 0;
  for (std::size_t i = 0; i < blobs.size(); ++i) {
    const double part = explained[i] / blobs[i].response;
    const double rest = std::abs(blobs[i].response) * (1 - kMargin * part);
    if (part <= 0 || (part < 0.5 && rest > threshold(blobs[i]))) blobs[kept++] = blobs[i];
  }
  blobs.resize(kept);
}

}  // namespace

void sort_blobs(std::vector<Blob>& blobs) {
  const auto key = [](const Blob& blob) {
    return std::tuple(blob.z, blob.y, blob.x, blob.scale, blob.sigma);
  };
  // Blobs are too large to move about.
  std::vector<std::pair<double, const Blob*>> order;
  order.reserve(blobs.size());
  for (const Blob& blob : blobs) order.emplace_back(std::abs(blob.response), &blob);
  std::ranges::sort(order, [&](const auto& a, const auto& b) {
    return a.first != b.first ? a.first > b.first : key(*a.second) < key(*b.second);
  });
  std::vector<Blob> sorted;
  sorted.reserve(blobs.size());
  for (const auto& [strength, blob] : order) sorted.push_back(*blob);
  blobs = std::move(sorted);
}

void drop_gaps(std::vector<Blob>& blobs, const Shape& shape, const Threshold& threshold) {
  if (blobs.empty()) return;
  DiscGrid grid(blobs);
  std::vector<double> explained(blobs.size());
  for (Index i = 0; i < std::ssize(blobs); ++i) {
    const Disc& disc = grid.disc_of(i);
    const Metric metric(blobs[i], 1);
    grid.any_near(disc, kRingRadii, [&](const Disc& other) {
      if (other.dark == disc.dark) return false;
      if (std::tie(other.radius, other.dark) > std::tie(disc.radius, disc.dark)) return false;
      if (metric.squared_distance(disc, other) > std::pow(kRingRadii * disc.radius, 2))
        return false;
      const auto [stronger, weaker] = std::minmax(disc.blob, other.blob);
      explained[weaker] += response_to(blobs[stronger], blobs[weaker], shape);
      return false;
    });
  }
  drop_explained(blobs, explained, threshold);
}

void drop_groups(std::vector<Blob>& blobs, const Shape& shape, const Threshold& threshold) {
  if (blobs.empty()) return;
  DiscGrid grid(blobs);
  std::vector<double> explained(blobs.size());
  const double smallest = std::ranges::min(blobs, {}, &Blob::sigma).sigma;
  for (Index i = 0; i < std::ssize(blobs); ++i) {
    if (blobs[i].sigma <= kNestingRatio * smallest) continue;
    const Disc& disc = grid.disc_of(i);
    const Metric metric(blobs[i], 1);
    grid.any_near(disc, 1, [&](const Disc& other) {
      if (other.dark != disc.dark || disc.radius <= kNestingRatio * other.radius) return false;
      if (metric.squared_distance(disc, other) > disc.radius * disc.radius) return false;
      explained[i] += response_to(blobs[other.blob], blobs[i], shape);
      explained[other.blob] += response_to(blobs[i], blobs[other.blob], shape);
      return false;
    });
  }
  drop_explained(blobs, explained, threshold);
}

// Of two discs the larger looks for the smaller, so no search goes further than its own diameter.
void prune_blobs(std::vector<Blob>& blobs, const Pruning& rule) {
  const BlobKeep keep = rule.keep;
  if (blobs.empty() || rule.overlap >= 1) return;
  DiscGrid grid(blobs);
  for (const Index turn : turns_of(blobs, keep)) {
    Disc& disc = grid.disc_of(turn);
    if (disc.fate == Fate::goes) continue;
    const Metric metric(blobs[turn], rule.drawn_out);
    const auto shared = metric.z > 0 ? shared_volume : shared_part;
    const auto conflicts = [&](const Disc& other) {
      if (other.radius > disc.radius) return false;
      if (keep == BlobKeep::larger && other.dark != disc.dark) return false;
      if (rule.nests && disc.radius > kNestingRatio * other.radius) return false;
      const double squared = metric.squared_distance(disc, other);
      const double reach = disc.radius + other.radius;
      return squared < reach * reach &&
             shared(std::sqrt(squared), disc.radius, other.radius) > rule.overlap;
    };
    const bool beaten =
        keep == BlobKeep::stronger && grid.any_near(disc, 2, [&](const Disc& other) {
          return other.fate == Fate::stays && conflicts(other);
        });
    disc.fate = beaten ? Fate::goes : Fate::stays;
    if (beaten) continue;
    grid.any_near(disc, 2, [&](Disc& other) {
      if (other.fate == Fate::undecided && conflicts(other)) other.fate = Fate::goes;
      return false;
    });
  }
  std::size_t kept = 0;
  for (Index i = 0; i < std::ssize(blobs); ++i) {
    if (grid.disc_of(i).fate == Fate::stays) blobs[kept++] = blobs[i];
  }
  blobs.resize(kept);
}

}  // namespace etendue::spots
