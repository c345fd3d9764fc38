// Every despeckling method. A group loads a tile, and each thread classifies a run of 16 pixels
// down one column. The few that are flagged go into a list, so that whole warps work on them.
//
// A method defines REACH, the halo it needs; `classify`; and `replacement`.
#include "neutron/kernels/common.cl"

#define SPAN 64  // Pixels each way that are classified. All but the outer RING are written.
#define RUN 16
#define SIDE (SPAN + 2 * REACH)

// A bit for each pixel of a run, by the size of window that it needs.
typedef struct {
  u32 small, medium, large;
} Flags;

typedef struct {
  int left, top;  // Of the span, in the frame.
  int width, height;
  float t3, t5, t7, sigmas;
  GLOBAL const float* table;
  GLOBAL const int* window;
  int area;
} Rule;

// The bits of this thread's run whose rows are in [first, end).
FUNCTION u32 run_within(int top, int first, int end) {
  const int start = top + THREAD_Y * RUN;
  const int from = min(max(first - start, 0), RUN);
  const int to = min(max(end - start, 0), RUN);
  return ((1u << to) - 1) & ~((1u << from) - 1);
}

#if defined(METHOD_AUTO)
#include "neutron/kernels/auto.cl"
#elif defined(METHOD_OUTLIER)
#include "neutron/kernels/outlier.cl"
#else
#include "neutron/kernels/adaptive.cl"
#endif

#ifndef WORK_WORDS
#define WORK_WORDS (SPAN * SPAN / 2)  // The list.
#endif

FUNCTION int inside(int i, int size, int mirrored) {
  return mirrored ? mirror(i, size) : min(max(i, 0), size - 1);
}

FUNCTION void append(IN_SHARED u16* list, u32 at, u32 bits) {
  while (bits) {
    const int row = 31 - clz(bits);
    bits ^= 1u << row;
    list[at++] = (u16)((THREAD_Y * RUN + row) * SPAN + THREAD_X);
  }
}

KERNEL THREADS(SPAN, 4) void despeckle(GLOBAL const PIXEL* RESTRICT pixels,
                                       GLOBAL PIXEL* RESTRICT cleaned, GLOBAL u8* RESTRICT spots,
                                       GLOBAL u32* changed, i64 stride, int width, int height,
                                       int input_first, int input_end, int first, int end,
                                       int own_first, int own_end, int mirrored, float t3, float t5,
                                       float t7, float sigmas, GLOBAL const float* RESTRICT tables,
                                       GLOBAL const int* RESTRICT window, int area) {
  SHARED float tile[SIDE * SIDE];
  SHARED u32 work[WORK_WORDS];
  SHARED int rows[SIDE + 2];
  SHARED u32 counts[4];
  const int thread = THREAD_Y * SPAN + THREAD_X;
  const int left = GROUP_X * (SPAN - 2 * RING) - RING;
  const int top = first + GROUP_Y * (SPAN - 2 * RING) - RING;
  const i64 slot = GROUP_Z * stride;

  if (thread < SIDE + 2) {
    const int y = inside(top - REACH + thread, height, mirrored);
    rows[thread] = min(max(y, input_first), input_end - 1) - input_first;
  }
  if (thread < 4) counts[thread] = 0;
  BARRIER();
  if (thread < 3 * SIDE) {
    GLOBAL const PIXEL* column =
        pixels + slot + inside(left - REACH + thread % SIDE, width, mirrored);
    UNROLL
    for (int i = 0; i < SIDE; i += 3) {
      const float value = (float)column[(i64)rows[i + thread / SIDE] * width];
      if (i + 2 < SIDE || i + thread / SIDE < SIDE) {
        tile[i * SIDE + thread] = !FLOATING || known(value) ? value : MISSING;
      }
    }
  }
  BARRIER();

  const Rule rule = {left,   top,    width,
                     height, t3,     t5,
                     t7,     sigmas, tables ? tables + GROUP_Z * (CELLS + 3) : tables,
                     window, area};
  IN_SHARED float* span = tile + REACH * SIDE + REACH;
  Flags flags = classify(span, work, rule);
  const bool column_written = THREAD_X >= RING && THREAD_X < SPAN - RING && left + THREAD_X < width;
  const u32 written = column_written ? run_within(top, top + RING, min(top + SPAN - RING, end)) : 0;
  flags.large &= written;
  flags.medium &= written & ~flags.large;
  flags.small &= written & ~(flags.large | flags.medium);
  const u32 large_at = flags.large ? atomic_add(&counts[0], (u32)popcount(flags.large)) : 0;
  const u32 medium_at = flags.medium ? atomic_add(&counts[1], (u32)popcount(flags.medium)) : 0;
  const u32 small_at = flags.small ? atomic_add(&counts[2], (u32)popcount(flags.small)) : 0;
  BARRIER();

  IN_SHARED u16* list = (IN_SHARED u16*)work;
  const u32 large_end = counts[0];
  const u32 medium_end = large_end + counts[1];
  const u32 list_end = medium_end + counts[2];
  append(list, large_at, flags.large);
  append(list, large_end + medium_at, flags.medium);
  append(list, medium_end + small_at, flags.small);

  // The tile has lost the bits of wide types and of NaN, so unchanged pixels come from the input.
  const i64 corner = slot + (i64)(top - input_first) * width + left;
  const i64 start = corner + (i64)THREAD_Y * RUN * width + THREAD_X;
  const u32 plain = written & ~(flags.small | flags.medium | flags.large);
  PIXEL run[RUN];
  UNROLL
  for (int i = 0; i < RUN; ++i) {
    if (sizeof(PIXEL) <= 2) {
      run[i] = (PIXEL)span[(THREAD_Y * RUN + i) * SIDE + THREAD_X];
    } else {
      run[i] = plain >> i & 1 ? pixels[start + (i64)i * width] : (PIXEL)0;
    }
  }
  UNROLL
  for (int i = 0; i < RUN; ++i) {
    if (plain >> i & 1) cleaned[start + (i64)i * width] = run[i];
  }
  for (int i = 0; spots && i < RUN; ++i) {
    if (plain >> i & 1) spots[start + (i64)i * width] = 0;
  }
  BARRIER();

  u32 own_changes = 0;
  for (u32 i = thread; i < list_end; i += GROUP) {
    const int x = list[i] % SPAN;
    const int y = list[i] / SPAN;
    IN_SHARED const float* centre = span + y * SIDE + x;
    const float value = replacement(centre, i < large_end ? 7 : i < medium_end ? 5 : 3, rule);
    const bool differs = value != *centre;
    const i64 at = corner + (i64)y * width + x;
    cleaned[at] = differs || sizeof(PIXEL) <= 2 ? (PIXEL)fmin(value, LARGEST) : pixels[at];
    if (spots) spots[at] = differs;
    own_changes += differs && top + y >= own_first && top + y < own_end;
  }
  if (own_changes) atomic_add(&counts[3], own_changes);
  BARRIER();
  if (thread == 0 && counts[3]) atomic_add(&changed[GROUP_Z], counts[3]);
}
