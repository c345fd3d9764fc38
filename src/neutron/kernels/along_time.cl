// Hits that are in one frame and not in its neighbours. along_time.cpp explains each step, and
// agrees to the bit.
#include "neutron/kernels/common.cl"

#define SPAN 64  // Pixels each way that a group judges. All but the outer ring are written.

typedef struct {
  int alike;
  int steps[4];
  float gains[4], offsets[4];
  float least_noise;
  float noise[TABLE_WORDS];
} TimeRule;

typedef struct {
  GLOBAL const PIXEL* pixels;  // Of the frame itself.
  i64 pitch, stride;
  int width, height;
} Frames;

FUNCTION GLOBAL const PIXEL* row_of(Frames f, int step, int y) {
  return f.pixels + (step * f.stride + y * f.pitch);
}

FUNCTION float value_at(GLOBAL const PIXEL* pixel) {
  const float value = (float)*pixel;
  return !FLOATING || known(value) ? value : MISSING;
}

FUNCTION float at(Frames f, int step, int x, int y) {
  return value_at(row_of(f, step, y) + x);
}

// Past the frame's edge it takes the nearest pixel again, so that no load waits for a branch.
FUNCTION float2 extremes_within(Frames f, int step, int x, int y, int reach) {
  float least = MISSING;
  float most = -MISSING;
  for (int dy = -reach; dy <= reach; ++dy) {
    GLOBAL const PIXEL* row = row_of(f, step, min(max(y + dy, 0), f.height - 1));
    UNROLL for (int dx = -reach; dx <= reach; ++dx) {
      const float value = value_at(row + min(max(x + dx, 0), f.width - 1));
      least = fmin(least, value);
      most = fmax(most, value);
    }
  }
  return make_float2(least, most);
}

FUNCTION float2 extremes_round(Frames f, int step, int x, int y) {
  return step == 1 || step == -1 ? extremes_within(f, step, x, y, DRIFT)
                                 : extremes_within(f, step, x, y, 2 * DRIFT);
}

// `neighbours` has a count and four steps for each frame, and a sample is a TimeSample.
KERNEL THREADS(GROUP, 1) void sample_in_time(GLOBAL const PIXEL* RESTRICT pixels, i64 pixels_start,
                                             i64 pixels_pitch, i64 pixels_stride, int width,
                                             int height, int first, int end,
                                             GLOBAL const int* neighbours, GLOBAL float* samples) {
  const u32 i = GROUP_X * GROUP + THREAD_X;
  const int x = (int)((u64)(i * 2654435769u) * width >> 32);
  const int y = (int)((i64)i * height / TIME_SAMPLES);
  if (y < first || y >= end) return;
  const Frames f = {ROW_OF(pixels, GROUP_Y, 0), pixels_pitch, pixels_stride, width, height};
  const int beside = x + SAMPLE_GAP < width ? x + SAMPLE_GAP : max(x - SAMPLE_GAP, 0);
  GLOBAL float* sample = samples + 14 * (GROUP_Y * TIME_SAMPLES + i);
  for (int j = 0; j < 5; ++j) {
    const int step = j == 0 ? 0 : neighbours[5 * GROUP_Y + j];
    sample[2 * j] = at(f, step, x, y);
    sample[2 * j + 1] = at(f, step, beside, y);
    if (j != 1 && j != 2) continue;
    const float2 extremes = extremes_round(f, step, x, y);
    sample[9 + j] = extremes.x;
    sample[11 + j] = extremes.y;
  }
}

typedef struct {
  int steps[4];
  float gains[4], offsets[4];
} Witnesses;

typedef struct {
  float pixel, low, high;
} Comparison;

FUNCTION Comparison compare(Frames f, Witnesses w, int x, int y) {
  float v[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) v[i] = at(f, w.steps[i], x, y) * w.gains[i] + w.offsets[i];
  const float a = fmax(fmin(v[0], v[1]), fmin(v[2], v[3]));
  const float b = fmin(fmax(v[0], v[1]), fmax(v[2], v[3]));
  const float pixel = at(f, 0, x, y);
  const bool stuck = (pixel == at(f, w.steps[0], x, y)) & (pixel == at(f, w.steps[1], x, y));
  const Comparison c = {stuck ? MISSING : pixel, fmin(a, b), fmax(a, b)};
  return c;
}

FUNCTION bool is_seed(Frames f, Witnesses w, GLOBAL const TimeRule* rule, float sigmas, int x,
                      int y) {
  const Comparison c = compare(f, w, x, y);
  const float noise = full_noise_at(rule->noise, 0.5f * c.low + 0.5f * c.high);
  if (!(c.pixel - c.high > sigmas * noise)) return false;
  for (int i = 0; i < 2; ++i) {
    const float most =
        extremes_round(f, rule->steps[i], x, y).y * rule->gains[i] + rule->offsets[i];
    const float margin = DRIFT_MARGIN * fmax(most - c.high, 0.0f);
    if (c.pixel - most > OVER_DRIFT * sigmas * noise + margin) return true;
  }
  return false;
}

