// Counts every line through 32 rows of one column per thread, and sums the power over angle.
// rht/plan.hpp explains the method, rht/rolling.hpp ROLLING lines, and rht/layout.hpp the planes.
#define TILE_PITCH (TILE_WIDTH + 2 * RADIUS)
#define TILE_ROWS (2 * RADIUS + 2)  // The last is all zeros, for lines that end in mid-step.

#define ROWS_AT_ONCE 4  // Their power is added if any of them has some.

// Adding 2^23 leaves a float's rounded value in its low bits.
#define ROUNDER 0x1p23f

typedef struct {
  int steps;
  int start;
  float cut;
  float sum_weight;
  float q_weight;
  float u_weight;
} Line;

// The bitmap at `column`, moved by dy.
FUNCTION u32 shifted(GLOBAL const u32* column, int pitch, int dy) {
  GLOBAL const u32* low = column + (dy >> 5) * pitch;
  return funnel_right(low[0], low[pitch], dy);
}

// A tap is a number of bytes into a tile with a row for each dy, and has 16 bits. If that does not
// fit in shared memory, the tile has a row of zeros and then the bitmap's own bands, and a tap is
// 32 times the bytes plus the bits to shift by. If that does not fit either, the same tap is read
// from `on`.
#define TOP_BANDS ((RADIUS + 31) / 32)
#define BAND_ROWS (2 * TOP_BANDS + 3)
#define IN_TILE(bytes) (*(IN_SHARED const u32*)((IN_SHARED const char*)(tile + THREAD_X) + (bytes)))
#if TILE_OF_SHIFTS
#define SHARED_ROWS TILE_ROWS
#define TILE_WORD(column, row) ((row) == TILE_ROWS - 1 ? 0 : shifted(column, pitch, (row)-RADIUS))
#define TAP(pair, second) \
  (*(IN_SHARED const u32*)((IN_SHARED const char*)tile + plus_half(4 * THREAD_X, pair, second)))
#elif TILE_OF_BANDS
#define SHARED_ROWS BAND_ROWS
#define TILE_WORD(column, row) ((row) == 0 ? 0 : (column)[((row)-1 - TOP_BANDS) * pitch])
#define WHOLE_TAP(tap) \
  funnel_right(IN_TILE((tap) >> 5), IN_TILE(((tap) >> 5) + 4 * TILE_PITCH), tap)
#else
FUNCTION u32 far_tap(GLOBAL const u32* left, int pitch, u32 tap) {
  const int band = (int)(tap / 128 / TILE_PITCH) - 1 - TOP_BANDS;
  return tap == 0 ? 0 : shifted(left + tap / 128 % TILE_PITCH, pitch, 32 * band + tap % 32);
}
#define WHOLE_TAP(tap) far_tap(left + THREAD_X, pitch, tap)
#endif

#if TILE_OF_SHIFTS
typedef int4 Step;
#define ADD_PAIR(pair) ADD_WORDS(TAP(now.pair, 0), TAP(now.pair, 1))
#else
typedef struct {
  int4 firsts;
  int4 seconds;
} Step;
#define ADD_PAIR(pair) ADD_WORDS(WHOLE_TAP(now.firsts.pair), WHOLE_TAP(now.seconds.pair))
#endif
#define ADD_WORDS(first, second) full_add(&count[0], first, ROLLING ? ~(second) : (second))

FUNCTION u32 plus_half(u32 number, u32 halves, int high) {
#if HAS_TENSOR_CORES  // One instruction, of a kind that the rest leaves idle.
  asm("dp2a.lo.u32.u32 %0, %1, %2, %0;" : "+r"(number) : "r"(halves), "r"(high ? 256 : 1));
  return number;
#else
  return number + (high ? halves >> 16 : halves & 0xffff);
#endif
}

// The bits of a where `mask` is set, and of b elsewhere.
FUNCTION u32 blend(u32 mask, u32 a, u32 b) {
#if HAS_PTX
  asm("lop3.b32 %0, %1, %0, %2, 0xca;" : "+r"(a) : "r"(mask), "r"(b));
  return a;
#else
  return (a & mask) | (b & ~mask);
#endif
}

