// The rule for a frame alone. A dense pass lists the pixels that stand out; ever dearer tests then
// thin the list, with a listed pixel in each lane. kernels/auto.cl is the same rule for one pixel.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "neutron/spots/auto_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "neutron/spots/patch-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::neutron::HWY_NAMESPACE {
namespace {

using namespace rule;

// The brightest of four lines through each pixel, each as dark as its darker end.
template <class Read>
HWY_INLINE Floats background(const Read& at) {
  return hn::Max(hn::Max(hn::Min(at(3, 0), at(-3, 0)), hn::Min(at(0, 3), at(0, -3))),
                 hn::Max(hn::Min(at(3, 3), at(-3, -3)), hn::Min(at(3, -3), at(-3, 3))));
}

void list_candidates(const Plan& plan, const NoiseTable& table, Patch& patch, PatchList& list) {
  const Floats sigmas = all(plan.sigmas);
  const Floats least = all(*std::min_element(table.cells.begin(), table.cells.end()));
  for (int y = 0; y < patch.height; ++y) {
    patch.look_ahead();
    for (int x = 0; x < patch.width; x += kLanes) {
      const float* centre = patch.pixels.at(x, y);
      const auto at = [centre](int dx, int dy)
                          HWY_ATTR { return load(centre + (dy * kPatchPitch + dx)); };
      const auto across = [&](int dy) HWY_ATTR {
        return hn::Max(hn::Max(at(-1, dy), at(0, dy)), at(1, dy));
      };
      const Floats level = background(at);
      const Floats peak = hn::Sub(hn::Max(hn::Max(across(-1), across(0)), across(1)), level);
      if (hn::AllFalse(kFloats, hn::Gt(peak, hn::Mul(sigmas, least)))) continue;
      const Floats noise = noise_at(table, level);
      const Flags bright = hn::Gt(hn::Sub(at(0, 0), level), hn::Mul(all(kSkirt), noise));
      list_flagged(hn::And(bright, hn::Gt(peak, hn::Mul(sigmas, noise))), patch, x, y, list);
    }
  }
}

// The lower median of the four pixels, three and four away each side, on the most even line.
HWY_INLINE Floats value_along_evenest_line(const float* pixels, Ints places) {
  Floats narrowest = all(kMissing);
  Floats value = all(kMissing);
  for (int i = 0; i < kRing / 2; ++i) {
    const Floats a = gather(pixels, places, ring_offset(i, 3));
    const Floats b = gather(pixels, places, ring_offset(i, 4));
    const Floats c = gather(pixels, places, ring_offset(i + kRing / 2, 3));
    const Floats d = gather(pixels, places, ring_offset(i + kRing / 2, 4));
    const Floats low[] = {hn::Min(a, b), hn::Min(c, d)};
    const Floats high[] = {hn::Max(a, b), hn::Max(c, d)};
    const Floats range = hn::Sub(hn::Max(high[0], high[1]), hn::Min(low[0], low[1]));
    const Flags better = hn::Lt(range, narrowest);
    narrowest = hn::IfThenElse(better, range, narrowest);
    value =
        hn::IfThenElse(better, hn::Min(hn::Max(low[0], low[1]), hn::Min(high[0], high[1])), value);
  }
  return value;
}

// The brightest pixel that is not missing in each 3x3 square; of equals, the first.
HWY_INLINE Ints climb(const float* pixels, Ints places) {
  Floats brightest = all(-kMissing);
  Ints peaks = places;
  for (int i = 0; i < 9; ++i) {
    const Ints there = hn::Add(places, hn::Set(kInts, (i / 3 - 1) * kPatchPitch + i % 3 - 1));
    const Floats value = gather(pixels, there);
    const Flags better = hn::And(hn::Gt(value, brightest), hn::Lt(value, all(kMissing)));
    brightest = hn::IfThenElse(better, value, brightest);
    peaks = hn::IfThenElse(hn::RebindMask(kInts, better), there, peaks);
  }
  return peaks;
}

// The level that the brightest path keeps, going `forward` and at most one `aside` at each step.
Floats path_level(const float* pixels, Ints places, int forward, int aside) {
  Floats best[2 * kPathLength + 3];
  std::fill_n(best, 2 * kPathLength + 3, all(kMissing));
  for (int step = kPathLength; step > 0; --step) {
    const float* first = pixels + step * (forward - aside);
    for (int i = 0; i <= 2 * step; ++i) {
      const Floats onward = hn::Max(hn::Max(best[i], best[i + 1]), best[i + 2]);
      best[i] = hn::Min(onward, gather(first + i * aside, places));
    }
  }
  return hn::Max(hn::Max(best[0], best[1]), best[2]);
}

// How far each peak stands above any line through it; or minus infinity, if that is not clear of
// the line's noise and of the texture round it.
Floats clear_heights(const float* pixels, Ints peaks, const NoiseTable& table, float sigmas) {
  const Floats line = hn::Max(hn::Max(path_level(pixels, peaks, 1, kPatchPitch),
                                      path_level(pixels, peaks, -1, kPatchPitch)),
                              hn::Max(path_level(pixels, peaks, kPatchPitch, 1),
                                      path_level(pixels, peaks, -kPatchPitch, 1)));
  // At a bright edge the background may be the dark side, whose noise is not the peak's.
  const Floats noise = full_noise_at(table, line);
  Floats brightest[kSurroundRank];
  std::fill_n(brightest, kSurroundRank, all(-kMissing));
  Floats roughness[kRing];
  for (int i = 0; i < kRing; ++i) {
    Floats far = gather(pixels, peaks, ring_offset(i, 6));
    roughness[i] = hn::Abs(hn::Sub(far, gather(pixels, peaks, ring_offset(i, 3))));
    for (Floats& kept : brightest) {
      const Floats lesser = hn::Min(kept, far);
      kept = hn::Max(kept, far);
      far = lesser;
    }
  }
  const Floats contrast = hn::Sub(line, hn::Min(line, brightest[kSurroundRank - 1]));
  const Floats height =
      hn::Sub(gather(pixels, peaks), hn::Add(line, hn::Mul(all(kLineMargin), contrast)));
  Floats smooth = all(0);
  for (const Floats& rough : roughness) {
    const Flags above = hn::Gt(height, hn::Mul(all(sigmas * kTexture), rough));
    smooth = hn::Add(smooth, hn::IfThenElseZero(above, all(1)));
  }
  const Flags clear =
      hn::And(hn::Gt(height, hn::Mul(all(sigmas), noise)), hn::Ge(smooth, all(0.5F * kRing)));
  return hn::IfThenElse(clear, height, all(-kMissing));
}

// A hot pixel, or a clump of three, is sharper than anything that the optics can show.
Flags are_sharp(const float* pixels, Ints peaks) {
  const auto at = [&](int dx, int dy) HWY_ATTR { return gather(pixels, peaks, {dx, dy}); };
  Floats brightest[] = {all(-kMissing), all(-kMissing), all(-kMissing)};
  for (int i = 0; i < 9; ++i) {
    if (i == 4) continue;
    Floats value = at(i % 3 - 1, i / 3 - 1);
    for (Floats& kept : brightest) {
      const Floats lesser = hn::Min(kept, value);
      kept = hn::Max(kept, value);
      value = lesser;
    }
  }
  return hn::Gt(hn::Sub(at(0, 0), brightest[2]),
                hn::Mul(all(kSharpness), hn::Sub(brightest[2], background(at))));
}

void find_by_noise(const Plan& plan, const NoiseTable& table, bool hot_only, Patch& patch) {
  patch.extend(plan.edge);
  const float* pixels = patch.pixels.at();
  PatchList& candidates = patch.lists[0];
  PatchList& peaks = patch.lists[1];
  list_candidates(plan, table, patch, candidates);
  candidates.pad();

  // Along an edge or a line most candidates are as bright as their replacement, and end here.
  // The rest wait in the list of fixes, their noise in the response and their peak's number among
  // the candidates, for a verdict on that peak. The pixels of a spot share one.
  const auto number_of = [&](std::int32_t place) {
    std::int32_t& number = patch.numbers.at()[place];
    if (number >= peaks.count || peaks.places[number] != place) {
      number = peaks.count;
      peaks.add(place);
    }
    return number;
  };
  for (int first = 0; first < candidates.count; first += kLanes) {
    const Ints places = hn::LoadU(kInts, &candidates.places[first]);
    const Floats level = background([&](int dx, int dy) HWY_ATTR {
      return gather(pixels, places, {dx, dy});
    });
    const Floats noise = full_noise_at(table, level);
    const Floats pixel = gather(pixels, places);
    const Floats value = value_along_evenest_line(pixels, places);
    const Ints top = climb(pixels, places);
    Flags kept = hn::Gt(hn::Sub(pixel, hn::Max(value, level)), hn::Mul(all(kSkirt), noise));
    kept = hn::And(kept, hn::Lt(pixel, all(kMissing)));
    kept = hn::And(kept,
                   hn::Gt(hn::Sub(gather(pixels, top), level), hn::Mul(all(plan.sigmas), noise)));
    if (hot_only && !hn::AllFalse(kFloats, kept)) kept = hn::And(kept, are_sharp(pixels, top));
    std::int32_t tops[kLanes];
    float values[kLanes];
    float noises[kLanes];
    hn::StoreU(top, kInts, tops);
    hn::StoreU(value, kFloats, values);
    hn::StoreU(noise, kFloats, noises);
    for (auto bits = bits_of(kFloats, kept, candidates.count - first); bits != 0;
         bits &= bits - 1) {
      const int lane = std::countr_zero(bits);
      const std::size_t waiting = patch.fixes.size();
      patch.fixes.push_back({candidates.places[first + lane], values[lane]});
      patch.response.cells[waiting] = noises[lane];
      candidates.places[waiting] = number_of(tops[lane]);
    }
  }
  peaks.pad();

  patch.heights.resize(peaks.count + kLanes);
  for (int first = 0; first < peaks.count; first += kLanes) {
    hn::StoreU(clear_heights(pixels, hn::LoadU(kInts, &peaks.places[first]), table, plan.sigmas),
               kFloats, &patch.heights[first]);
  }
  std::size_t confirmed = 0;
  for (std::size_t i = 0; i < patch.fixes.size(); ++i) {
    if (patch.heights[candidates.places[i]] > plan.sigmas * patch.response.cells[i])
      patch.fixes[confirmed++] = patch.fixes[i];
  }
  patch.fixes.resize(confirmed);
  candidates.count = peaks.count = 0;
}

}  // namespace
}  // namespace etendue::neutron::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etendue::neutron {

HWY_EXPORT(find_by_noise);

void find_spots_by_noise(const Plan& plan, const NoiseTable& noise, bool hot_only, Patch& patch) {
  HWY_DYNAMIC_DISPATCH(find_by_noise)(plan, noise, hot_only, patch);
}

}  // namespace etendue::neutron
#endif
