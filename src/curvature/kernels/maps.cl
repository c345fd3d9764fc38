// The maps of heights that lie in the device's memory.
#define HEIGHTS GLOBAL
#include "curvature/kernels/formulas.cl"
#include "engine/kernels/ordinary.cl"

// SPAN x ROWS pixels that are two or more from every edge. A SPAN of 4 needs aligned rows.
FUNCTION void map_block(GLOBAL const float* RESTRICT at, int pitch, float4 steps, Maps maps,
                        int left, int top, GLOBAL u32* unusual) {
  float2 seen = NONE_SEEN;
  float f[ROWS + 4][SPAN + 4];
#pragma unroll
  for (int y = 0; y < ROWS + 4; ++y) {
    GLOBAL const float* row = at + (i64)(y - 2) * pitch;
#if SPAN == 4
    const float2 before = *(GLOBAL const float2*)(row - 2);
    const float4 own = *(GLOBAL const float4*)row;
    const float2 after = *(GLOBAL const float2*)(row + 4);
    const float line[8] = {before.x, before.y, own.x, own.y, own.z, own.w, after.x, after.y};
#else
    GLOBAL const float* line = row - 2;
#endif
#pragma unroll
    for (int x = 0; x < SPAN + 4; ++x) f[y][x] = line[x];
  }
#pragma unroll
  for (int y = 2; y < ROWS + 2; ++y) {
    float values[SPAN][KINDS];
#pragma unroll
    for (int x = 2; x < SPAN + 2; ++x) {
      EVALUATE_INSIDE(f, y, x, steps, values[x - 2]);
      seen = see_any(seen, f[y][x]);
    }
#pragma unroll
    for (int k = 0; k < KINDS; ++k) {
      if (!IS_WANTED(k)) continue;
      GLOBAL float* out = place_in(maps, SLOT_OF(k), left, top + y - 2);
#if SPAN == 4
      *(GLOBAL float4*)out = make_float4(values[0][k], values[1][k], values[2][k], values[3][k]);
#else
      *out = values[0][k];
#endif
    }
  }
  report(seen, unusual);
}

// Whole blocks cover `inner_rows` from row 2 - `above` on, but for SIDE columns on each side; a
// group's are BANDS high. The first `rim_groups` do the rest, a pixel to a thread. `above` and
// `below` count the frame's rows that `heights` has outside these `rows`. `unusual`, unless null,
// is set if a pixel is not ordinary.
KERNEL THREADS(GROUP, 1) void curvature_maps(
    GLOBAL const float* RESTRICT heights, i64 start, int pitch, i64 frame_stride, int width,
    int rows, int above, int below, int inner_rows, int rim_groups, int groups_across,
    GLOBAL u32* unusual, float slope_x, float slope_y, float bend_x, float bend_y,
    GLOBAL float* RESTRICT a, i64 a_start, int a_pitch, i64 a_stride, GLOBAL float* RESTRICT b,
    i64 b_start, int b_pitch, i64 b_stride, GLOBAL float* RESTRICT c, i64 c_start, int c_pitch,
    i64 c_stride, GLOBAL float* RESTRICT d, i64 d_start, int d_pitch, i64 d_stride) {
  heights += start + GROUP_Y * frame_stride;
  const Maps maps = MAPS_OF_FRAME(GROUP_Y);
  const float4 steps = make_float4(slope_x, slope_y, bend_x, bend_y);
  const int inner_top = 2 - above;
  if (GROUP_X >= rim_groups) {
    const u32 group = GROUP_X - rim_groups;
    const u32 across = GROUP / BANDS;
    const int x = (group % (u32)groups_across * across + THREAD_X % across) * SPAN;
    const int down = (group / (u32)groups_across * BANDS + THREAD_X / across) * ROWS;
    if (x < SIDE || x >= width - SIDE || down >= inner_rows) return;
    map_block(heights + (i64)(down + 2) * pitch + x, pitch, steps, maps, x, inner_top + down,
              unusual);
    return;
  }

  const i64 index = (i64)GROUP_X * GROUP + THREAD_X;
  const i64 past_sides = index - (i64)inner_rows * (2 * SIDE);
  int x = past_sides < 0 ? index % (2 * SIDE) : past_sides % width;
  i64 y = past_sides < 0 ? inner_top + index / (2 * SIDE) : past_sides / width;
  if (past_sides < 0 && x >= SIDE) x += width - 2 * SIDE;
  if (past_sides >= 0 && y >= inner_top) y += inner_rows;
  if (y >= rows) return;
  float values[KINDS];
  evaluate_anywhere(heights + (y + above) * pitch + x, pitch, x, width - 1 - x, y + above,
                    rows + below - 1 - y, steps, values);
  store(maps, x, y, values);
  report(see_any(NONE_SEEN, heights[(y + above) * pitch + x]), unusual);
}
