// Smooths a block of the image in shared memory, and makes its maps from there.
#include "filters/kernels/separable_block.cl"
#define HEIGHTS IN_SHARED
#include "curvature/kernels/formulas.cl"
#include "engine/kernels/ordinary.cl"

#define OWN_ROWS (BLOCK_ROWS - 4)
#define STEP 4

// `pixels[start]` is the first of the tile, which has `rows` from the frame's `first_row` on. A
// group makes `columns` by OWN_ROWS pixels, and a thread one column of them.
KERNEL THREADS(BLOCK_THREADS, 1) void smoothed_maps(
    GLOBAL const FROM* RESTRICT pixels, i64 start, i64 pitch, i64 frame_stride, int width,
    int height, int edge, GLOBAL const double* RESTRICT levels, int first_frame, int first_row,
    int rows, GLOBAL const float* RESTRICT weights, int radius, int columns, u32 groups_across,
    GLOBAL u32* unusual, float slope_x, float slope_y, float bend_x, float bend_y,
    GLOBAL float* RESTRICT a, i64 a_start, int a_pitch, i64 a_stride, GLOBAL float* RESTRICT b,
    i64 b_start, int b_pitch, i64 b_stride, GLOBAL float* RESTRICT c, i64 c_start, int c_pitch,
    i64 c_stride, GLOBAL float* RESTRICT d, i64 d_start, int d_pitch, i64 d_stride) {
  SHARED float4 block[BLOCK_QUADS];
  const Frame frame = {pixels + (start + GROUP_Y * frame_stride - first_row * pitch),
                       1,
                       pitch,
                       width,
                       height,
                       edge,
                       0.0,
                       levels ? levels[first_frame + GROUP_Y] : 0.0,
                       1.0f};
  const int left = (u32)GROUP_X % groups_across * columns;
  const int top = (u32)GROUP_X / groups_across * OWN_ROWS;
  filter_block(frame, left - 2, first_row + top - 2, first_row - 2 - radius,
               first_row + rows + 2 + radius, weights, radius, block);

  const int x = left + THREAD_X;
  if (THREAD_X >= columns || x >= width) return;
  const Maps maps = MAPS_OF_FRAME(GROUP_Y);
  const float4 steps = make_float4(slope_x, slope_y, bend_x, bend_y);
  IN_SHARED const float* at = (IN_SHARED const float*)block + 2 * BLOCK_PITCH + 2 + THREAD_X;
  const int end = min(top + OWN_ROWS, rows);
  if (unusual) {
    float2 seen = NONE_SEEN;
    GLOBAL const FROM* column = frame.corner + first_row * pitch + x;
#pragma unroll
    for (int i = 0; i < OWN_ROWS; ++i)
      seen = see_any(seen, (float)column[min(top + i, end - 1) * pitch]);
    report(seen, unusual);
  }
  float values[KINDS];
#pragma unroll 1
  for (int y = top; y < end; y += STEP, at += STEP * BLOCK_PITCH) {
    const int up = first_row + y;
    if (x < 2 || x >= width - 2 || up < 2 || up + STEP + 2 > height || y + STEP > end) {
#pragma unroll 1
      for (int i = 0; i < STEP && y + i < end; ++i) {
        evaluate_anywhere(at + i * BLOCK_PITCH, BLOCK_PITCH, x, width - 1 - x, up + i,
                          height - 1 - up - i, steps, values);
        store(maps, x, y + i, values);
      }
      continue;
    }
    float f[STEP + 4][5];
#pragma unroll
    for (int i = 0; i < (STEP + 4) * 5; ++i) {
      f[i / 5][i % 5] = at[(i / 5 - 2) * BLOCK_PITCH + i % 5 - 2];
    }
#pragma unroll
    for (int i = 0; i < STEP; ++i) {
      EVALUATE_INSIDE(f, i + 2, 2, steps, values);
      store(maps, x, y + i, values);
    }
  }
}
