// The gradients of a tile, ROWS rows at a time. A thread first filters a column along y into
// shared memory, and then RUN neighbouring pixels of one row along x.
//
// GROUP: threads. TILE_WIDTH: the widest tile, at most GROUP. REACH: the largest radius.
// UNROLLED: the radius is REACH, and the filters' windows are held in registers.
// TAPS_AT_ONCE: otherwise 8, or 1 for a CPU, whose compiler would take long over more.
#include "engine/kernels/ordinary.cl"

#define ROWS (32 * (2 * PITCH + VALUE_PITCH) <= SHARED_BYTES ? 8 : 4)
#define RUN 8

// Pitches of an odd number of float4s let eight rows be read at once without bank conflicts.
#define WINDOW ((RUN + 2 * REACH + 3) / 4 * 4)
#define PITCH ((TILE_WIDTH + 2 * REACH + 7) / 8 * 8 + 4)
#define VALUE_PITCH (TILE_WIDTH + 4)
#define FILTER_QUADS (ROWS * (2 * PITCH + VALUE_PITCH) / 4)

#define LARGEST_FLOAT 3.402823466e38f
#define MY_ROW (THREAD_X % ROWS)
#define MY_COLUMN (THREAD_X / ROWS * RUN)

#if UNROLLED
#define RADIUS REACH
#define EACH_TAP _Pragma("unroll")
#else
#define RADIUS radius
#if TAPS_AT_ONCE == 8 || HAS_PTX
#define EACH_TAP _Pragma("unroll 8")
#else
#define EACH_TAP _Pragma("unroll 1")
#endif
#endif

// One input's layers. Those that it lacks are null. The pixels start at the corner of the map as
// padded by the radius, but may lack `inset` of that padding: the nearest stand in for it.
typedef struct {
  GLOBAL const float* pixels;
  int pixel_pitch;
  int inset;
  int last_column;  // That the pixels have.
  int last_row;
  GLOBAL const float* vector_y;
  GLOBAL const float* mask;
  int first_row;  // Of those two, in the padded map.
  int pitch;
  float threshold;
} Input;

FUNCTION int last_of(int size, int inset, int radius) {
  return size + 2 * RADIUS - 1 - inset;
}

// Pixels from one row down.
typedef struct {
  GLOBAL const float* top;
  int pitch;
  bool has_right;
  int first;  // The rows that exist.
  int last;
} Column;

// `inside`: the row exists.
FUNCTION GLOBAL const float* pixel_of(Column column, bool inside, int row) {
  return column.top + (inside ? row : min(max(row, column.first), column.last)) * column.pitch;
}

FUNCTION float step_of(Column column, bool inside, int row) {
  GLOBAL const float* pixel = pixel_of(column, inside, row);
  // Unlike a choice of pixel, this needs no second address.
  return fma(pixel[0], column.has_right ? -1.0f : 0.0f, column.has_right ? pixel[1] : 0.0f);
}

// A pixel and its gradient, which is scaled to a length of about 1. The numbers mean nothing
// unless it is usable.
typedef struct {
  float x;
  float y;
  float square;  // Of the length.
  float value;
  bool usable;
} Direction;

// For numbers near 1, which need none of the care that rsqrt takes over tiny ones.
FUNCTION float inverse_root(float square) {
#if HAS_PTX
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(square));
  return square;
#else
  return rsqrt(square);
#endif
}

// A tap is (smooth, slope, step): see plan.hpp. `inside`: every row that it needs exists.
FUNCTION void filter_column(Column column, bool inside, GLOBAL const float4* RESTRICT taps,
                            int radius, float* steps, float* rises, float* values) {
#if UNROLLED
  float pixel_at[ROWS + 2 * REACH];
  float step_at[ROWS + 2 * REACH];
#pragma unroll
  for (int k = 0; inside && k < ROWS + 2 * REACH; ++k) {
    pixel_at[k] = *pixel_of(column, true, k);
    step_at[k] = step_of(column, true, k);
  }
#define PIXEL(k) (inside ? pixel_at[k] : *pixel_of(column, false, k))
#define STEP(k) (inside ? step_at[k] : step_of(column, false, k))
#else
#define PIXEL(k) *pixel_of(column, inside, k)
#define STEP(k) step_of(column, inside, k)
#endif
  // Unrolled, the rare way would take registers from the usual one.
  const int reach = inside ? RADIUS : radius;
#pragma unroll
  for (int i = 0; i < ROWS; ++i) {
    values[i] = PIXEL(reach + i);
    steps[i] = taps[0].x * STEP(reach + i);
    rises[i] = 0.0f;
  }
#define ADD_TAP(u)                                                                    \
  _Pragma("unroll") for (int i = 0; i < ROWS; ++i) {                                  \
    steps[i] = fma(taps[u].x, STEP(reach + i + u) + STEP(reach + i - u), steps[i]);   \
    rises[i] = fma(taps[u].y, PIXEL(reach + i + u) - PIXEL(reach + i - u), rises[i]); \
  }
  if (inside) {
    EACH_TAP for (int u = 1; u <= reach; ++u) ADD_TAP(u)
  } else {
    _Pragma("unroll 1") for (int u = 1; u <= reach; ++u) ADD_TAP(u)
  }
}

FUNCTION void copy_quads(IN_SHARED const float* from, float* to, int count) {
#pragma unroll
  for (int i = 0; i < count; i += 4) {
    const float4 quad = ((IN_SHARED const float4*)from)[i / 4];
    to[i] = quad.x;
    to[i + 1] = quad.y;
    to[i + 2] = quad.z;
    to[i + 3] = quad.w;
  }
}

