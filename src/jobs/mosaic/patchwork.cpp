#include "jobs/mosaic/patchwork.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <tuple>

#include "core/rows.hpp"

namespace etendue::jobs {
namespace {

constexpr Index kMemoryPartsOfPatch = 16;  // Its five maps then take a third of a share.

// A candidate as one patch has it.
struct Sighting {
  const Candidate& candidate() const { return patch->candidates[row]; }

  // The less, the better. Patches are numbered in their order.
  std::pair<bool, Index> rank() const {
    return {(candidate().flags & (Candidate::kEdge | Candidate::kMasked)) != 0, number};
  }

  const Patchwork::Patch* patch;
  Index number;
  Index row;
};

// The best of other patches' sightings of this source. `all` are in the order of y.
const Sighting* best_twin(std::span<const Sighting> all, const Sighting& own, double reach) {
  const Candidate& source = own.candidate();
  const Sighting* best = nullptr;
  for (auto each = std::ranges::lower_bound(all, source.y - reach, {},
                                            [](const Sighting& s) { return s.candidate().y; });
       each != all.end() && each->candidate().y < source.y + reach; ++each) {
    const Candidate& other = each->candidate();
    const bool same = each->patch != own.patch && other.snr * source.snr > 0 &&
                      std::hypot(other.x - source.x, other.y - source.y) < reach;
    if (same && (!best || each->rank() < best->rank())) best = &*each;
  }
  return best;
}

// The two places of a moving object may come from patches of which only one has both.
void settle_partners(std::span<Candidate> all) {
  for (Index i = 0; i < std::ssize(all); ++i) {
    Candidate& own = all[i];
    if (own.partner < 0) continue;
    Candidate& other = all[own.partner];
    if (other.partner < 0)
      std::tie(other.partner, other.dx, other.dy) = std::tie(i, own.dx, own.dy);
    if (other.partner != i) own.partner = -1;
  }
  for (Candidate& each : all) {
    if (each.partner < 0) each.dx = each.dy = NAN;
  }
}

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

const Patchwork::Patch* Patchwork::owner_of(const Candidate& candidate, double fwhm) const {
  constexpr double kClearInFwhm = 1.5;
  const auto nearest = [](double place, Index size) {
    return std::clamp<Index>(std::lround(place), 0, size - 1);
  };
  Image<float> row(shape_.width, 1);
  const auto has_square = [&](const Patch& patch, double reach) {
    return std::ranges::all_of(std::array{0.0, -reach, reach}, [&](double dy) {
      patch.difference->read(0, nearest(candidate.y + dy, shape_.height), row.view());
      return std::ranges::all_of(std::array{0.0, -reach, reach}, [&](double dx) {
        return std::isfinite(row.data()[nearest(candidate.x + dx, shape_.width)]);
      });
    });
  };
  for (const double reach : {std::ceil(kClearInFwhm * fwhm), 0.0}) {
    for (const Patch& patch : patches_) {
      if (has_square(patch, reach)) return &patch;
    }
  }
  return nullptr;
}

std::vector<Candidate> Patchwork::candidates(double fwhm) const {
  using Row = std::pair<const Patch*, Index>;
  std::vector<Row> forced;
  std::vector<Sighting> sightings;
  for (Index number = 0; number < std::ssize(patches_); ++number) {
    const Patch& patch = patches_[number];
    for (Index i = 0; i < std::ssize(patch.candidates); ++i) {
      if ((patch.candidates[i].flags & Candidate::kForced) == 0) {
        sightings.push_back({&patch, number, i});
      } else if (number == 0) {
        const Patch* owner = owner_of(patch.candidates[i], fwhm);
        forced.emplace_back(owner ? owner : &patch, i);
      }
    }
  }
  std::ranges::stable_sort(sightings, {}, [](const Sighting& each) { return each.candidate().y; });
  std::vector<Row> found;
  std::map<Row, Row> replaced;
  for (const Sighting& each : sightings) {
    const Sighting* twin = best_twin(sightings, each, fwhm / 2);
    const Patch* owner = twin ? nullptr : owner_of(each.candidate(), fwhm);
    if (twin && twin->rank() < each.rank()) {
      replaced[{each.patch, each.row}] = {twin->patch, twin->row};
    } else if (!owner || owner == each.patch) {
      found.emplace_back(each.patch, each.row);
    }
  }
  std::ranges::stable_sort(found, std::greater{}, [](const Row& row) {
    return std::abs(row.first->candidates[row.second].snr);
  });
  found.insert(found.begin(), forced.begin(), forced.end());
  std::map<Row, Index> places;
  for (const Row& row : found) places.emplace(row, std::ssize(places));
  for (const auto& [row, better] : replaced) {
    if (places.contains(better)) places.emplace(row, places.at(better));
  }
  std::vector<Candidate> all;
  for (const auto& [patch, i] : found) {
    Candidate& each = all.emplace_back(patch->candidates.at(i));
    const auto partner = places.find({patch, each.partner});
    each.partner = partner == places.end() ? -1 : partner->second;
  }
  settle_partners(all);
  return all;
}

}  // namespace etendue::jobs
