// A separable filter: down columns, and then along rows. The sums are those of filter_simd.cpp, bit
// for bit. A thread makes a run of RUN pixels, and a group works on one band of RUN rows.
//
// Between the passes a band is LINES lines of RUN rows: smoothed, and for a LAPLACIAN also
// differentiated twice. If the filter is FUSED, a group keeps LINE_QUADS * 4 columns of them in
// shared memory.
//
// Taps are taken in blocks, so some weights and pixels past the last are read but not used.
#include "gpu/kernels/quads.cl"

#define LINES (1 + LAPLACIAN)
#define UNROLL _Pragma("unroll")

// Where quads of a line lie, such that threads on neighbouring rows can read at full speed.
#if FUSED
#define IN_LINES IN_SHARED
#define ROW_STEP LINE_QUADS
#define QUAD_STEP 1
#else
#define IN_LINES GLOBAL
#define ROW_STEP 1
#define QUAD_STEP (LINES * RUN)
#endif
#define QUAD_AT(lines, x) ((lines) + (i64)((x) >> 2) * QUAD_STEP)

// A bit for each of the next `count` taps. Given comparisons in its place, compilers move each
// load down to its tap, where the thread then waits for it.
FUNCTION u32 next_taps(int count) {
  return (1u << min(count, 31)) - 1;
}

// The first pass, from `first` down into column `x` of the lines. `weights` are those of Taps.
FUNCTION void filter_column(GLOBAL const float* RESTRICT first, int pitch,
                            GLOBAL const float2* RESTRICT weights, int radius,
                            IN_LINES float4* lines, int x) {
  float smooth[RUN] = {0};
  float second[RUN] = {0};
  int reach = radius;
#pragma unroll 1
  do {
    float low[RUN + DOWN_BLOCK - 1];
    float high[RUN + DOWN_BLOCK - 1];
    GLOBAL const float* before = first - (i64)reach * pitch;
    GLOBAL const float* after = first + (i64)(reach + RUN - 1) * pitch;
    UNROLL for (int i = 0; i < RUN + DOWN_BLOCK - 1; ++i, before += pitch, after -= pitch) {
      low[i] = *before;
      high[i] = *after;
    }
    float2 w[DOWN_BLOCK];
    UNROLL for (int t = 0; t < DOWN_BLOCK; ++t) w[t] = *weights++;
    const u32 taps = next_taps(reach + 1);
    UNROLL for (int t = 0; t < DOWN_BLOCK; ++t) {
      if (t > 0 && !(taps >> t & 1)) continue;
      UNROLL for (int i = 0; i < RUN; ++i) {
        const float pair = low[t + i] + high[t + RUN - 1 - i];
        smooth[i] = fma(pair, w[t].x, smooth[i]);
        second[i] = fma(pair, w[t].y, second[i]);
      }
    }
  } while ((reach -= DOWN_BLOCK) >= 0);
  IN_LINES float* column = (IN_LINES float*)QUAD_AT(lines, x) + (x & 3);
  UNROLL for (int i = 0; i < RUN; ++i) {
    column[4 * ROW_STEP * i] = smooth[i];
    if (LAPLACIAN) column[4 * ROW_STEP * (RUN + i)] = second[i];
  }
}

// Filters the run of a line from `first` on, and adds it to `totals`. `weights` go by distance.
FUNCTION void add_line(IN_LINES const float4* first, GLOBAL const float4* RESTRICT weights,
                       int radius, float* totals) {
  float sums[RUN] = {0};
  int nearest = radius / RUN * RUN;
#pragma unroll 1
  do {
    float low[2 * RUN];
    float high[2 * RUN];
    UNROLL for (int q = 0; q < 2 * RUN / 4; ++q) {
      unpack(QUAD_AT(first, -nearest - RUN)[q * QUAD_STEP], low + 4 * q);
      unpack(QUAD_AT(first, nearest)[q * QUAD_STEP], high + 4 * q);
    }
    float w[RUN];
    UNROLL for (int q = 0; q < RUN / 4; ++q) unpack(weights[(nearest >> 2) + q], w + 4 * q);
    const u32 taps = next_taps(radius + 1 - nearest);
    UNROLL for (int t = RUN - 1; t >= 0; --t) {
      if (t > 0 && !(taps >> t & 1)) continue;
      UNROLL for (int i = 0; i < RUN; ++i) {
        sums[i] = fma(low[RUN + i - t] + high[i + t], w[t], sums[i]);
      }
    }
  } while ((nearest -= RUN) >= 0);
  UNROLL for (int i = 0; i < RUN; ++i) totals[i] += sums[i];
}

