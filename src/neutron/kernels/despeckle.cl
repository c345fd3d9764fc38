// Every despeckling method. A group loads a tile, and each thread classifies a run of 16 pixels
// down one column. The few that are flagged go into a list, so that whole warps work on them.
//
// A method defines REACH, the halo it needs; `classify`; and `replacement`.
#include "neutron/kernels/common.cl"

#define SPAN 64  // Pixels each way that are classified. All but the outer RING are written.
#define RUN 16
#define SIDE (SPAN + 2 * REACH)

// Where the list does not fit beside the tile, each thread replaces its own pixels.
#define LISTED (4 * (SIDE * SIDE + SPAN * SPAN) + 1024 <= SHARED_BYTES)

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
  bool hot_only;  // The frame is cleaned along time too.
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
#define WORK_WORDS (LISTED ? SPAN * SPAN : SPAN * 2)
#endif

// Lists the places in the span of a run's flagged pixels.
FUNCTION void append(IN_SHARED u32* list, u32 bits) {
  while (bits) {
    const int row = 31 - clz(bits);
    bits ^= 1u << row;
    *list++ = (THREAD_Y * RUN + row) * SIDE + THREAD_X;
  }
}

// Once those places have given way to new values, puts them in the run. Returns which differ.
FUNCTION u32 collect(IN_SHARED const u32* list, u32 bits, IN_SHARED float* run) {
  u32 changes = 0;
  while (bits) {
    const int row = 31 - clz(bits);
    bits ^= 1u << row;
    const float value = as_float(*list++);
    if (value == run[row * SIDE]) continue;
    run[row * SIDE] = value;
    changes |= 1u << row;
  }
  return changes;
}

// Every third row of one column of the tile. All are asked for before any is stored, or each load
// would wait for the one before.
FUNCTION void load_column(GLOBAL const PIXEL* RESTRICT column, IN_SHARED const i64* rows,
                          int thread, IN_SHARED float* tile) {
  PIXEL values[(SIDE + 2) / 3];
  UNROLL
  for (int i = 0; i < SIDE; i += 3) values[i / 3] = column[rows[i + thread / SIDE]];
  UNROLL
  for (int i = 0; i < SIDE; i += 3) {
    const float value = (float)values[i / 3];
    if (i + 2 < SIDE || i + thread / SIDE < SIDE) {
      tile[i * SIDE + thread] = !FLOATING || known(value) ? value : MISSING;
    }
  }
}

// The tile has lost the bits of wide types and of NaN, so those are then copied from the input.
FUNCTION void store_run(IN_SHARED const float* run, u32 written, u32 changes,
                        GLOBAL const PIXEL* RESTRICT pixels, i64 pixels_pitch,
                        GLOBAL PIXEL* RESTRICT cleaned, i64 cleaned_pitch) {
  float witness = 0.0f;
  GLOBAL PIXEL* out = cleaned;
  UNROLL
  for (int i = 0; i < RUN; ++i, out += cleaned_pitch) {
    if (FLOATING) witness = fma(run[i * SIDE], 0.0f, witness);
    if (written >> i & 1) *out = as_pixel(run[i * SIDE]);
  }
  if (sizeof(PIXEL) <= (FLOATING ? 4 : 2) && witness == 0.0f) return;
  for (u32 bits = written & ~changes; bits;
       bits >>= 1, pixels += pixels_pitch, cleaned += cleaned_pitch) {
    if (bits & 1) *cleaned = *pixels;
  }
}

