// Finds what frames of type PIXEL lack, and mends them as type TO. A thread takes ROWS of a column.
#include "filters/missing/kernels/rule.cl"

#define FIND_PLACE()                                                                   \
  const int frame = (u32)GROUP_X / groups_per_frame;                                   \
  const u32 group = (u32)GROUP_X % groups_per_frame;                                   \
  const int x = group % groups_across * GROUP + THREAD_X;                              \
  const int top = group / groups_across * ROWS;                                        \
  const Plane plane = {pixels + (start + frame * frame_stride), pitch, width, height}; \
  if (x >= width) return

// Adds the bits of `wanted` that apply to each frame's `found`. Nearly all threads only load.
// `ranges` has each frame's floor and ceiling, and is null until those are known.
KERNEL THREADS(GROUP, 1) void find_missing(GLOBAL const PIXEL* RESTRICT pixels, i64 start,
                                           i64 pitch, i64 frame_stride, int width, int height,
                                           u32 groups_across, u32 groups_per_frame, double named,
                                           GLOBAL const double* RESTRICT ranges, u32 wanted,
                                           GLOBAL u32* found) {
  FIND_PLACE();
  const TO mark = wanted & FOUND_ZEROS ? (TO)0 : (TO)named;
  const TO lowest =
      wanted & FOUND_FILL ? (TO)(ranges ? ranges[2 * frame] : LEAST_ORDINARY) : (TO)-1e30f;
  const TO highest =
      wanted & FOUND_FILL ? (TO)(ranges ? ranges[2 * frame + 1] : MOST_ORDINARY) : (TO)1e30f;
  TO column[ROWS];
#pragma unroll
  for (int i = 0; i < ROWS; ++i) column[i] = (TO)plane.corner[min(top + i, height - 1) * pitch + x];
  bool suspect = false;
#pragma unroll
  for (int i = 0; i < ROWS; ++i)
    suspect |= !(column[i] <= highest) | (column[i] < lowest) | (column[i] == mark);
  if (!suspect) return;
  const u32 sought = wanted & ~found[frame];
  u32 bits = 0;
#pragma unroll 1
  for (int y = top; y < min(top + ROWS, height) && bits != sought; ++y) {
    const double value = value_at(plane, x, y);
    if (!isfinite(value)) bits |= FOUND_GAP;
    if (is_blank(value)) bits |= FOUND_BLANK;
    if (value == named) bits |= FOUND_NAMED;
    const bool far = (value < lowest || value > highest) && isfinite(value) && !is_blank(value);
    const u32 area = value == 0 ? FOUND_ZEROS : far ? FOUND_FILL : 0;
    if ((sought & area) &&
        (is_lone_fill(plane, x, y) || is_in_run(plane, x, y, plane.corner[y * pitch + x])))
      bits |= area;
    bits &= sought;
  }
  if (bits != 0) atomic_or(&found[frame], bits);
}

// Flags the rows in which a finite pixel differs from the first.
KERNEL THREADS(GROUP, 1) void find_varied(GLOBAL const PIXEL* RESTRICT pixels, i64 start, i64 pitch,
                                          i64 frame_stride, int width, int height,
                                          u32 groups_across, u32 groups_per_frame,
                                          GLOBAL u32* varied) {
  FIND_PLACE();
  for (int y = top; y < min(top + ROWS, height); ++y) {
    GLOBAL u32* flag = varied + ((i64)frame * height + y);
    if (is_value(plane, x, y) && value_at(plane, x, y) != value_at(plane, 0, y))
      atomic_or(flag, 1u);
  }
}

KERNEL THREADS(GROUP, 1) void take_rows(GLOBAL const PIXEL* RESTRICT pixels, i64 start, i64 pitch,
                                        i64 frame_stride, int width, int height, u32 groups_across,
                                        u32 groups_per_frame, GLOBAL const i64* RESTRICT rows,
                                        i64 step, GLOBAL TO* RESTRICT to) {
  FIND_PLACE();
  for (int i = top; i < min(top + ROWS, JUDGED_ROWS); ++i) {
    to[((i64)frame * JUDGED_ROWS + i) * width + x] =
        (TO)plane.corner[rows[frame * JUDGED_ROWS + i] * pitch + x * step];
  }
}

// Copies the frames with NaN for what each one's `found` names.
KERNEL THREADS(GROUP, 1) void blank_missing(GLOBAL const PIXEL* RESTRICT pixels, i64 start,
                                            i64 pitch, i64 frame_stride, int width, int height,
                                            u32 groups_across, u32 groups_per_frame, double named,
                                            GLOBAL const u32* RESTRICT found,
                                            GLOBAL const double* RESTRICT ranges,
                                            GLOBAL TO* RESTRICT to) {
  FIND_PLACE();
  const u32 bits = found[frame];
  for (int y = top; y < min(top + ROWS, height); ++y) {
    const double value = value_at(plane, x, y);
    const bool may_pad = value == 0
                             ? (bits & FOUND_ZEROS) != 0
                             : (bits & FOUND_FILL) && isfinite(value) &&
                                   (value < ranges[2 * frame] || value > ranges[2 * frame + 1]);
    const bool missing = value == named || ((bits & FOUND_BLANK) && is_blank(value)) ||
                         (may_pad && is_in_area(plane, x, y));
    to[((i64)frame * height + y) * width + x] = missing ? (TO)NAN_F : (TO)value;
  }
}

KERNEL THREADS(GROUP, 1) void fill_holes(GLOBAL const PIXEL* RESTRICT pixels, i64 start, i64 pitch,
                                         i64 frame_stride, int width, int height, u32 groups_across,
                                         u32 groups_per_frame, int side, double range,
                                         GLOBAL TO* RESTRICT to) {
  FIND_PLACE();
  for (int y = top; y < min(top + ROWS, height); ++y) {
    const bool hole = is_gap(plane, x, y) && is_in_hole(plane, x, y, side, range);
    to[((i64)frame * height + y) * width + x] =
        (TO)(hole ? filled_value(plane, x, y) : value_at(plane, x, y));
  }
}
