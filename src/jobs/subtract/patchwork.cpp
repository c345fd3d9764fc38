#include "jobs/subtract/patchwork.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>

#include "core/rows.hpp"

namespace etendue::jobs {
namespace {

constexpr Index kMemoryPartsOfPatch = 16;  // Its five maps then take a third of a share.

}  // namespace

Patchwork::Patchwork(const Job& job, const Shape& shape, const DifferenceMaps& whole,
                     PixelType variance_type, Index count)
    : job_(job),
      shape_(shape),
      sinks_{whole.outputs.difference, whole.outputs.variance, whole.outputs.mask,
             whole.outputs.matched, whole.score},
      types_{PixelType::float32, variance_type, PixelType::uint8, PixelType::float32,
             PixelType::float32},
      room_(engine::Room::part_of(job, nullptr, kMemoryPartsOfPatch * count)) {}

Patchwork::Patch& Patchwork::add() {
  Patch& patch = patches_.emplace_back();
  for (std::size_t i = 0; i < sinks_.size(); ++i) {
    if (!sinks_.at(i)) continue;
    patch.pixels.at(i) =
        std::make_unique<engine::Scratch>(shape_, types_.at(i), room_, "a part of the difference");
  }
  const auto& [difference, variance, mask, matched, score] = patch.pixels;
  patch.maps = {{difference.get(), variance.get(), mask.get(), matched.get()}, score.get()};
  patch.difference = difference.get();
  return patch;
}

Index Patchwork::write() const {
  std::atomic<Index> masked = 0;
  for_each_chunk(job_, {0, shape_.height}, 8 * shape_.width, [&](Rows rows, int /*worker*/) {
    Image<double> merged(shape_.width, rows.count);
    Image<double> own(shape_.width, rows.count);
    std::vector<const Patch*> owners(own.size());
    for (const Patch& patch : patches_) {
      patch.difference->read(0, rows.first, own.view());
      for (Index i = 0; i < own.size(); ++i) {
        if (!owners[i] && std::isfinite(own.data()[i])) owners[i] = &patch;
      }
    }
    masked += std::ranges::count(owners, nullptr);
    for (std::size_t map = 0; map < sinks_.size(); ++map) {
      if (!sinks_.at(map)) continue;
      for (const Patch& patch : patches_) {
        patch.pixels.at(map)->read(0, rows.first, own.view());
        for (Index i = 0; i < own.size(); ++i) {
          if (&patch == &patches_.front() || owners[i] == &patch) merged.data()[i] = own.data()[i];
        }
      }
      sinks_.at(map)->write(0, rows.first, merged.view());
    }
  });
  return masked;
}

const Patchwork::Patch* Patchwork::owner_of(const Candidate& candidate) const {
  const auto nearest = [](double place, Index size) {
    return std::clamp<Index>(std::lround(place), 0, size - 1);
  };
  Image<float> row(shape_.width, 1);
  for (const Patch& patch : patches_) {
    patch.difference->read(0, nearest(candidate.y, shape_.height), row.view());
    if (std::isfinite(row.data()[nearest(candidate.x, shape_.width)])) return &patch;
  }
  return nullptr;
}

std::vector<Candidate> Patchwork::candidates() const {
  using Row = std::pair<const Patch*, Index>;
  std::vector<Row> forced;
  std::vector<Row> found;
  for (const Patch& patch : patches_) {
    for (Index i = 0; i < std::ssize(patch.candidates); ++i) {
      const Patch* owner = owner_of(patch.candidates[i]);
      if ((patch.candidates[i].flags & Candidate::kForced) == 0) {
        if (!owner || owner == &patch) found.emplace_back(&patch, i);
      } else if (&patch == &patches_.front()) {
        forced.emplace_back(owner ? owner : &patch, i);
      }
    }
  }
  std::ranges::stable_sort(found, std::greater{}, [](const Row& row) {
    return std::abs(row.first->candidates[row.second].snr);
  });
  found.insert(found.begin(), forced.begin(), forced.end());
  std::map<Row, Index> places;
  for (const Row& row : found) places.emplace(row, std::ssize(places));
  std::vector<Candidate> all;
  for (const auto& [patch, i] : found) {
    Candidate& each = all.emplace_back(patch->candidates.at(i));
    const auto partner = places.find({patch, each.partner});
    each.partner = partner == places.end() ? -1 : partner->second;
    if (each.partner < 0) each.dx = each.dy = NAN;
  }
  return all;
}

}  // namespace etendue::jobs
