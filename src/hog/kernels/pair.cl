// Two images: filters and sums in one pass. SUMS is how many of those in sums.hpp are wanted.
#include "hog/kernels/gradient.cl"

#define WEIGHTED (SUMS > 11)
#define REDUCTION_QUADS ((SUMS * (GROUP + 1) + 1) / 2)

typedef struct {
  float cos2, sin2, cos1, sin1, weight;
} AngleSums;

FUNCTION void add_angle(AngleSums* sums, float cos2, float sin2, float cos1, float sin1, float w) {
  sums->cos2 = fma(w, cos2, sums->cos2);
  sums->sin2 = fma(w, sin2, sums->sin2);
  sums->cos1 = fma(w, cos1, sums->cos1);
  sums->sin1 = fma(w, sin1, sums->sin1);
  sums->weight += w;
}

// A group takes a tile. `top` is the strip's first row.
KERNEL THREADS(GROUP, 1) void sum_pair(
    GLOBAL const int* RESTRICT tiles, int top, int pitch, GLOBAL const float4* RESTRICT taps,
    int radius, GLOBAL const float* RESTRICT pixels1, GLOBAL const float* RESTRICT mask1,
    float threshold1, GLOBAL const float* RESTRICT pixels2, GLOBAL const float* RESTRICT vector_y,
    GLOBAL const float* RESTRICT mask2, float threshold2, GLOBAL const float* RESTRICT weights,
    GLOBAL float* RESTRICT phi, int phi_pitch, GLOBAL double* RESTRICT tile_sums) {
  SHARED float4 shared[FILTER_QUADS > REDUCTION_QUADS ? FILTER_QUADS : REDUCTION_QUADS];
  GLOBAL const int* tile = tiles + (i64)GROUP_X * TILE_INTS;
  const int left = tile[0], first_row = tile[1] - top, width = tile[2], height = tile[3];
  const Input first = {pixels1, 0, mask1, threshold1};
  const Input second = {pixels2, vector_y, mask2, threshold2};

  AngleSums plain = {0, 0, 0, 0, 0};
  AngleSums weighted = {0, 0, 0, 0, 0};
  float cos4 = 0, weight_squared = 0;
  double ab = 0, sum_a = 0, sum_b = 0, aa = 0, bb = 0;  // For the range, and for a large mean.
  for (int y = 0; y < height; y += ROWS) {
    const i64 corner = (i64)(first_row + y) * pitch + left;
    Direction a[RUN];
    Direction b[RUN];
    find_directions(first, corner, pitch, width, height - y, taps, radius, (IN_SHARED float*)shared,
                    a);
    find_directions(second, corner, pitch, width, height - y, taps, radius,
                    (IN_SHARED float*)shared, b);
    if (MY_COLUMN < width) {
      float dots[RUN];
      float crosses[RUN];
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
        bool usable = (a[i].value == a[i].value) & (b[i].value == b[i].value);
        float cos1 = fma(a[i].x, b[i].x, a[i].y * b[i].y);
        float sin1 = a[i].x * b[i].y - a[i].y * b[i].x;
#if WEIGHTED
        float w = weights[corner + (i64)(RADIUS + MY_ROW) * pitch + RADIUS + MY_COLUMN + i];
        usable &= w == w;
        if (!usable) w = cos1 = sin1 = 0.0f;
#endif
        const float cos2 = fma(cos1, cos1, -(sin1 * sin1));
        const float sin2 = (cos1 + cos1) * sin1;
        add_angle(&plain, cos2, sin2, cos1, sin1, usable ? 1.0f : 0.0f);
#if WEIGHTED
        add_angle(&weighted, cos2, sin2, cos1, sin1, w);
        weight_squared = fma(w, w, weight_squared);
#endif
        cos4 += fma(cos2, cos2, -(sin2 * sin2));
        const double one = usable ? a[i].value : 0.0f;
        const double two = usable ? b[i].value : 0.0f;
        ab = fma(one, two, ab);
        sum_a += one;
        sum_b += two;
        aa = fma(one, one, aa);
        bb = fma(two, two, bb);
        dots[i] = cos1;
        crosses[i] = sin1;
      }
      if (phi && y + MY_ROW < height) {
        GLOBAL float* row = phi + (i64)(first_row + y + MY_ROW) * phi_pitch + left + MY_COLUMN;
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
          // A dropped pixel gives 0 / 0, which is NaN.
          if (MY_COLUMN + i < width) row[i] = atan(crosses[i] / dots[i]);
        }
      }
    }
  }

  if (!WEIGHTED) weighted = plain;
  const double mine[] = {weighted.cos2,
                         weighted.weight,
                         weighted.sin2,
                         weighted.cos1,
                         weighted.sin1,
                         cos4,
                         ab,
                         sum_a,
                         sum_b,
                         aa,
                         bb,
                         weight_squared,
                         plain.weight,
                         plain.cos2,
                         plain.sin2,
                         plain.cos1,
                         plain.sin1};
  IN_SHARED double* all = (IN_SHARED double*)shared;
#pragma unroll
  for (int sum = 0; sum < SUMS; ++sum) all[sum * (GROUP + 1) + THREAD_X] = mine[sum];
  BARRIER();
  if (THREAD_X < SUMS) {
    double total = 0;
    for (int i = 0; i < GROUP; ++i) total += all[THREAD_X * (GROUP + 1) + i];
    tile_sums[(i64)GROUP_X * SUMS + THREAD_X] = total;
  }
}

// A group adds up the tiles of one cell, which are those from its entry in `starts` to the next.
KERNEL THREADS(32, 1) void sum_cells(GLOBAL const double* RESTRICT tile_sums,
                                     GLOBAL const int* RESTRICT starts,
                                     GLOBAL double* RESTRICT cell_sums) {
  if (THREAD_X >= SUMS) return;
  double total = 0;
  const int end = starts[GROUP_X + 1];
#pragma unroll 8
  for (int tile = starts[GROUP_X]; tile < end; ++tile)
    total += tile_sums[(i64)tile * SUMS + THREAD_X];
  cell_sums[(i64)GROUP_X * SUMS + THREAD_X] = total;
}