// Of each row from `top`, a bit for each whose pixel may be a seed. With no branch among
// four of them, their loads are under way at once. More would take too many registers.
FUNCTION u64 find_suspects(Frames f, Witnesses w, float least, int x, int top, int end) {
  u64 suspects = 0;
#pragma unroll 1
  for (int part = 0; part < SPAN; part += 4) {
    u32 found = 0;
    UNROLL for (int i = 0; i < 4; ++i) {
      const int y = top + part + i;
      const int known_row = min(max(y, 0), min(end, f.height - 1));
      const Comparison c = compare(f, w, x, known_row);
      found |= (u32)((y == known_row) & (c.pixel < MISSING) & (c.pixel - c.high > least)) << i;
    }
    suspects |= (u64)found << part;
  }
  return suspects;
}

// Lists these rows of this thread's column. The group then shares them out, so that the few pixels
// that take long fill few warps.
FUNCTION void list_pixels(u64 rows, IN_SHARED u32* count, IN_SHARED u16* list) {
  if (rows == 0) return;
  u32 at = atomic_add(count, (u32)(popcount((u32)rows) + popcount((u32)(rows >> 32))));
  while (rows) {
    const int row = rows >> 32 ? 63 - clz((u32)(rows >> 32)) : 31 - clz((u32)rows);
    rows ^= (u64)1 << row;
    list[at++] = (u16)(THREAD_X * SPAN + row);
  }
}

// `cleaned` and `spots` have been through despeckle.cl, for their hot pixels. Groups go through the
// frames first, so that those which read the same pixels run together. They are small, as their
// lists are short and all their warps wait for those.
KERNEL THREADS(SPAN, 1) void replace_hits(
    GLOBAL const PIXEL* RESTRICT pixels, i64 pixels_start, i64 pixels_pitch, i64 pixels_stride,
    GLOBAL PIXEL* RESTRICT cleaned, i64 cleaned_start, i64 cleaned_pitch, i64 cleaned_stride,
    GLOBAL u8* RESTRICT spots, i64 spots_start, i64 spots_pitch, i64 spots_stride,
    GLOBAL u32* changed, int frames, int width, int height, int first, int end, int own_first,
    int own_end, float sigmas, GLOBAL const int* RESTRICT rules) {
  SHARED u32 seeds[SPAN * SPAN / 32];  // A bit for each pixel, by columns.
  SHARED u16 list[SPAN * SPAN];
  SHARED u32 counts[3];  // Of two lists, and of the pixels that changed.
  const int frame = GROUP_X % frames;
  GLOBAL const TimeRule* rule = (GLOBAL const TimeRule*)rules + frame;
  const Frames f = {ROW_OF(pixels, frame, 0), pixels_pitch, pixels_stride, width, height};
  const int left = GROUP_X / frames * (SPAN - 2) - 1;
  const int top = first + GROUP_Y * (SPAN - 2) - 1;
  const bool inside = rule->alike && left + THREAD_X >= 0 && left + THREAD_X < width;
  Witnesses w;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    w.steps[i] = rule->steps[i];
    w.gains[i] = rule->gains[i];
    w.offsets[i] = rule->offsets[i];
  }
  seeds[THREAD_X] = seeds[SPAN + THREAD_X] = 0;
  if (THREAD_X < 3) counts[THREAD_X] = 0;
  BARRIER();
  if (inside) {
    const float least = sigmas * rule->least_noise;
    list_pixels(find_suspects(f, w, least, left + THREAD_X, top, end), counts, list);
  }
  BARRIER();
  for (u32 i = THREAD_X; i < counts[0]; i += SPAN) {
    const int place = list[i];
    if (is_seed(f, w, rule, sigmas, left + place / SPAN, top + place % SPAN))
      atomic_or(&seeds[place / 32], 1u << place % 32);
  }
  BARRIER();
  if (inside && THREAD_X > 0 && THREAD_X < SPAN - 1) {
    IN_SHARED const u32* own = seeds + 2 * THREAD_X;
    const u64 beside = (u64)(own[-1] | own[1] | own[3]) << 32 | (own[-2] | own[0] | own[2]);
    list_pixels(beside | beside << 1 | beside >> 1, counts + 1, list);
  }
  BARRIER();
  for (u32 i = THREAD_X; i < counts[1]; i += SPAN) {
    const int x = left + list[i] / SPAN;
    const int y = top + list[i] % SPAN;
    if (y == top || y == top + SPAN - 1 || y >= end) continue;
    const Comparison c = compare(f, w, x, y);
    if (!(c.pixel < MISSING && c.high < MISSING)) continue;
    const float value = 0.5f * c.low + 0.5f * c.high;
    const float noise = full_noise_at(rule->noise, value);
    if (!(c.pixel - c.high > SKIRT * noise || c.low - c.pixel > sigmas * noise)) continue;
    GLOBAL PIXEL* out = ROW_OF(cleaned, frame, y) + x;
    const bool fresh = *out == f.pixels[y * f.pitch + x];
    *out = as_pixel(FLOATING ? value : fmin(fmax(rint(value), LOWEST), (float)LARGEST));
    if (y < own_first || y >= own_end) continue;
    if (fresh) atomic_add(&counts[2], 1u);
    if (spots) ROW_OF(spots, frame, y)[x] = 1;
  }
  BARRIER();
  if (THREAD_X == 0 && counts[2]) atomic_add(&changed[frame * COUNT_STRIDE], counts[2]);
}
