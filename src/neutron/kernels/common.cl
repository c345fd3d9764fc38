// What this family's kernels share. Every group has 256 threads.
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

// The place in [0, size) that `i` takes when the edges are mirrors (b a | a b).
FUNCTION int mirror(int i, int size) {
  if (i >= 0 && i < size) return i;
  const int folded = (i % (2 * size) + 2 * size) % (2 * size);
  return folded < size ? folded : 2 * size - 1 - folded;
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