// The power, before its gain, of the excess whose halves are byte `byte` of `low` and of `high`.
FUNCTION float power_of(u32 low, u32 high, int byte, float cut) {
#if HAS_PTX
  // Read as a denormal, the excess needs no conversion. High bytes have no sign bit to spread.
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(0xcc40 + 0x1111 * byte));
  return saturate(fma(as_float(low), 0x1p127f, -cut));
#else
  const u32 excess = ((low >> 8 * byte) & 255) + 256 * ((high >> 8 * byte) & 255);
  return saturate(fma((float)excess, 0x1p-22f, -cut));
#endif
}

// As an integer, rounded. It is below 2^23.
FUNCTION u32 fixed_product(float power, float weight) {
#if HAS_PTX
  return as_uint(power * (weight * 0x1p-126f * 0x1p-23f));  // A denormal's bits are its value.
#else
  return as_uint(fma(power, weight, ROUNDER)) - as_uint(ROUNDER);
#endif
}

// These bits, and those of the threads in step with this one: branching alike costs them less.
FUNCTION u32 with_neighbours(u32 bits) {
#if HAS_TENSOR_CORES
  asm volatile("redux.sync.or.b32 %0, %0, 0xffffffff;" : "+r"(bits));
#endif
  return bits;
}

// Adds a and b to `sum`, and returns the carry.
FUNCTION u32 full_add(u32* sum, u32 a, u32 b) {
  const u32 carry = (a & b) | (*sum & (a | b));
  *sum ^= a ^ b;
  return carry;
}

// The words came from `count` planes, and zeros.
FUNCTION void swap_bits(u32* words, int count, int distance, u32 mask) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (i & distance) continue;
    const u32 a = words[i];
    const u32 b = words[i + distance];
    const bool lone = i / distance * distance + distance >= count;
    words[i] = lone ? a & mask : blend(mask, a, b << distance);
    words[i + distance] = lone ? a >> distance & mask : blend(mask, a >> distance, b);
  }
}

// From up to eight bit planes to eight words, where byte b of word j is row 8b + j's value.
FUNCTION void to_bytes(const u32* planes, int count, u32* words) {
#pragma unroll
  for (int i = 0; i < 8; ++i) words[i] = i < count ? planes[i] : 0;
  swap_bits(words, count, 1, 0x55555555u);
  swap_bits(words, count, 2, 0x33333333u);
  swap_bits(words, count, 4, 0x0f0f0f0fu);
}

