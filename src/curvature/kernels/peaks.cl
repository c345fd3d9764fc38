// The peaks of one scale, by the rule and in the layout of peaks.hpp. Planes have a border of one
// pixel, and room for whole groups.

FUNCTION bool beaten_by(GLOBAL const float* RESTRICT rival, int pitch, float sign, float bar) {
  bool beaten = false;
#pragma unroll
  for (int i = 0; i < 9; ++i) beaten |= sign * rival[(i / 3 - 1) * pitch + i % 3 - 1] > bar;
  return beaten;
}

// Searches rows [first_row, end_row). `count` may pass `capacity`; those peaks are not stored.
KERNEL THREADS(COLUMNS, 1) void find_peaks(
    GLOBAL const float* RESTRICT finer, GLOBAL const float* RESTRICT plane,
    GLOBAL const float* RESTRICT coarser, int pitch, int width, int first_row, int end_row,
    int groups_across, float finer_level, float coarser_level, float bright_level, float dark_level,
    GLOBAL u32* RESTRICT count, u32 capacity, GLOBAL float* RESTRICT peaks) {
  const int x = (u32)GROUP_X % (u32)groups_across * COLUMNS + THREAD_X - 1;
  const int top = first_row + (u32)GROUP_X / (u32)groups_across * ROWS;
  if (x < 0 || x >= width) return;
  const i64 first = (i64)(top + 1) * pitch + x + 1;

  // Most pixels fail against the level or against their own column, which is in registers.
  float column[ROWS + 2];
#pragma unroll
  for (int i = 0; i < ROWS + 2; ++i) column[i] = plane[first + (i64)(i - 1) * pitch];
  u32 hopeful = 0;
#pragma unroll
  for (int i = 0; i < ROWS; ++i) {
    const float v = column[i + 1];
    const bool bright = v > bright_level && v >= column[i] && v >= column[i + 2];
    const bool dark = -v > dark_level && v <= column[i] && v <= column[i + 2];
    hopeful |= bright || dark ? 1u << i : 0u;
  }

  while (hopeful) {
    const int row = 31 - clz(hopeful);
    hopeful ^= 1u << row;
    if (top + row >= end_row) continue;
    const i64 at = first + (i64)row * pitch;
    const float sign = plane[at] > 0.0f ? 1.0f : -1.0f;
    float box[9];
#pragma unroll
    for (int i = 0; i < 9; ++i) box[i] = sign * plane[at + (i / 3 - 1) * pitch + i % 3 - 1];
    bool highest = true;
#pragma unroll
    for (int i = 0; i < 9; ++i) highest &= box[4] >= box[i];
    if (!highest) continue;
    if (finer && beaten_by(finer + at, pitch, sign, fmax(box[4], finer_level))) continue;
    if (coarser && beaten_by(coarser + at, pitch, sign, fmax(box[4], coarser_level))) continue;

    const u32 slot = atomic_add(count, 1u);
    if (slot >= capacity) continue;
    GLOBAL float* peak = peaks + (i64)slot * 14;
    peak[0] = as_float((u32)x);
    peak[1] = as_float((u32)(top + row));
    peak[2] = sign;
#pragma unroll
    for (int i = 0; i < 9; ++i) peak[3 + i] = box[i];
    peak[12] = finer ? sign * finer[at] : NAN_F;
    peak[13] = coarser ? sign * coarser[at] : NAN_F;
  }
}