KERNEL THREADS(SPAN, 4) void despeckle(
    GLOBAL const PIXEL* RESTRICT pixels, i64 pixels_start, i64 pixels_pitch, i64 pixels_stride,
    GLOBAL PIXEL* RESTRICT cleaned, i64 cleaned_start, i64 cleaned_pitch, i64 cleaned_stride,
    GLOBAL u8* RESTRICT spots, i64 spots_start, i64 spots_pitch, i64 spots_stride,
    GLOBAL u32* changed, int width, int height, int input_first, int input_end, int first, int end,
    int own_first, int own_end, int edge, float t3, float t5, float t7, float sigmas,
    GLOBAL const float* RESTRICT tables, GLOBAL const int* RESTRICT window, int area,
    GLOBAL const int* RESTRICT time_rules) {
  SHARED float tile[SIDE * SIDE];
  SHARED u32 work[WORK_WORDS];
  SHARED i64 rows[SIDE + 2];  // Where each row of the tile starts in `pixels`.
  SHARED u32 counts[3];
  const int thread = THREAD_Y * SPAN + THREAD_X;
  const int left = GROUP_X * (SPAN - 2 * RING) - RING;
  const int top = first + GROUP_Y * (SPAN - 2 * RING) - RING;

  if (thread < SIDE + 2) {
    const int y = shown_at(edge, top - REACH + thread, height);
    rows[thread] = pixels_start + GROUP_Z * pixels_stride +
                   min(max(y, input_first), input_end - 1) * pixels_pitch;
  }
  if (thread < 3) counts[thread] = 0;
  BARRIER();
  if (thread < 3 * SIDE) {
    load_column(pixels + shown_at(edge, left - REACH + thread % SIDE, width), rows, thread, tile);
  }
  BARRIER();

  const Rule rule = {left,   top,    width,
                     height, t3,     t5,
                     t7,     sigmas, tables ? tables + GROUP_Z * TABLE_WORDS : tables,
                     window, area,   time_rules && time_rules[GROUP_Z * TIME_RULE_WORDS]};
  IN_SHARED float* span = tile + REACH * SIDE + REACH;
  Flags flags = classify(span, work, rule);
  const bool column_written = THREAD_X >= RING && THREAD_X < SPAN - RING && left + THREAD_X < width;
  const u32 written = column_written ? run_within(top, top + RING, min(top + SPAN - RING, end)) : 0;
  flags.large &= written;
  flags.medium &= written & ~flags.large;
  flags.small &= written & ~(flags.large | flags.medium);
  IN_SHARED float* run = span + THREAD_Y * RUN * SIDE + THREAD_X;
#if LISTED
  const u32 large_at = flags.large ? atomic_add(&counts[0], (u32)popcount(flags.large)) : 0;
  // Two counts share a word.
  const u32 both_at =
      atomic_add(&counts[1], (u32)(popcount(flags.medium) << 16 | popcount(flags.small)));
  BARRIER();

  const u32 large_end = counts[0];
  const u32 medium_end = large_end + (counts[1] >> 16);
  const u32 list_end = medium_end + (counts[1] & 0xffff);
  IN_SHARED u32* large = work + large_at;
  IN_SHARED u32* medium = work + large_end + (both_at >> 16);
  IN_SHARED u32* small = work + medium_end + (both_at & 0xffff);
  append(large, flags.large);
  append(medium, flags.medium);
  append(small, flags.small);
  BARRIER();
  for (u32 i = thread; i < list_end; i += GROUP) {
    const int size = i < large_end ? 7 : i < medium_end ? 5 : 3;
    work[i] = as_uint(replacement(span + work[i], size, rule));
  }
  BARRIER();

  const u32 changes = collect(large, flags.large, run) | collect(medium, flags.medium, run) |
                      collect(small, flags.small, run);
#else
  float values[RUN];
  u32 changes = 0;
  for (int i = 0; i < RUN; ++i) {
    const int size = flags.large >> i & 1 ? 7 : flags.medium >> i & 1 ? 5 : 3;
    if (!((flags.large | flags.medium | flags.small) >> i & 1)) continue;
    values[i] = replacement(run + i * SIDE, size, rule);
    if (values[i] != run[i * SIDE]) changes |= 1u << i;
  }
  BARRIER();
  for (int i = 0; i < RUN; ++i) {
    if (changes >> i & 1) run[i * SIDE] = values[i];
  }
#endif

  const int x = left + THREAD_X;
  const int y = top + THREAD_Y * RUN;
  store_run(run, written, changes, ROW_OF(pixels, GROUP_Z, y) + x, pixels_pitch,
            ROW_OF(cleaned, GROUP_Z, y) + x, cleaned_pitch);
  const u32 own = written & run_within(top, own_first, own_end);
  for (int i = 0; spots && own >> i; ++i) {
    if (own >> i & 1) ROW_OF(spots, GROUP_Z, y + i)[x] = changes >> i & 1;
  }
  const u32 own_changes = popcount(changes & own);
  if (own_changes) atomic_add(&counts[2], own_changes);
  BARRIER();
  if (thread == 0 && counts[2]) atomic_add(&changed[GROUP_Z * COUNT_STRIDE], counts[2]);
}
