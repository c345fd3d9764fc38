// Statistics through `frames` planes of `count` pixels. rows_simd.cpp explains the arithmetic.
#include "neutron/kernels/common.cl"

KERNEL THREADS(GROUP, 1) void describe_pixels(GLOBAL const PIXEL* RESTRICT pixels, i64 count,
                                              int frames, int with_median,
                                              GLOBAL float* RESTRICT maps) {
  const i64 i = (i64)GROUP_X * GROUP + THREAD_X;
  if (i >= count) return;
  pixels += i;
  int n = 0;
  float origin = 0, least = NAN_F, most = NAN_F;
  double sum = 0, squares = 0;
  u32 in_all = ~0u, in_any = 0;
  for (int frame = 0; frame < frames; ++frame) {
    const float value = pixels[frame * count];
    if (!known(value)) continue;
    if (n++ == 0) origin = value;
    const double difference = (double)value - origin;
    sum += difference;
    squares += difference * difference;
    least = fmin(least, value);
    most = fmax(most, value);
    in_all &= key_of(value);
    in_any |= key_of(value);
  }
  const double mean = sum / n;
  maps[i] = (float)(origin + mean);
  maps[count + i] = n > 0 ? (float)sqrt(fmax(squares / n - mean * mean, 0.0)) : NAN_F;
  maps[2 * count + i] = least;
  maps[3 * count + i] = most;
  if (!with_median) return;

  u32 lower = in_all;
  for (u32 varying = in_any & ~in_all; varying;) {
    const u32 bit = 0x80000000u >> clz(varying);
    varying ^= bit;
    int below = 0;
    for (int frame = 0; frame < frames; ++frame) {
      const float value = pixels[frame * count];
      below += known(value) && key_of(value) < (lower | bit);
    }
    if (below <= (n - 1) / 2) lower |= bit;
  }
  u32 next = ~0u;
  int at_most = 0;
  for (int frame = 0; frame < frames; ++frame) {
    const float value = pixels[frame * count];
    at_most += known(value) && key_of(value) <= lower;
    if (known(value) && key_of(value) > lower) next = min(next, key_of(value));
  }
  const float upper = value_of(at_most > n / 2 ? lower : next);
  maps[4 * count + i] = n > 0 ? value_of(lower) * 0.5f + upper * 0.5f : NAN_F;
}

// The sum of each row's finite pixels, and their number.
KERNEL THREADS(GROUP, 1) void sum_rows(GLOBAL const PIXEL* pixels, int width, GLOBAL double* sums) {
  SHARED double partial[2 * GROUP];
  double sum = 0;
  int n = 0;
  for (int x = THREAD_X; x < width; x += GROUP) {
    const float value = pixels[(i64)GROUP_X * width + x];
    sum += known(value) ? value : 0.0f;
    n += known(value);
  }
  sum_in_group(partial, sum, n);
  if (THREAD_X > 0) return;
  sums[2 * (i64)GROUP_X] = partial[0];
  sums[2 * (i64)GROUP_X + 1] = partial[GROUP];
}