// `totals` gets the largest sum and the number of listed pixels. Any map may be null.
KERNEL THREADS_AND_GROUPS(TILE_WIDTH, TILE_OF_SHIFTS&& BITS <= 6 ? 4 : 1) void count_lines(
    int first_band, GLOBAL const u32* RESTRICT on, GLOBAL const u32* RESTRICT usable,
    GLOBAL u32* RESTRICT listed, i64 origin, int pitch, int width, int rows,
    GLOBAL const Line* RESTRICT lines, int angles, GLOBAL const Step* RESTRICT taps,
    GLOBAL const int4* RESTRICT starts, float angle_scale, float unlisted_angle,
    GLOBAL u32* RESTRICT sums, i64 sums_start, i64 sums_pitch, GLOBAL float* RESTRICT angle,
    i64 angle_start, i64 angle_pitch, GLOBAL float* RESTRICT stokes_q, i64 q_start, i64 q_pitch,
    GLOBAL float* RESTRICT stokes_u, i64 u_start, i64 u_pitch, GLOBAL u32* RESTRICT excess,
    GLOBAL u32* totals) {
  SHARED u32 group_totals[2];
  const int band = first_band + GROUP_Y;
  if (THREAD_X < 2) group_totals[THREAD_X] = 0;
  const i64 corner = origin + (i64)band * pitch + GROUP_X * TILE_WIDTH;
  GLOBAL const u32* left = on + corner - RADIUS;
#ifdef SHARED_ROWS
  SHARED u32 tile[SHARED_ROWS * TILE_PITCH];
  for (int i = THREAD_X; i < TILE_PITCH; i += TILE_WIDTH) {
#pragma unroll
    for (int row = 0; row < SHARED_ROWS; ++row)
      tile[row * TILE_PITCH + i] = TILE_WORD(left + i, row);
  }
#endif
  BARRIER();

  const int x = GROUP_X * TILE_WIDTH + THREAD_X;
  const int own_rows = x < width ? min(32, rows - 32 * band) : 0;
  const u32 wanted = own_rows > 0 ? usable[corner + THREAD_X] & (~0u >> (32 - own_rows)) : 0;
  const i64 excess_block = (i64)band * GROUPS_X * (TILE_WIDTH / 16) + x / 16;

  u32 sum[32];
  float q[32];
  float u[32];
#pragma unroll
  for (int row = 0; row < 32; ++row) q[row] = u[row] = sum[row] = 0;
  u32 listed_bits = 0;
  u32 count[BITS + 1] = {0};

  // Each step's places are fetched during the step before.
  Step now = *taps;
#pragma unroll 1
  for (int k = 0; k < angles; ++k) {
    const Line line = lines[k];
    u32 carried = 0;
#pragma unroll
    for (int bit = 0; bit <= BITS; ++bit) {
      if (!ROLLING) count[bit] = 0;
      const int4 quad = starts[k * (BITS / 4 + 1) + bit / 4];
      const int planes[4] = {quad.x, quad.y, quad.z, quad.w};
      carried = full_add(&count[bit], planes[bit % 4], carried);
    }

#pragma unroll 1
    for (int step = 0; step < line.steps; ++step) {
      const u32 two_a = ADD_PAIR(x);
      const u32 two_b = ADD_PAIR(y);
      const u32 two_c = ADD_PAIR(z);
      const u32 two_d = ADD_PAIR(w);
      now = *++taps;
      const u32 four_a = full_add(&count[1], two_a, two_b);
      const u32 four_b = full_add(&count[1], two_c, two_d);
      u32 carry = full_add(&count[2], four_a, four_b);
#pragma unroll
      for (int bit = 3; bit <= BITS; ++bit) carry = full_add(&count[bit], carry, 0);
    }

    u32 over[EXCESS_BITS];
    u32 any = 0;
#pragma unroll
    for (int bit = 0; bit < EXCESS_BITS; ++bit) {
      over[bit] = count[bit] & count[BITS] & wanted;
      any |= over[bit];
    }
    if (excess) {
      GLOBAL u32* planes = excess + (excess_block * angles + k) * EXCESS_BITS * 16 + x % 16;
#pragma unroll
      for (int bit = 0; bit < EXCESS_BITS; ++bit) planes[bit * 16] = over[bit];
    }
    listed_bits |= any;
    any = with_neighbours(any);
    if (any == 0) continue;

    u32 low[8];
    u32 high[8];
    to_bytes(over, EXCESS_BITS, low);
    to_bytes(over + (EXCESS_BITS > 8 ? 8 : 0), EXCESS_BITS - 8, high);
#pragma unroll
    for (int first = 0; first < 32; first += ROWS_AT_ONCE) {
      if ((any & ((1u << ROWS_AT_ONCE) - 1) << first) == 0) continue;
#pragma unroll
      for (int row = first; row < first + ROWS_AT_ONCE; ++row) {
        const float power = power_of(low[row % 8], high[row % 8], row / 8, line.cut);
        sum[row] += fixed_product(power, line.sum_weight);
        q[row] = fma(power, line.q_weight, q[row]);
        u[row] = fma(power, line.u_weight, u[row]);
      }
    }
  }

  listed[corner + THREAD_X] = listed_bits;
  u32 peak = 0;
#pragma unroll
  for (int row = 0; row < 32; ++row) {
    if (row >= own_rows) continue;
    const i64 y = 32 * band + row;
    peak = max(peak, sum[row]);
    if (sums) sums[sums_start + y * sums_pitch + x] = sum[row];
    if (stokes_q) stokes_q[q_start + y * q_pitch + x] = q[row];
    if (stokes_u) stokes_u[u_start + y * u_pitch + x] = u[row];
    if (angle)
      angle[angle_start + y * angle_pitch + x] =
          (listed_bits >> row) & 1 ? angle_scale * atan2(u[row], q[row]) : unlisted_angle;
  }
  atomic_max(&group_totals[0], peak);
  atomic_add(&group_totals[1], (u32)popcount(listed_bits));
  BARRIER();
  if (THREAD_X == 0) {
    atomic_max(&totals[0], group_totals[0]);
    atomic_add(&totals[1], group_totals[1]);
  }
}
