// The peaks of one scale, by the rule and in the layout of peaks.hpp. Planes are those of
// GpuFilter, with a border of one pixel.
#include "gpu/kernels/quads.cl"

FUNCTION bool beaten_by(GLOBAL const float* RESTRICT rival, int pitch, float sign, float bar) {
  bool beaten = false;
#pragma unroll
  for (int i = 0; i < 9; ++i) beaten |= sign * rival[(i / 3 - 1) * pitch + i % 3 - 1] > bar;
  return beaten;
}

// Searches rows [first_row, end_row), with a thread for each run of the squares that hold them.
// `count` may pass `capacity`; those peaks are not stored.
KERNEL THREADS(GROUP, 1) void find_peaks(GLOBAL const float* RESTRICT finer,
                                         GLOBAL const float* RESTRICT plane,
                                         GLOBAL const float* RESTRICT coarser,
                                         GLOBAL const float* RESTRICT sizes, int pitch, int width,
                                         int first_row, int end_row, int groups_across,
                                         float finer_level, float coarser_level, float bright_level,
                                         float dark_level, GLOBAL u32* RESTRICT count, u32 capacity,
                                         GLOBAL float* RESTRICT peaks) {
  const int band = (first_row + 1) / RUN + (u32)GROUP_X / (u32)groups_across;
  const int run = (u32)GROUP_X % (u32)groups_across * GROUP + THREAD_X;
  const int left = run / RUN * RUN - 1;
  const int y = band * RUN + run % RUN - 1;
  if (left >= width || y < first_row || y >= end_row) return;
  if (!(sizes[(i64)band * pitch + run] > fmin(bright_level, dark_level))) return;

  // Most of the other pixels fail against the level or against their own row.
  const i64 first = (i64)(y + 1) * pitch + left + 1;
  float row[RUN + 2];
  row[0] = plane[first - 1];
  row[RUN + 1] = plane[first + RUN];
#pragma unroll
  for (int i = 0; i < RUN; i += 4) unpack(*(GLOBAL const float4*)(plane + first + i), row + 1 + i);
  u32 hopeful = 0;
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const float v = row[i + 1];
    const bool bright = v > bright_level && v >= row[i] && v >= row[i + 2];
    const bool dark = -v > dark_level && v <= row[i] && v <= row[i + 2];
    hopeful |= bright || dark ? 1u << i : 0u;
  }

  while (hopeful) {
    const int column = 31 - clz(hopeful);
    hopeful ^= 1u << column;
    const int x = left + column;
    if (x < 0 || x >= width) continue;
    const i64 at = first + column;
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
    peak[1] = as_float((u32)y);
    peak[2] = sign;
#pragma unroll
    for (int i = 0; i < 9; ++i) peak[3 + i] = box[i];
    peak[12] = finer ? sign * finer[at] : NAN_F;
    peak[13] = coarser ? sign * coarser[at] : NAN_F;
  }
}