FUNCTION void filter_run(IN_SHARED const float* shared_steps, IN_SHARED const float* shared_rises,
                         GLOBAL const float4* RESTRICT taps, int radius, Direction* out) {
#if UNROLLED
  float steps[WINDOW];
  float rises[WINDOW];
  copy_quads(shared_steps, steps, WINDOW);
  copy_quads(shared_rises, rises, WINDOW);
#else
  IN_SHARED const float* steps = shared_steps;
  IN_SHARED const float* rises = shared_rises;
#endif
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    out[i].x = 0.0f;
    out[i].y = taps[0].x * rises[RADIUS + i];
  }
  EACH_TAP for (int u = 1; u <= RADIUS; ++u) {
    const float4 tap = taps[u];
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      out[i].x = fma(tap.z, steps[RADIUS + i + u - 1] + steps[RADIUS + i - u], out[i].x);
      out[i].y = fma(tap.x, rises[RADIUS + i + u] + rises[RADIUS + i - u], out[i].y);
    }
  }
}

FUNCTION Direction scaled(float gx, float gy, float value, float threshold, bool inside) {
  // About 1 / max(|gx|, |gy|), from the exponent alone, so that no square overflows or vanishes.
  const float scale = as_float(0x7f400000u - (as_uint(fmax(fabs(gx), fabs(gy))) & 0x7f800000u));
  const float least = threshold * scale;
  Direction d;
  d.x = gx * scale;
  d.y = gy * scale;
  d.square = fma(d.x, d.x, d.y * d.y);
  d.value = value;
  d.usable = inside & (d.square > least * least) & (fabs(value) <= LARGEST_FLOAT);
  return d;
}

// Starts the rows that the next step adds on their way from memory, while this one is worked.
FUNCTION void fetch_ahead(Input input, int left, int top, int width, int height, int radius) {
#if HAS_PTX
  const int row = top + ROWS + 2 * RADIUS + MY_ROW;
  if (height > ROWS && MY_COLUMN < width + 2 * RADIUS && row < input.last_row) {
    const i64 ahead = (i64)row * input.pixel_pitch + (left + MY_COLUMN);
    asm volatile("prefetch.global.L2 [%0];" : : "l"(input.pixels + ahead));
  }
#endif
}

// The first stage, for the rows that start at (left, top) in the padded map. Their pixels are added
// to those `seen`.
FUNCTION float2 stage_columns(Input input, int left, int top, int width,
                              GLOBAL const float4* RESTRICT taps, int radius,
                              IN_SHARED float* shared, float2 seen) {
  const int pitch = input.pitch;
  const bool rows_inside = top >= input.inset && top + ROWS + 2 * RADIUS - 1 <= input.last_row;
  for (int column = THREAD_X; column < width + 2 * RADIUS; column += GROUP) {
    const int x = left + column;
    const i64 centre = (i64)(top + RADIUS - input.first_row) * pitch + x;
    const Column pixels = {
        input.pixels + ((i64)top * input.pixel_pitch + min(max(x, input.inset), input.last_column)),
        input.pixel_pitch, x >= input.inset && x < input.last_column, input.inset - top,
        input.last_row - top};
    float steps[ROWS];
    float rises[ROWS];
    float values[ROWS];
    if (input.vector_y) {
#pragma unroll
      for (int i = 0; i < ROWS; ++i) {
        steps[i] = values[i] = *pixel_of(pixels, true, RADIUS + i);
        rises[i] = input.vector_y[centre + i * pitch];
      }
    } else if (rows_inside) {
      filter_column(pixels, true, taps, radius, steps, rises, values);
    } else {
      filter_column(pixels, false, taps, radius, steps, rises, values);
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i) seen = see(seen, values[i]);
    // A stripe down the map may be too thin for see_areas.
    if (rows_inside & (values[0] == values[1]) & (values[0] == values[2])) seen.y = 0.0f;
    if (input.mask) {
#pragma unroll
      for (int i = 0; i < ROWS; ++i) {
        values[i] = input.mask[centre + i * pitch] >= 1.0f ? values[i] : NAN_F;
      }
    }
    const bool own = column >= RADIUS && column < width + RADIUS;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
      shared[i * PITCH + column] = steps[i];
      shared[(ROWS + i) * PITCH + column] = rises[i];
      if (own) shared[2 * ROWS * PITCH + i * VALUE_PITCH + column - RADIUS] = values[i];
    }
  }
  return seen;
}

// An area of any one value may be padding, and one that is narrower than the filter is not flat.
// Its rows hold three equal pixels at one of these two places in a run.
FUNCTION float2 see_areas(float2 seen, const Direction* run) {
#pragma unroll
  for (int i = 0; i < RUN; i += 4) {
    const bool equal = (run[i].value == run[i + 1].value) & (run[i].value == run[i + 2].value);
    if (equal & run[i + 2].usable) seen.y = 0.0f;
  }
  return seen;
}

// The second stage, after a barrier: this thread's run, if MY_COLUMN is below `width`. The tile
// has `height` rows left.
FUNCTION void find_directions(Input input, int width, int height,
                              GLOBAL const float4* RESTRICT taps, int radius,
                              IN_SHARED const float* shared, Direction* out) {
  IN_SHARED const float* steps = shared + MY_ROW * PITCH + MY_COLUMN;
  IN_SHARED const float* rises = steps + ROWS * PITCH;
  if (input.vector_y) {
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      out[i].x = steps[RADIUS + i];
      out[i].y = rises[RADIUS + i];
    }
  } else {
    filter_run(steps, rises, taps, radius, out);
  }
  float values[RUN];
  copy_quads(shared + 2 * ROWS * PITCH + MY_ROW * VALUE_PITCH + MY_COLUMN, values, RUN);
  const int count = MY_ROW < height ? width - MY_COLUMN : 0;
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    out[i] = scaled(out[i].x, out[i].y, values[i], input.threshold, i < count);
  }
}
