// A separable filter as two passes down columns, each of which transposes what it writes. Reads
// are then coalesced at any radius. The sums are those of filter_simd.cpp, bit for bit.
//
// A group makes 32 columns of RUN * RUNS rows, and buffers have room for whole groups. A thread
// makes RUN rows, sliding two windows of them inward: each tap costs it two new pixels.
#define TILE_ROWS (RUN * RUNS)

#if LAPLACIAN
typedef float2 Between;  // Smoothed, and differentiated twice.
FUNCTION Between no_sum() {
  return make_float2(0.0f, 0.0f);
}
FUNCTION Between add_first(Between sum, float a, float b, float2 weights) {
  return make_float2(fma(a + b, weights.x, sum.x), fma(a + b, weights.y, sum.y));
}
FUNCTION Between add_second(Between sum, Between a, Between b, float2 weights) {
  return make_float2(fma(a.x + b.x, weights.y, sum.x), fma(a.y + b.y, weights.x, sum.y));
}
FUNCTION float total_of(Between sum) {
  return sum.x + sum.y;
}
#else
typedef float Between;
FUNCTION Between no_sum() {
  return 0.0f;
}
FUNCTION float add_first(float sum, float a, float b, float2 weights) {
  return fma(a + b, weights.x, sum);
}
#define add_second add_first
#define total_of(sum) (sum)
#endif

#define UNROLL _Pragma("unroll")
#define KEEP(value) (value)
#define FINITE_OR_NAN(value) fma(total_of(value), 0.0f, total_of(value))

// The body of both kernels. The windows are rings, which turn once in RUN taps.
#define FILTER_AND_TRANSPOSE(In, Out, add, finish)                                              \
  SHARED Out tile[32][TILE_ROWS + 1];                                                           \
  const int left = (u32)GROUP_X % (u32)groups_across * 32;                                      \
  const int top = (u32)GROUP_X / (u32)groups_across * TILE_ROWS;                                \
  GLOBAL const In* first = in + origin + (i64)(top + THREAD_Y * RUN) * pitch + left + THREAD_X; \
  GLOBAL const In* before = first - (i64)radius * pitch;                                        \
  GLOBAL const In* after = first + (i64)radius * pitch;                                         \
  In low[RUN];                                                                                  \
  In high[RUN];                                                                                 \
  Between sums[RUN];                                                                            \
  UNROLL for (int i = 0; i < RUN; ++i) {                                                        \
    low[i] = before[(i64)i * pitch];                                                            \
    high[i] = after[(i64)i * pitch];                                                            \
    sums[i] = no_sum();                                                                         \
  }                                                                                             \
  before += (i64)(RUN - 1) * pitch;                                                             \
  int remaining = radius + 1;                                                                   \
  for (; remaining >= RUN; remaining -= RUN, weights += RUN) {                                  \
    UNROLL for (int t = 0; t < RUN; ++t) {                                                      \
      TAP(add)                                                                                  \
    }                                                                                           \
  }                                                                                             \
  UNROLL for (int t = 0; t < RUN - 1; ++t) {                                                    \
    if (t < remaining) {                                                                        \
      TAP(add)                                                                                  \
    }                                                                                           \
  }                                                                                             \
  UNROLL for (int i = 0; i < RUN; ++i) tile[THREAD_X][THREAD_Y * RUN + i] = finish(sums[i]);    \
  BARRIER();                                                                                    \
  UNROLL for (int i = 0; i < RUN; ++i) {                                                        \
    const int x = i / (TILE_ROWS / 32) * RUNS + THREAD_Y;                                       \
    const int y = i % (TILE_ROWS / 32) * 32 + THREAD_X;                                         \
    out[(i64)(left + x) * out_pitch + top + y] = tile[x][y];                                    \
  }

#define TAP(add)                                                              \
  const float2 w = weights[t];                                                \
  UNROLL for (int i = 0; i < RUN; ++i) {                                      \
    sums[i] = add(sums[i], low[(i + t) % RUN], high[(i + RUN - t) % RUN], w); \
  }                                                                           \
  low[t] = *(before += pitch);                                                \
  high[RUN - 1 - t] = *(after -= pitch);

KERNEL THREADS(32, RUNS) void filter_down(GLOBAL const float* RESTRICT in, i64 origin, int pitch,
                                          GLOBAL const float2* RESTRICT weights, int radius,
                                          int groups_across, GLOBAL Between* RESTRICT out,
                                          int out_pitch) {
  FILTER_AND_TRANSPOSE(float, Between, add_first, KEEP);
}

KERNEL THREADS(32, RUNS) void filter_across(GLOBAL const Between* RESTRICT in, i64 origin,
                                            int pitch, GLOBAL const float2* RESTRICT weights,
                                            int radius, int groups_across,
                                            GLOBAL float* RESTRICT out, int out_pitch) {
  FILTER_AND_TRANSPOSE(Between, float, add_second, FINITE_OR_NAN);
}
