// The features of sums.hpp, for each tile (GROUP_X) of each channel (GROUP_Y). They are stored as
// [tile][feature][channel][pixel], with a tile's pixels in the order that suits these threads:
// a dot product does not mind. COMPLETE: all features, and not only those for V.
#include "hog/kernels/gradient.cl"

#define PLAIN_FEATURES (COMPLETE ? 9 : 3)

// The Level of the tile's pixels that are finite and not masked.
FUNCTION float2 find_level(Input input, i64 first, int pitch, int width, int height,
                           IN_SHARED float* shared) {
  float low = LARGEST_FLOAT;
  float high = -LARGEST_FLOAT;
  for (int y = 0; y < height && THREAD_X < width; ++y) {
    const i64 at = first + (i64)y * pitch + THREAD_X;
    const float value = input.pixels[at];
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

// `plane` is the distance from one feature to the next.
FUNCTION void store_features(GLOBAL float* RESTRICT to, i64 plane, Direction d, float2 level,
                             GLOBAL const float* RESTRICT weight) {
  float w = weight ? *weight : 1.0f;
  const bool usable = d.usable & (w == w);
  const float inverse = inverse_root(d.square);
  d.x *= inverse;
  d.y *= inverse;
  if (!usable) w = d.x = d.y = 0.0f;
  const float cos2 = fma(d.x, d.x, -(d.y * d.y));
  const float sin2 = (d.x + d.x) * d.y;
  to[0] = cos2;
  to[plane] = sin2;
  to[2 * plane] = usable ? 1.0f : 0.0f;
#if COMPLETE
  const float value = usable ? (d.value - level.x) * (1.0f / level.y) : 0.0f;
  to[3 * plane] = d.x;
  to[4 * plane] = d.y;
  to[5 * plane] = fma(cos2, cos2, -(sin2 * sin2));
  to[6 * plane] = (cos2 + cos2) * sin2;
  to[7 * plane] = value;
  to[8 * plane] = value * value;
#endif
  if (!weight) return;
  to += PLAIN_FEATURES * plane;
  to[0] = w * cos2;
  to[plane] = w * sin2;
  to[2 * plane] = w;
  to[3 * plane] = w * w;
#if COMPLETE
  to[4 * plane] = w * d.x;
  to[5 * plane] = w * d.y;
#endif
}

// A stride is the distance from one channel of a layer to the next; 0 if one serves them all.
KERNEL THREADS(GROUP, 1) void make_features(GLOBAL const int* RESTRICT tiles, int first_tile,
                                            int top, int pitch, GLOBAL const float4* RESTRICT taps,
                                            int radius, GLOBAL const float* RESTRICT pixels,
                                            GLOBAL const float* RESTRICT vector_y, i64 stride,
                                            GLOBAL const float* RESTRICT mask, i64 mask_stride,
                                            GLOBAL const float* RESTRICT weights, i64 weight_stride,
                                            float threshold, int channels, int feature_count,
                                            int length, GLOBAL float* RESTRICT features,
                                            GLOBAL float2* RESTRICT levels) {
  SHARED float4 shared[FILTER_QUADS];
  GLOBAL const int* tile = tiles + (i64)(first_tile + GROUP_X) * TILE_INTS;
  const int width = tile[2], height = tile[3];
  const Input input = {pixels + GROUP_Y * stride, vector_y ? vector_y + GROUP_Y * stride : 0,
                       mask ? mask + GROUP_Y * mask_stride : 0, threshold};
  const i64 origin = (i64)(tile[1] - top) * pitch + tile[0];
  const i64 to_centre = (i64)RADIUS * pitch + RADIUS;

  float2 level = make_float2(0.0f, 1.0f);
#if COMPLETE
  level = find_level(input, origin + to_centre, pitch, width, height, (IN_SHARED float*)shared);
  if (THREAD_X == 0) levels[(i64)GROUP_X * channels + GROUP_Y] = level;
#endif
  const i64 plane = (i64)channels * length;
  const int runs = (width + RUN - 1) / RUN * ROWS;
  GLOBAL float* to = features + (i64)GROUP_X * feature_count * plane + (i64)GROUP_Y * length;
  for (int y = 0; y < height; y += ROWS) {
    const i64 corner = origin + (i64)y * pitch;
    fetch_ahead(input, corner, pitch, width, height - y, radius);
    stage_columns(input, corner, pitch, width, taps, radius, (IN_SHARED float*)shared);
    BARRIER();
    if (MY_COLUMN < width) {
      Direction run[RUN];
      find_directions(input, width, height - y, taps, radius, (IN_SHARED float*)shared, run);
      const i64 at = GROUP_Y * weight_stride + corner + to_centre + (i64)MY_ROW * pitch + MY_COLUMN;
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
        store_features(to + (y / ROWS * RUN + i) * runs + THREAD_X, plane, run[i], level,
                       weights ? weights + at + i : 0);
      }
    }
    BARRIER();
  }
}
