// The matrix products of a recipe for each tile, and their sums over tiles.
//
// A group of SIDE x SIDE threads makes a square of EDGE x EDGE channel pairs. Each thread holds
// QUADS x QUADS patches of 4 x 4 in registers. Features pass through shared memory DEPTH pixels
// at a time, in two buffers, so that the next are fetched while these are multiplied.

#define GROUP (SIDE * SIDE)
#define SPAN (4 * QUADS)
#define EDGE (SIDE * SPAN)
#define DEPTH 16
#define FETCHES (EDGE * DEPTH / 4 / GROUP)
#define PITCH (EDGE / 4 + 1)  // In float4s.
#define PANEL (DEPTH * PITCH)
#define TILE_INTS 5
#define PRODUCT_INTS 6

// Fetch f of a thread is four pixels of this channel of the square.
#define FETCH_CHANNEL(f) (THREAD_X / 4 + (f) * (GROUP / 4))
#define FETCH_QUAD (THREAD_X % 4)

FUNCTION void store_transposed(IN_SHARED float4* panel, const float4* fetched) {
#pragma unroll
  for (int f = 0; f < FETCHES; ++f) {
    IN_SHARED float* to = (IN_SHARED float*)(panel + 4 * FETCH_QUAD * PITCH) + FETCH_CHANNEL(f);
    to[0] = fetched[f].x;
    to[4 * PITCH] = fetched[f].y;
    to[8 * PITCH] = fetched[f].z;
    to[12 * PITCH] = fetched[f].w;
  }
}

FUNCTION void load_span(IN_SHARED const float4* from, float* span) {
#pragma unroll
  for (int q = 0; q < QUADS; ++q) {
    const float4 quad = from[q * SIDE];
    span[4 * q] = quad.x;
    span[4 * q + 1] = quad.y;
    span[4 * q + 2] = quad.z;
    span[4 * q + 3] = quad.w;
  }
}

// GROUP_X counts squares, GROUP_Y tiles and GROUP_Z products. The result is [tile][slot][pair].
KERNEL THREADS(GROUP, 1) void multiply(GLOBAL const int* RESTRICT tiles, int first_tile,
                                       GLOBAL const int* RESTRICT recipe, int slots,
                                       GLOBAL const float4* RESTRICT left, int left_channels,
                                       int left_features, GLOBAL const float4* RESTRICT right,
                                       int right_channels, int right_features, int length,
                                       GLOBAL float* RESTRICT products) {
  SHARED float4 panels[4 * PANEL];
  GLOBAL const int* tile = tiles + (i64)(first_tile + GROUP_Y) * TILE_INTS;
  GLOBAL const int* product = recipe + GROUP_Z * PRODUCT_INTS;
  const int steps = (tile[2] + 7) / 8 * ((tile[3] + 7) / 8) * (64 / DEPTH);
  const int across = (right_channels + EDGE - 1) / EDGE;
  const int first_i = GROUP_X / across * EDGE;
  const int first_j = GROUP_X % across * EDGE;
  // A warp covers 4 x 8 threads, which needs the fewest reads of shared memory.
  const int row = THREAD_X / 8 % SIDE;
  const int column = THREAD_X / (8 * SIDE) * 8 + THREAD_X % 8;

  // Channels past the last repeat it, and their results are not stored.
  int left_at[FETCHES];
  int right_at[FETCHES];
#pragma unroll
  for (int f = 0; f < FETCHES; ++f) {
    left_at[f] = min(first_i + FETCH_CHANNEL(f), left_channels - 1) * (length / 4) + FETCH_QUAD;
    right_at[f] = min(first_j + FETCH_CHANNEL(f), right_channels - 1) * (length / 4) + FETCH_QUAD;
  }
  float sums[SPAN * SPAN];
#pragma unroll
  for (int n = 0; n < SPAN * SPAN; ++n) sums[n] = 0.0f;

  // The term with the sign comes first, so that the sign can be applied to the sums.
  for (int term = product[3] == 0 ? 0 : 1; term >= 0; --term) {
    GLOBAL const float4* a = left + ((i64)GROUP_Y * left_features + product[1 + 3 * term]) *
                                        left_channels * (length / 4);
    GLOBAL const float4* b = right + ((i64)GROUP_Y * right_features + product[2 + 3 * term]) *
                                         right_channels * (length / 4);
    float4 next_a[FETCHES];
    float4 next_b[FETCHES];
#pragma unroll
    for (int f = 0; f < FETCHES; ++f) {
      next_a[f] = a[left_at[f]];
      next_b[f] = b[right_at[f]];
    }
    // The number of steps is even, so the buffers alternate from one term to the next too.
    for (int step = 0; step < steps; ++step) {
      IN_SHARED float4* panel = panels + step % 2 * (2 * PANEL);
      store_transposed(panel, next_a);
      store_transposed(panel + PANEL, next_b);
      BARRIER();
      const int ahead = min(step + 1, steps - 1) * (DEPTH / 4);
#pragma unroll
      for (int f = 0; f < FETCHES; ++f) {
        next_a[f] = a[left_at[f] + ahead];
        next_b[f] = b[right_at[f] + ahead];
      }
#pragma unroll
      for (int k = 0; k < DEPTH; ++k) {
        float mine_a[SPAN];
        float mine_b[SPAN];
        load_span(panel + k * PITCH + row, mine_a);
        load_span(panel + PANEL + k * PITCH + column, mine_b);
#pragma unroll
        for (int n = 0; n < SPAN * SPAN; ++n) {
          sums[n] = fma(mine_a[n / SPAN], mine_b[n % SPAN], sums[n]);
        }
      }
    }
    const float sign = term == 1 ? (float)product[3] : 1.0f;
#pragma unroll
    for (int n = 0; n < SPAN * SPAN; ++n) sums[n] *= sign;
  }

  GLOBAL float* to = products + ((i64)GROUP_Y * slots + GROUP_Z) * left_channels * right_channels;
#pragma unroll
  for (int n = 0; n < SPAN * SPAN; ++n) {
    const int i = first_i + (n / SPAN / 4 * SIDE + row) * 4 + n / SPAN % 4;
    const int j = first_j + (n % SPAN / 4 * SIDE + column) * 4 + n % 4;
    if (i < left_channels && j < right_channels) to[i * right_channels + j] = sums[n];
  }
}

