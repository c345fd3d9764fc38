// The features of sums.hpp, for each tile (GROUP_X) of each channel (GROUP_Y). They are stored as
// [tile][feature][channel][pixel], with a tile's pixels in the order that suits these threads:
// a dot product does not mind. COMPLETE: all features, and not only those for V.
#include "hog/kernels/gradient.cl"

#define PLAIN_FEATURES (COMPLETE ? 9 : 3)
#define ALL_FEATURES (PLAIN_FEATURES + (COMPLETE ? 6 : 4))
#define USABLE_FEATURE 2
#define VALUE_FEATURE 7
#define TILE_INTS 5
#define TILE_SUMS (COMPLETE ? 5 : 3)

// The Level of the tile's pixels that are finite and not masked.
FUNCTION float2 find_level(Input input, int left, int top, int width, int height,
                           IN_SHARED float* shared) {
  float low = LARGEST_FLOAT;
  float high = -LARGEST_FLOAT;
  for (int y = 0; y < height && THREAD_X < width; ++y) {
    const i64 at = (i64)(top + y - input.first_row) * input.pitch + left + THREAD_X;
    const float value = input.pixels[(i64)(top + y) * input.pixel_pitch + left + THREAD_X];
    if (fabs(value) <= LARGEST_FLOAT && (!input.mask || input.mask[at] >= 1.0f)) {
      low = fmin(low, value);
      high = fmax(high, value);
    }
  }
  shared[THREAD_X] = low;
  shared[GROUP + THREAD_X] = high;
  BARRIER();
  for (int i = 0; i < width; ++i) {
    low = fmin(low, shared[i]);
    high = fmax(high, shared[GROUP + i]);
  }
  BARRIER();
  const float centre = low > high ? 0.0f : fmin(fmax(0.0f, low), high);
  return make_float2(centre, fmin(fmax(fmax(high - centre, centre - low), 1e-37f), 1e37f));
}

// One pixel's features, four floats apart.
FUNCTION void describe(Direction d, float2 level, GLOBAL const float* RESTRICT weight, float* to) {
  float w = weight ? *weight : 1.0f;
  const bool usable = d.usable & (w == w);
  const float inverse = inverse_root(d.square);
  d.x *= inverse;
  d.y *= inverse;
  if (!usable) w = d.x = d.y = 0.0f;
  const float cos2 = fma(d.x, d.x, -(d.y * d.y));
  const float sin2 = (d.x + d.x) * d.y;
  const float value = usable ? (d.value - level.x) * (1.0f / level.y) : 0.0f;
  // kCos2t stands for kUsable too, so it must not be zero by chance.
  const float features[] = {
    usable && cos2 == 0.0f ? 1e-18f : cos2,
    sin2,
    0.0f,
#if COMPLETE
    d.x,
    d.y,
    fma(cos2, cos2, -(sin2 * sin2)),
    (cos2 + cos2) * sin2,
    value,
    value * value,
#endif
    w * cos2,
    w * sin2,
    w,
    w * w,
    w * d.x,
    w * d.y
  };
#pragma unroll
  for (int f = 0; f < ALL_FEATURES; ++f) to[4 * f] = features[f];
}

FUNCTION float sum_of_four(const float* all, int feature) {
  return (all[4 * feature] + all[4 * feature + 1]) + (all[4 * feature + 2] + all[4 * feature + 3]);
}

// Of four pixels; returns how many are usable. `plane` is the distance from one feature to the
// next. `sums` are of kCos2t, kSin2t, kValue and kSquare.
FUNCTION int store_features(GLOBAL float4* RESTRICT to, i64 plane, const Direction* pixels,
                            float2 level, GLOBAL const float* RESTRICT weights, float* sums) {
  float all[4 * ALL_FEATURES];
#pragma unroll
  for (int i = 0; i < 4; ++i) describe(pixels[i], level, weights ? weights + i : 0, all + i);
#pragma unroll
  for (int f = 0; f < ALL_FEATURES; ++f) {
    if (f == USABLE_FEATURE || (f >= PLAIN_FEATURES && !weights)) continue;
    to[f * plane] = make_float4(all[4 * f], all[4 * f + 1], all[4 * f + 2], all[4 * f + 3]);
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    sums[i] += sum_of_four(all, i);
#if COMPLETE
    sums[2 + i] += sum_of_four(all, VALUE_FEATURE + i);
#endif
  }
  return (all[0] != 0.0f) + (all[1] != 0.0f) + (all[2] != 0.0f) + (all[3] != 0.0f);
}