// The second pass, for the run of row `y` from column `x`. `weights` has a table of whole runs for
// each line. Returns the largest size of a result.
FUNCTION float filter_run(IN_LINES const float4* lines, int x, int y,
                          GLOBAL const float4* RESTRICT weights, int radius, GLOBAL float* out) {
  float run[RUN];
  UNROLL for (int i = 0; i < RUN; ++i) run[i] = -0.0f;
#pragma unroll 1
  for (int line = 0; line < LINES; ++line) {
    add_line(QUAD_AT(lines, x) + (line * RUN + y) * ROW_STEP,
             weights + line * (radius / RUN + 1) * (RUN / 4), radius, run);
  }
  float size = 0.0f;
  UNROLL for (int i = 0; i < RUN; ++i) {
    run[i] = fma(run[i], 0.0f, run[i]);  // Infinity becomes NaN.
    size = fmax(size, fabs(run[i]));
  }
  UNROLL for (int i = 0; i < RUN; i += 4) * (GLOBAL float4*)(out + i) = pack(run + i);
  return size;
}

// In each kernel, pixels[origin] lies under the first pixel of `plane`.
#if FUSED
// A group makes `columns` of a band.
KERNEL THREADS(GROUP, 1) void filter(GLOBAL const float* RESTRICT pixels, i64 origin, int pitch,
                                     GLOBAL const float2* RESTRICT down,
                                     GLOBAL const float4* RESTRICT across, int radius, int columns,
                                     int groups_across, GLOBAL float* RESTRICT plane,
                                     int plane_pitch, GLOBAL float* RESTRICT sizes) {
  SHARED float4 room[LINES * RUN * LINE_QUADS + 2 * RUN / 4];
  IN_SHARED float4* lines = room + (RUN + radius + 3) / 4;
  const i64 band = (u32)GROUP_X / (u32)groups_across;
  const int left = (u32)GROUP_X % (u32)groups_across * columns;
  columns = min(columns, plane_pitch - left);
  for (int x = THREAD_X - radius; x < columns + radius; x += GROUP) {
    filter_column(pixels + (origin + band * RUN * pitch + left) + x, pitch, down, radius, lines, x);
  }
  BARRIER();
  const int y = (u32)THREAD_X % RUN;
  for (int x = THREAD_X - y; x < columns; x += GROUP) {
    GLOBAL float* out = plane + (band * RUN + y) * plane_pitch + left + x;
    const float size = filter_run(lines, x, y, across, radius, out);
    if (LAPLACIAN) sizes[band * plane_pitch + left + x + y] = size;
  }
}
#else
// A band's lines have `margin` more columns than the plane on each side.
#define LINES_OF(band) QUAD_AT(lines, (band) * (plane_pitch + 2 * margin) + margin)

KERNEL THREADS(GROUP, 1) void filter_down(GLOBAL const float* RESTRICT pixels, i64 origin,
                                          int pitch, GLOBAL const float2* RESTRICT down, int radius,
                                          int groups_across, GLOBAL float4* RESTRICT lines,
                                          int margin, int plane_pitch) {
  const i64 band = (u32)GROUP_X / (u32)groups_across;
  const int x = (u32)GROUP_X % (u32)groups_across * GROUP + THREAD_X - margin;
  if (x < -radius || x >= plane_pitch + radius) return;
  filter_column(pixels + (origin + band * RUN * pitch) + x, pitch, down, radius, LINES_OF(band), x);
}

KERNEL THREADS(GROUP, 1) void filter_across(GLOBAL const float4* RESTRICT lines, int margin,
                                            GLOBAL const float4* RESTRICT across, int radius,
                                            int groups_across, GLOBAL float* RESTRICT plane,
                                            int plane_pitch, GLOBAL float* RESTRICT sizes) {
  const i64 band = (u32)GROUP_X / (u32)groups_across;
  const int y = (u32)THREAD_X % RUN;
  const int x = (u32)GROUP_X % (u32)groups_across * GROUP + THREAD_X - y;
  if (x >= plane_pitch) return;
  GLOBAL float* out = plane + (band * RUN + y) * plane_pitch + x;
  const float size = filter_run(LINES_OF(band), x, y, across, radius, out);
  if (LAPLACIAN) sizes[band * plane_pitch + x + y] = size;
}
#endif
