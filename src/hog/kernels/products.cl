// The matrix products of a recipe for each tile, and their sums over tiles.
//
// A group of SIDE x SIDE threads makes a square of EDGE x EDGE channel pairs, DEPTH pixels at a
// step. Sum n of a thread is that of the square's channels LEFT_OF(n) and RIGHT_OF(n).

#define GROUP (SIDE * SIDE)
#define SPAN (4 * QUADS)
#define EDGE (SIDE * SPAN)
#define DEPTH 16
#define MY_QUAD (THREAD_X % 4)  // The pixels of a step that this thread fetches.
#define TILE_INTS 5
#define PRODUCT_INTS 6

enum { kCos2t, kSin2t, kUsable };
enum { kWeight = 1, kAB = 6, kA, kB, kAA, kBB };

// One feature of one tile, from the square's first channel.
typedef struct {
  GLOBAL const float4* RESTRICT quads;
  int channels;
  int pitch;
  bool usable;  // kUsable is not stored: it is 1 wherever kCos2t is not zero.
} Operand;

FUNCTION Operand operand(GLOBAL const float4* RESTRICT features, int feature_count, int feature,
                         int channels, int first_channel, int pitch) {
  const i64 plane = (i64)GROUP_Y * feature_count + (feature == kUsable ? kCos2t : feature);
  const Operand found = {features + (plane * channels + first_channel) * pitch,
                         channels - first_channel, pitch, feature == kUsable};
  return found;
}

// Channels past the last repeat it, and their results are not stored.
FUNCTION int place_of(Operand from, int channel) {
  return min(channel, from.channels - 1) * from.pitch + MY_QUAD;
}

FUNCTION float4 decoded(Operand from, float4 quad) {
  if (!from.usable) return quad;
  return make_float4(quad.x != 0.0f ? 1.0f : 0.0f, quad.y != 0.0f ? 1.0f : 0.0f,
                     quad.z != 0.0f ? 1.0f : 0.0f, quad.w != 0.0f ? 1.0f : 0.0f);
}

#if HAS_TENSOR_CORES
#include "hog/kernels/dot_tensor.cl"
#else
#include "hog/kernels/dot_plain.cl"
#endif

// GROUP_X counts squares, GROUP_Y tiles and GROUP_Z products. The result is [tile][slot][pair].
// `gaps` says for each tile whether any channel has a pixel that is not usable. If none has, the
// slots from kA to kBB are left out.
KERNEL THREADS(GROUP, 1) void multiply(GLOBAL const int* RESTRICT tiles, int first_tile,
                                       GLOBAL const int* RESTRICT recipe, int slots,
                                       GLOBAL const float4* RESTRICT left, int left_channels,
                                       int left_features, GLOBAL const float4* RESTRICT right,
                                       int right_channels, int right_features, int length,
                                       GLOBAL const u32* RESTRICT gaps,
                                       GLOBAL float* RESTRICT products) {
  SHARED float4 shared[SHARED_QUADS];
  if (GROUP_Z >= kA && GROUP_Z <= kBB && !gaps[GROUP_Y]) return;
  GLOBAL const int* tile = tiles + (i64)(first_tile + GROUP_Y) * TILE_INTS;
  GLOBAL const int* product = recipe + GROUP_Z * PRODUCT_INTS;
  const int steps = (tile[2] + 7) / 8 * ((tile[3] + 7) / 8) * (64 / DEPTH);
  const int across = (right_channels + EDGE - 1) / EDGE;
  const int first_i = GROUP_X / across * EDGE;
  const int first_j = GROUP_X % across * EDGE;

  const bool known = product[1] == kUsable && product[2] == kUsable && !gaps[GROUP_Y];
  float sums[SPAN * SPAN];
#pragma unroll
  for (int n = 0; n < SPAN * SPAN; ++n) sums[n] = known ? (float)(tile[2] * tile[3]) : 0.0f;

    // The term with the sign comes first, so that the sign can be applied to the sums.
#pragma unroll 1
  for (int term = product[3] == 0 ? 0 : 1; term >= 0 && !known; --term) {
    add_dots(
        operand(left, left_features, product[1 + 3 * term], left_channels, first_i, length / 4),
        operand(right, right_features, product[2 + 3 * term], right_channels, first_j, length / 4),
        steps, shared, sums);
    const float sign = term == 1 ? (float)product[3] : 1.0f;
#pragma unroll
    for (int n = 0; n < SPAN * SPAN; ++n) sums[n] *= sign;
  }

  GLOBAL float* to = products + ((i64)GROUP_Y * slots + GROUP_Z) * left_channels * right_channels;
#pragma unroll
  for (int n = 0; n < SPAN * SPAN; ++n) {
    const int i = first_i + LEFT_OF(n);
    const int j = first_j + RIGHT_OF(n);
    if (i < left_channels && j < right_channels) to[i * right_channels + j] = sums[n];
  }
}

// What make_features found of one channel in one tile.
typedef struct {
  float centre, scale, values, squares;
  bool whole;  // Every pixel is usable.
} Channel;

FUNCTION Channel channel_of(GLOBAL const float4* RESTRICT levels,
                            GLOBAL const float* RESTRICT moments, int i, int area) {
  const float4 level = levels[i];
  const Channel found = {level.x, level.y, level.z, level.w, moments[3 * i + 2] == (float)area};
  return found;
}