enum { kWeight = 1, kAB = 6, kA, kB, kAA, kBB };

// A sum of the pixels' own values, from the products of their levelled ones.
FUNCTION double unlevelled(GLOBAL const float* RESTRICT products, int pairs, int slot,
                           int count_slot, float2 one, float2 two) {
  const double n = products[count_slot * pairs];
  const double a = (double)products[kA * pairs] * one.y;
  const double b = (double)products[kB * pairs] * two.y;
  const double own = products[slot * pairs];
  if (slot == kA) return a + n * one.x;
  if (slot == kB) return b + n * two.x;
  if (slot == kAB) return own * one.y * two.y + b * one.x + (a + n * one.x) * two.x;
  if (slot == kAA) return own * one.y * one.y + (2 * a + n * one.x) * one.x;
  return own * two.y * two.y + (2 * b + n * two.x) * two.x;
}

// Adds the tiles' products, in order, to the Totals. GROUP_Y is the slot.
KERNEL THREADS(64,
               1) void accumulate(GLOBAL const int* RESTRICT tiles, int first_tile, int tile_count,
                                  GLOBAL const float* RESTRICT products, int slots, int count_slot,
                                  GLOBAL const float2* RESTRICT left_levels, int left_channels,
                                  GLOBAL const float2* RESTRICT right_levels, int right_channels,
                                  GLOBAL double* RESTRICT sums, GLOBAL double* RESTRICT cells) {
  const int pairs = left_channels * right_channels;
  const int pair = GROUP_X * 64 + THREAD_X;
  const int slot = GROUP_Y;
  if (pair >= pairs) return;
  double total = sums[slot * pairs + pair];
  for (int t = 0; t < tile_count; ++t) {
    GLOBAL const float* mine = products + (i64)t * slots * pairs + pair;
    double value = mine[slot * pairs];
    if (slot >= kAB && slot <= kBB) {
      value = unlevelled(mine, pairs, slot, count_slot,
                         left_levels[t * left_channels + pair / right_channels],
                         right_levels[t * right_channels + pair % right_channels]);
    }
    total += value;
    if (cells && slot <= kWeight) {
      const i64 cell = tiles[(i64)(first_tile + t) * TILE_INTS + 4];
      cells[(cell * 2 + slot) * pairs + pair] += value;
    }
  }
  sums[slot * pairs + pair] = total;
}
