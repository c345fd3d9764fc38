// Two images: filters and sums in one pass. SUMS is how many of those in sums.hpp are wanted, and
// the Moments of each side follow them, and then a count that is 0 if all pixels are ordinary or
// NaN. FIRST_VECTORS: the first input may be a vector field.
#include "hog/kernels/gradient.cl"

#define WEIGHTED (SUMS > 11)
#define ALL_SUMS (SUMS + 7)
// Unless the halo is very wide, shared memory holds both images, which saves two barriers.
#define BOTH_FIT (REACH <= 64 && 32 * FILTER_QUADS <= SHARED_BYTES)
#define IMAGE_QUADS ((1 + BOTH_FIT) * FILTER_QUADS)
#define REDUCTION_QUADS ((ALL_SUMS * (GROUP + 1) + 1) / 2)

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

// Makes the gradient a unit vector, or zero if it is dropped, and adds its x x and x y to `sums`.
FUNCTION void normalise(Direction* d, float2* sums) {
  const float inverse = inverse_root(d->square);
  d->x = d->usable ? d->x * inverse : 0.0f;
  d->y = d->usable ? d->y * inverse : 0.0f;
  *sums = make_float2(fma(d->x, d->x, sums->x), fma(d->x, d->y, sums->y));
}

// A group takes a tile. `cuts` has the edges of the tiles' columns and of their rows, and then each
// cell's first column and first row. All layers but the pixels start at row `top` of the padded
// map.
KERNEL THREADS_AND_GROUPS(GROUP, REACH <= 4 ? 5 : 1) void sum_pair(
    GLOBAL const int* RESTRICT cuts, int columns, int map_width, int map_height, int top, int pitch,
    GLOBAL const float4* RESTRICT taps, int radius, GLOBAL const float* RESTRICT pixels1,
    i64 start1, int pitch1, int inset1, GLOBAL const float* RESTRICT vector_y1,
    GLOBAL const float* RESTRICT mask1, float threshold1, GLOBAL const float* RESTRICT pixels2,
    i64 start2, int pitch2, int inset2, GLOBAL const float* RESTRICT vector_y,
    GLOBAL const float* RESTRICT mask2, float threshold2, GLOBAL const float* RESTRICT weights,
    GLOBAL float* RESTRICT phi, i64 phi_start, i64 phi_pitch, GLOBAL float* RESTRICT cosines,
    i64 cosines_start, i64 cosines_pitch, GLOBAL double* RESTRICT tile_sums) {
  SHARED float4 shared[IMAGE_QUADS > REDUCTION_QUADS ? IMAGE_QUADS : REDUCTION_QUADS];
  IN_SHARED float* shared1 = (IN_SHARED float*)shared;
  IN_SHARED float* shared2 = (IN_SHARED float*)(shared + BOTH_FIT * FILTER_QUADS);
  GLOBAL const int* lefts = cuts + GROUP_X % columns;
  GLOBAL const int* tops = cuts + columns + 1 + GROUP_X / columns;
  const int left = lefts[0], width = lefts[1] - left;
  const int first_row = tops[0], height = tops[1] - first_row;
  const Input first = {pixels1 + start1,
                       pitch1,
                       inset1,
                       last_of(map_width, inset1, radius),
                       last_of(map_height, inset1, radius),
                       FIRST_VECTORS ? vector_y1 : 0,
                       mask1,
                       top,
                       pitch,
                       threshold1};
  const Input second = {pixels2 + start2,
                        pitch2,
                        inset2,
                        last_of(map_width, inset2, radius),
                        last_of(map_height, inset2, radius),
                        vector_y,
                        mask2,
                        top,
                        pitch,
                        threshold2};

  AngleSums plain = {0, 0, 0, 0, 0};
  AngleSums weighted = {0, 0, 0, 0, 0};
  float2 of_a = make_float2(0.0f, 0.0f), of_b = of_a;
  u32 counts = 0;  // Of a, and in the high half of b.
  float2 seen = NONE_SEEN;
  float cos4 = 0, weight_squared = 0;
  double ab = 0, sum_a = 0, sum_b = 0, aa = 0, bb = 0;  // For the range, and for a large mean.
  for (int y = 0; y < height; y += ROWS) {
    const int row = first_row + y;
    Direction a[RUN];
    Direction b[RUN];
    fetch_ahead(first, left, row, width, height - y, radius);
    fetch_ahead(second, left, row, width, height - y, radius);
    seen = stage_columns(first, left, row, width, taps, radius, shared1, seen);
#if !BOTH_FIT
    BARRIER();
    if (MY_COLUMN < width) find_directions(first, width, height - y, taps, radius, shared1, a);
    BARRIER();
#endif
    seen = stage_columns(second, left, row, width, taps, radius, shared2, seen);
    BARRIER();
    if (MY_COLUMN < width) {
      if (BOTH_FIT) find_directions(first, width, height - y, taps, radius, shared1, a);
      find_directions(second, width, height - y, taps, radius, shared2, b);
      seen = see_areas(see_areas(seen, a), b);
      float dots[RUN];
      float crosses[RUN];
#pragma unroll
      for (int i = 0; i < RUN; ++i) {
#if WEIGHTED
        const float w =
            weights[(i64)(row - top + RADIUS + MY_ROW) * pitch + left + RADIUS + MY_COLUMN + i];
        a[i].usable &= w == w;
#endif
        const bool usable = a[i].usable & b[i].usable;
        normalise(a + i, &of_a);
        normalise(b + i, &of_b);
        if (a[i].usable) counts += 1u;
        if (b[i].usable) counts += 0x10000u;
        const float cos1 = fma(a[i].x, b[i].x, a[i].y * b[i].y);
        const float sin1 = a[i].x * b[i].y - a[i].y * b[i].x;
        const float cos2 = fma(cos1, cos1, -(sin1 * sin1));
        const float sin2 = (cos1 + cos1) * sin1;
        add_angle(&plain, cos2, sin2, cos1, sin1, usable ? 1.0f : 0.0f);
#if WEIGHTED
        add_angle(&weighted, cos2, sin2, cos1, sin1, usable ? w : 0.0f);
        weight_squared += usable ? w * w : 0.0f;
#endif
        cos4 = fma(-sin2, sin2, fma(cos2, cos2, cos4));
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
      if ((phi || cosines) && y + MY_ROW < height) {
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
          if (MY_COLUMN + i >= width) continue;
          // A dropped pixel gives 0 / 0, which is NaN.
          const float c = dots[i], s = crosses[i];
          const int x = left + MY_COLUMN + i;
          if (phi) phi[phi_start + (row + MY_ROW) * phi_pitch + x] = atan(s / c);
          if (!cosines) continue;
          cosines[cosines_start + (row + MY_ROW) * cosines_pitch + x] =
              (c * c - s * s) / (c * c + s * s);
        }
      }
    }
    BARRIER();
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
  const double count_a = counts & 0xffffu, count_b = counts >> 16;
  const double moments[] = {2.0 * of_a.x - count_a,        2.0 * of_a.y, count_a,
                            2.0 * of_b.x - count_b,        2.0 * of_b.y, count_b,
                            are_ordinary(seen) ? 0.0 : 1.0};
#pragma unroll
  for (int i = 0; i < 7; ++i) all[(SUMS + i) * (GROUP + 1) + THREAD_X] = moments[i];
  BARRIER();
  if (THREAD_X < ALL_SUMS) {
    double total = 0;
    for (int i = 0; i < GROUP; ++i) total += all[THREAD_X * (GROUP + 1) + i];
    tile_sums[(i64)GROUP_X * ALL_SUMS + THREAD_X] = total;
  }
}

// A group adds up the tiles of one cell. The cells are `across` to a row.
KERNEL THREADS(32, 1) void sum_cells(GLOBAL const double* RESTRICT tile_sums,
                                     GLOBAL const int* RESTRICT cuts, int columns, int rows,
                                     int across, GLOBAL double* RESTRICT cell_sums) {
  if (THREAD_X >= ALL_SUMS) return;
  GLOBAL const int* firsts = cuts + columns + rows + 2;
  GLOBAL const int* u = firsts + GROUP_X % across;
  GLOBAL const int* v = firsts + across + 1 + GROUP_X / across;
  const int width = u[1] - u[0];
  const int count = width * (v[1] - v[0]);
  GLOBAL const double* corner = tile_sums + ((i64)v[0] * columns + u[0]) * ALL_SUMS + THREAD_X;
  double total = 0;
#pragma unroll 8
  for (int i = 0; i < count; ++i)
    total += corner[((i64)(i / width) * columns + i % width) * ALL_SUMS];
  cell_sums[(i64)GROUP_X * ALL_SUMS + THREAD_X] = total;
}
