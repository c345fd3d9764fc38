// A square of dot products on NVIDIA's tensor cores, for products.cl.
//
// They multiply numbers of 11 bits and round sums toward zero. So each float is split in two, and
// only the few products of one step are added there, which leaves errors of 1e-6 (after Ootomo and
// Yokota 2022). A warp makes BLOCKS x BLOCKS blocks of 16 x 8 pairs. The order of pixels is free,
// so each thread reads four neighbours straight from memory.

#define BLOCKS (2 * QUADS)
#define SHARED_QUADS 1
#define WARPS_ACROSS (EDGE / (8 * BLOCKS))
#define WARP_LEFT (THREAD_X / 32 / WARPS_ACROSS * 16 * BLOCKS)
#define WARP_RIGHT (THREAD_X / 32 % WARPS_ACROSS * 8 * BLOCKS)
#define MY_CHANNEL (THREAD_X % 32 / 4)

// Sum n is element n % 4 of block n / 4, in the order that the instruction sets.
#define LEFT_OF(n) (WARP_LEFT + (n) / 4 / BLOCKS * 16 + (n) % 4 / 2 * 8 + MY_CHANNEL)
#define RIGHT_OF(n) (WARP_RIGHT + (n) / 4 % BLOCKS * 8 + 2 * MY_QUAD + (n) % 2)

typedef struct {
  u32 high[4];
  u32 pair[4];  // Two bfloat16s. A left pair times a right one is what the high parts leave out.
} Split;

FUNCTION Split split(float4 quad, bool left) {
  const float values[4] = {quad.x, quad.y, quad.z, quad.w};
  Split parts;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    parts.high[i] = as_uint(values[i]) & 0xffffe000u;
    const float high = as_float(parts.high[i]);
    const float low = values[i] - high;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;"
        : "=r"(parts.pair[i])
        : "f"(left ? low : values[i]), "f"(left ? high : low));
  }
  return parts;
}

// `upper` and `lower` are the block's two halves of left channels.
#define ADD_BLOCK(types, upper, lower, right, sums)                                            \
  _Pragma("unroll") for (int k = 0; k < 4; k += 2) {                                           \
    asm("mma.sync.aligned." types ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : "+f"((sums)[0]), "+f"((sums)[1]), "+f"((sums)[2]), "+f"((sums)[3])                   \
        : "r"(upper[k]), "r"(lower[k]), "r"(upper[k + 1]), "r"(lower[k + 1]), "r"(right[k]),   \
          "r"(right[k + 1]));                                                                  \
  }
#define HIGH_PARTS "m16n8k8.row.col.f32.tf32.tf32"
#define PAIRS "m16n8k16.row.col.f32.bf16.bf16"

// The hint brings the next steps' pixels along.
FUNCTION float4 fetch(GLOBAL const float4* from) {
  float x, y, z, w;
  asm("ld.global.nc.L2::256B.v4.f32 {%0, %1, %2, %3}, [%4];"
      : "=f"(x), "=f"(y), "=f"(z), "=f"(w)
      : "l"(from));
  return make_float4(x, y, z, w);
}

// The flags repeat those of the operands as constants. Zeros and ones have no low parts.
FUNCTION void add_steps(Operand a, bool a_usable, Operand b, bool b_usable, int steps,
                        float* sums) {
  a.usable = a_usable;
  b.usable = b_usable;
  int at[3 * BLOCKS];
  float4 next[3 * BLOCKS];
#pragma unroll
  for (int i = 0; i < 3 * BLOCKS; ++i) {
    at[i] = i < BLOCKS ? place_of(b, WARP_RIGHT + 8 * i + MY_CHANNEL)
                       : place_of(a, WARP_LEFT + 8 * (i - BLOCKS) + MY_CHANNEL);
    next[i] = fetch((i < BLOCKS ? b : a).quads + at[i]);
  }
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const int ahead = min(step + 1, steps - 1) * (DEPTH / 4);
    Split parts[3 * BLOCKS];
#pragma unroll
    for (int i = 0; i < 3 * BLOCKS; ++i) {
      parts[i] = split(decoded(i < BLOCKS ? b : a, next[i]), i >= BLOCKS);
      next[i] = fetch((i < BLOCKS ? b : a).quads + ahead + at[i]);
    }
#pragma unroll
    for (int block = 0; block < BLOCKS * BLOCKS; ++block) {
      const Split* right = parts + block % BLOCKS;
      const Split* left = parts + BLOCKS + block / BLOCKS * 2;
      float part[4] = {0.0f, 0.0f, 0.0f, 0.0f};
      if (!(a_usable && b_usable)) ADD_BLOCK(PAIRS, left[0].pair, left[1].pair, right->pair, part);
      ADD_BLOCK(HIGH_PARTS, left[0].high, left[1].high, right->high, part);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[4 * block + i] += part[i];
    }
  }
}

FUNCTION void add_dots(Operand a, Operand b, int steps, IN_SHARED float4* unused, float* sums) {
  if (a.usable && b.usable) add_steps(a, true, b, true, steps, sums);
  if (a.usable && !b.usable) add_steps(a, true, b, false, steps, sums);
  if (!a.usable && b.usable) add_steps(a, false, b, true, steps, sums);
  if (!a.usable && !b.usable) add_steps(a, false, b, false, steps, sums);
}