// A stride is the distance from one channel of a layer to the next; 0 if one serves them all.
// All layers but the pixels start at row `top` of the padded map. `levels` gets the Level, and then
// the sums of kValue and kSquare.
KERNEL THREADS_AND_GROUPS(GROUP, REACH <= 8 ? 8 : 1) void make_features(
    GLOBAL const int* RESTRICT tiles, int first_tile, int map_width, int map_height, int top,
    int pitch, GLOBAL const float4* RESTRICT taps, int radius, GLOBAL const float* RESTRICT pixels,
    i64 start, int pixel_pitch, int inset, GLOBAL const float* RESTRICT vector_y, i64 stride,
    GLOBAL const float* RESTRICT mask, i64 mask_stride, GLOBAL const float* RESTRICT weights,
    i64 weight_stride, float threshold, int channels, int feature_count, int length,
    GLOBAL float4* RESTRICT features, GLOBAL float* RESTRICT levels, GLOBAL u32* gaps,
    GLOBAL float* RESTRICT tile_moments, GLOBAL u32* unusual) {
  SHARED float4 shared[FILTER_QUADS];
  GLOBAL const int* tile = tiles + (i64)(first_tile + GROUP_X) * TILE_INTS;
  const int left = tile[0], first_row = tile[1], width = tile[2], height = tile[3];
  const Input input = {pixels + (start + GROUP_Y * stride),
                       pixel_pitch,
                       inset,
                       last_of(map_width, inset, radius),
                       last_of(map_height, inset, radius),
                       vector_y ? vector_y + GROUP_Y * stride : 0,
                       mask ? mask + GROUP_Y * mask_stride : 0,
                       top,
                       pitch,
                       threshold};

  float2 level = make_float2(0.0f, 1.0f);
#if COMPLETE
  level =
      find_level(input, left + RADIUS, first_row + RADIUS, width, height, (IN_SHARED float*)shared);
  GLOBAL float* own_level = levels + ((i64)GROUP_X * channels + GROUP_Y) * 4;
  if (THREAD_X < 2) own_level[THREAD_X] = THREAD_X == 0 ? level.x : level.y;
#endif
  const i64 plane = (i64)channels * (length / 4);
  const int runs = (width + RUN - 1) / RUN * ROWS;
  GLOBAL float4* to = features + (i64)GROUP_X * feature_count * plane + GROUP_Y * (length / 4);
  float sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
  int count = 0;
  float2 seen = NONE_SEEN;
  // A tile's features are for a multiple of eight rows, whatever ROWS is.
  for (int y = 0; y < (ROWS == 8 ? height : (height + 7) / 8 * 8); y += ROWS) {
    const int row = first_row + y;
    fetch_ahead(input, left, row, width, height - y, radius);
    seen = stage_columns(input, left, row, width, taps, radius, (IN_SHARED float*)shared, seen);
    BARRIER();
    if (MY_COLUMN < width) {
      Direction run[RUN];
      find_directions(input, width, height - y, taps, radius, (IN_SHARED float*)shared, run);
      seen = see_areas(seen, run);
      const i64 at = GROUP_Y * weight_stride + (i64)(row - top + RADIUS + MY_ROW) * pitch + left +
                     RADIUS + MY_COLUMN;
      const int expected = count + (y + MY_ROW < height ? min(RUN, width - MY_COLUMN) : 0);
#pragma unroll
      for (int i = 0; i < RUN; i += 4) {
        count += store_features(to + (y / ROWS * RUN + i) / 4 * runs + THREAD_X, plane, run + i,
                                level, weights ? weights + at + i : 0, sums);
      }
      if (count < expected && !gaps[GROUP_X]) atomic_or(gaps + GROUP_X, 1u);
    }
    BARRIER();
  }

  report(seen, unusual);

  // Only the first TILE_WIDTH threads have pixels.
  IN_SHARED float* all = (IN_SHARED float*)shared;
  const float mine[] = {sums[0], sums[1], (float)count, sums[2], sums[3]};
#pragma unroll
  for (int i = 0; i < TILE_SUMS; ++i) all[TILE_SUMS * THREAD_X + i] = mine[i];
  BARRIER();
  if (THREAD_X >= TILE_SUMS) return;
  float total = 0.0f;
#pragma unroll 16
  for (int i = 0; i < TILE_WIDTH; ++i) total += all[TILE_SUMS * i + THREAD_X];
  if (THREAD_X < 3) tile_moments[((i64)GROUP_X * channels + GROUP_Y) * 3 + THREAD_X] = total;
#if COMPLETE
  if (THREAD_X >= 3) own_level[THREAD_X - 1] = total;
#endif
}
