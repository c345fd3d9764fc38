// A square of dot products by multiply-adds, for products.cl.
//
// Each thread holds QUADS x QUADS patches of 4 x 4 in registers. Features pass through shared
// memory DEPTH pixels at a time, in two buffers, so that the next are fetched while these are
// multiplied.

#define FETCHES (EDGE * DEPTH / 4 / GROUP)
#define PITCH (EDGE / 4 + 1)  // In float4s.
#define PANEL (DEPTH * PITCH)
#define SHARED_QUADS (4 * PANEL)

// A warp covers 4 x 8 threads, which needs the fewest reads of shared memory.
#define PATCH_ROW (THREAD_X / 8 % SIDE)
#define PATCH_COLUMN (THREAD_X / (8 * SIDE) * 8 + THREAD_X % 8)
#define LEFT_OF(n) (((n) / SPAN / 4 * SIDE + PATCH_ROW) * 4 + (n) / SPAN % 4)
#define RIGHT_OF(n) (((n) % SPAN / 4 * SIDE + PATCH_COLUMN) * 4 + (n) % 4)

// Fetch f of a thread is four pixels of this channel of the square.
#define FETCH_CHANNEL(f) (THREAD_X / 4 + (f) * (GROUP / 4))

FUNCTION void store_transposed(IN_SHARED float4* panel, Operand from, const float4* fetched) {
#pragma unroll
  for (int f = 0; f < FETCHES; ++f) {
    IN_SHARED float* to = (IN_SHARED float*)(panel + 4 * MY_QUAD * PITCH) + FETCH_CHANNEL(f);
    const float4 quad = decoded(from, fetched[f]);
    to[0] = quad.x;
    to[4 * PITCH] = quad.y;
    to[8 * PITCH] = quad.z;
    to[12 * PITCH] = quad.w;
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

// The number of steps is even, so the buffers alternate from one call to the next too.
FUNCTION void add_dots(Operand a, Operand b, int steps, IN_SHARED float4* panels, float* sums) {
  int left_at[FETCHES];
  int right_at[FETCHES];
  float4 next_a[FETCHES];
  float4 next_b[FETCHES];
#pragma unroll
  for (int f = 0; f < FETCHES; ++f) {
    left_at[f] = place_of(a, FETCH_CHANNEL(f));
    right_at[f] = place_of(b, FETCH_CHANNEL(f));
    next_a[f] = a.quads[left_at[f]];
    next_b[f] = b.quads[right_at[f]];
  }
  for (int step = 0; step < steps; ++step) {
    IN_SHARED float4* panel = panels + step % 2 * (2 * PANEL);
    store_transposed(panel, a, next_a);
    store_transposed(panel + PANEL, b, next_b);
    BARRIER();
    const int ahead = min(step + 1, steps - 1) * (DEPTH / 4);
#pragma unroll
    for (int f = 0; f < FETCHES; ++f) {
      next_a[f] = a.quads[left_at[f] + ahead];
      next_b[f] = b.quads[right_at[f] + ahead];
    }
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      float mine_a[SPAN];
      float mine_b[SPAN];
      load_span(panel + k * PITCH + PATCH_ROW, mine_a);
      load_span(panel + PANEL + k * PITCH + PATCH_COLUMN, mine_b);
#pragma unroll
      for (int n = 0; n < SPAN * SPAN; ++n) {
        sums[n] = fma(mine_a[n / SPAN], mine_b[n % SPAN], sums[n]);
      }
    }
  }
}
