// What this family's kernels share. Most groups have 256 threads.
#define FROM PIXEL
#define TO float
#include "engine/kernels/edge.cl"

// Where a row of a frame starts, in an array that launch.hpp passed as a view.
#define ROW_OF(view, frame, y) (view + (view##_start + (frame)*view##_stride + (y)*view##_pitch))

#define GROUP 256
#define MISSING as_float(0x7f800000u)

// Unrolled loops keep arrays in a GPU's registers. On a CPU they only make compiling slow.
#if ON_CPU
#define UNROLL _Pragma("unroll 1")
#else
#define UNROLL _Pragma("unroll")
#endif

FUNCTION bool known(float value) {
  return fabs(value) < MISSING;
}

// `table` is a NoiseTable.
#define TABLE_WORDS (CELLS + 4)

FUNCTION float noise_at(GLOBAL const float* table, float level) {
  return table[4 + (int)fmin(fmax((level - table[0]) * table[1], 0.0f), CELLS - 1.0f)];
}

FUNCTION float full_noise_at(GLOBAL const float* table, float level) {
  const float highest = table[2];
  return noise_at(table, level) *
         (highest > 0.0f && level > highest ? sqrt(level / highest) : 1.0f);
}

// A float can round up past the largest value of a wide integer type.
FUNCTION PIXEL as_pixel(float value) {
  const bool wide = !FLOATING && sizeof(PIXEL) > 2;
  return wide && value >= (float)LARGEST ? (PIXEL)LARGEST : (PIXEL)value;
}

// A word that sorts as the float does, and back.
FUNCTION u32 key_of(float value) {
  const u32 bits = as_uint(value);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

FUNCTION float value_of(u32 key) {
  return as_float(key >> 31 ? key & 0x7fffffffu : ~key);
}

// Leaves the group's sums of `a` and `b` in sums[0] and sums[GROUP], for thread 0.
FUNCTION void sum_in_group(IN_SHARED double* sums, double a, double b) {
  sums[THREAD_X] = a;
  sums[GROUP + THREAD_X] = b;
  BARRIER();
  if (THREAD_X < 16) {
    for (int i = THREAD_X + 16; i < GROUP; i += 16) {
      sums[THREAD_X] += sums[i];
      sums[GROUP + THREAD_X] += sums[GROUP + i];
    }
  }
  BARRIER();
  if (THREAD_X == 0) {
    for (int i = 1; i < 16; ++i) {
      sums[0] += sums[i];
      sums[GROUP] += sums[GROUP + i];
    }
  }
}