// A sum of the pixels' own values, from the products of their levelled ones. Against a whole
// channel, a channel's own sums are those products.
FUNCTION double unlevelled(GLOBAL const float* RESTRICT products, int pairs, int slot,
                           int count_slot, Channel one, Channel two) {
  const double n = products[count_slot * pairs];
  const double a = (double)(two.whole ? one.values : products[kA * pairs]) * one.scale;
  const double b = (double)(one.whole ? two.values : products[kB * pairs]) * two.scale;
  if (slot == kA) return a + n * one.centre;
  if (slot == kB) return b + n * two.centre;
  if (slot == kAB) {
    const double ab = products[kAB * pairs];
    return ab * one.scale * two.scale + b * one.centre + (a + n * one.centre) * two.centre;
  }
  if (slot == kAA) {
    const double aa = two.whole ? one.squares : products[kAA * pairs];
    return aa * one.scale * one.scale + (2 * a + n * one.centre) * one.centre;
  }
  const double bb = one.whole ? two.squares : products[kBB * pairs];
  return bb * two.scale * two.scale + (2 * b + n * two.centre) * two.centre;
}

// Adds the tiles' products, in order, to the Totals. GROUP_Y is the slot.
KERNEL THREADS(64,
               1) void accumulate(GLOBAL const int* RESTRICT tiles, int first_tile, int tile_count,
                                  GLOBAL const float* RESTRICT products, int slots, int count_slot,
                                  GLOBAL const float4* RESTRICT left_levels,
                                  GLOBAL const float* RESTRICT left_moments, int left_channels,
                                  GLOBAL const float4* RESTRICT right_levels,
                                  GLOBAL const float* RESTRICT right_moments, int right_channels,
                                  GLOBAL double* RESTRICT sums, GLOBAL double* RESTRICT cells) {
  const int pairs = left_channels * right_channels;
  const int pair = GROUP_X * 64 + THREAD_X;
  const int slot = GROUP_Y;
  if (pair >= pairs) return;
  double total = sums[slot * pairs + pair];
  for (int t = 0; t < tile_count; ++t) {
    GLOBAL const float* mine = products + (i64)t * slots * pairs + pair;
    GLOBAL const int* tile = tiles + (i64)(first_tile + t) * TILE_INTS;
    double value;
    if (slot >= kAB && slot <= kBB) {
      const int area = tile[2] * tile[3];
      value = unlevelled(
          mine, pairs, slot, count_slot,
          channel_of(left_levels, left_moments, t * left_channels + pair / right_channels, area),
          channel_of(right_levels, right_moments, t * right_channels + pair % right_channels,
                     area));
    } else {
      value = mine[slot * pairs];
    }
    total += value;
    if (cells && slot <= kWeight) cells[((i64)tile[4] * 2 + slot) * pairs + pair] += value;
  }
  sums[slot * pairs + pair] = total;
}

// Adds the tiles' Moments, `length` numbers each, to those of their cell, which is GROUP_Y.
KERNEL THREADS(64, 1) void add_moments(GLOBAL const int* RESTRICT tiles, int first_tile,
                                       int tile_count, GLOBAL const float* RESTRICT tile_moments,
                                       int length, GLOBAL double* RESTRICT moments) {
  const int i = GROUP_X * 64 + THREAD_X;
  if (i >= length) return;
  double total = moments[GROUP_Y * length + i];
  for (int t = 0; t < tile_count; ++t) {
    if (tiles[(i64)(first_tile + t) * TILE_INTS + 4] == GROUP_Y)
      total += tile_moments[(i64)t * length + i];
  }
  moments[GROUP_Y * length + i] = total;
}

// Totals::scatter, which goes after the sums. significance.cpp does the same.
KERNEL THREADS(64, 1) void find_scatter(GLOBAL const double* RESTRICT cells, int across, int down,
                                        GLOBAL const double* RESTRICT left, int left_channels,
                                        GLOBAL const double* RESTRICT right, int right_channels,
                                        int centred, int slots, GLOBAL double* RESTRICT sums) {
  const int pairs = left_channels * right_channels;
  const int pair = GROUP_X * 64 + THREAD_X;
  if (pair >= pairs) return;
  double cosines = 0, weights = 0, excesses = 0, squares = 0, products = 0, weight_squares = 0;
  for (int row = 1; row < down - 1; ++row) {
#pragma unroll 4
    for (i64 cell = row * across + 1; cell < (row + 1) * across - 1; ++cell) {
      GLOBAL const double* a = left + (cell * left_channels + pair / right_channels) * 3;
      GLOBAL const double* b = right + (cell * right_channels + pair % right_channels) * 3;
      const double cosine = cells[cell * 2 * pairs + pair];
      const double weight = cells[(cell * 2 + kWeight) * pairs + pair];
      const double both = a[2] * b[2];
      const double agreement = centred && both > 0 ? (a[0] * b[0] + a[1] * b[1]) / both : 0;
      const double excess = cosine - weight * agreement;
      cosines += cosine;
      weights += weight;
      excesses += excess;
      squares += excess * excess;
      products += excess * weight;
      weight_squares += weight * weight;
    }
  }
  const double mean = excesses / weights;
  GLOBAL double* scatter = sums + slots * pairs + pair;
  scatter[0] = cosines;
  scatter[pairs] = weights;
  scatter[2 * pairs] = excesses;
  scatter[3 * pairs] = squares - mean * (2 * products - mean * weight_squares);
  scatter[4 * pairs] = weight_squares;
}
