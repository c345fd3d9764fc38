// Derivatives and curvatures of a height map; maps_simd.cpp explains the formulas. WANTED has a bit
// for each CurvatureKind to make, and those maps lie one after another.
enum { MEAN, GAUSS, K_MAX, K_MIN, DIRECTION, SHAPE, SURFACE, DX, DY, DXX, DXY, DYY, KINDS };

#define IS_WANTED(kind) ((WANTED >> (kind)) & 1)
#define MAP_OF(kind) (maps + popcount((u32)(WANTED & ((1 << (kind)) - 1))) * map_size)

FUNCTION float if_finite(float witness, float value) {
  return fma(witness, 0.0f, value);
}

FUNCTION float power_below(float size) {
  return as_float(as_uint(size) & 0x7f800000u);
}

FUNCTION float inverse_power(float power) {
  return as_float(0x7f000000u - as_uint(power));
}

FUNCTION float length_of(float a, float b) {
  const float power = power_below(fmax(fabs(a), fabs(b)));
  const float x = a * inverse_power(power);
  const float y = b * inverse_power(power);
  return sqrt(fma(x, x, y * y)) * power;
}

FUNCTION float angle_of(float y, float x) {
  const float size = fabs(x) + fabs(y);
  return size > 0.0f ? if_finite(size, atan2(y, x)) : NAN_F;
}

FUNCTION float shape_index_of(float sum, float difference) {
  return angle_of(sum, difference) * -0.63661975f;
}

FUNCTION void principal(float a, float b, float c, float r, float s, float t, float mean,
                        float* values) {
  const float k = 1.0f / (1.0f + c);
  const float xx = fma(b * b, k, c);
  const float yy = fma(a * a, k, c);
  const float xy = -(a * b * k);
  const float first_x = fma(r, xx, s * xy);
  const float first_y = fma(s, xx, t * xy);
  const float second_x = fma(r, xy, s * yy);
  const float second_y = fma(s, xy, t * yy);
  const float twist = fma(first_x, xy, first_y * yy);
  const float excess = 0.5f * (fma(first_x, xx, first_y * xy) - fma(second_x, xy, second_y * yy));
  const float spread = length_of(excess, twist);
  values[K_MAX] = mean + spread;
  values[K_MIN] = mean - spread;
  values[SURFACE] = shape_index_of(mean, spread);
  const float u = excess >= 0.0f ? spread + excess : twist;
  const float v = excess >= 0.0f ? twist : spread - excess;
  const float x = fma(u, xx, v * xy);
  const float y = fma(u, xy, v * yy);
  values[DIRECTION] = angle_of(x < 0.0f ? -y : y, fabs(x));
}

// The compiler drops what is not stored.
FUNCTION void evaluate(float p, float q, float r, float s, float t, float* values) {
  values[DX] = if_finite(p, p);
  values[DY] = if_finite(q, q);
  values[DXX] = if_finite(r, r);
  values[DXY] = if_finite(s, s);
  values[DYY] = if_finite(t, t);
  values[SHAPE] = shape_index_of(r + t, length_of(r - t, s + s));

  const float steepest = fmax(fmax(fabs(p), fabs(q)), 1.0f);
  const float unit = if_finite(r + s + t, inverse_power(power_below(steepest)));
  p *= unit;
  q *= unit;
  const float along_x = fma(p, p, unit * unit);
  const float along_y = fma(q, q, unit * unit);
  const float norm = rsqrt(fma(q, q, along_x));
  const float c = unit * norm;
  const float mean = fma(0.5f, fma(along_x, t, along_y * r), -(p * q * s)) * (norm * norm * c);
  r *= c;
  s *= c;
  t *= c;
  values[MEAN] = mean;
  values[GAUSS] = fma(r * c, t * c, -(s * c * (s * c)));
  principal(p * norm, q * norm, c, r, s, t, mean, values);
}

// The difference about a pixel that has `before` others on one side and `after` on the other.
FUNCTION float difference(GLOBAL const float* RESTRICT at, i64 stride, int before, int after,
                          float step) {
  const float rise = at[after > 0 ? stride : 0] - at[before > 0 ? -stride : 0];
  return rise * (before > 0 && after > 0 ? step : 2.0f * step);
}

// A pixel that has so many others to its left, right, top and bottom; beyond 2 it is all the same.
FUNCTION void evaluate_anywhere(GLOBAL const float* RESTRICT at, int pitch, int left, int right,
                                int up, int down, float4 steps, float* values) {
  const int west = left > 0;
  const int east = right > 0;
  const int north = up > 0;
  const int south = down > 0;
  const float bend_x = west && east ? steps.z : 2.0f * steps.z;
  const float bend_y = north && south ? steps.w : 2.0f * steps.w;
  const float r = difference(at + east, 1, left + east, right - east, steps.x) -
                  difference(at - west, 1, left - west, right + west, steps.x);
  const float s = difference(at + south * pitch, 1, left, right, steps.x) -
                  difference(at - north * pitch, 1, left, right, steps.x);
  const float t = difference(at + south * pitch, pitch, up + south, down - south, steps.y) -
                  difference(at - north * pitch, pitch, up - north, down + north, steps.y);
  evaluate(difference(at, 1, left, right, steps.x), difference(at, pitch, up, down, steps.y),
           r * bend_x, s * bend_y, t * bend_y, values);
}

// SPAN x ROWS pixels that are two or more from every edge. A SPAN of 4 needs aligned rows.
FUNCTION void map_block(GLOBAL const float* RESTRICT at, int pitch, float4 steps,
                        GLOBAL float* RESTRICT maps, int width, i64 map_size) {
  float f[ROWS + 4][SPAN + 4];
#pragma unroll
  for (int y = 0; y < ROWS + 4; ++y) {
    GLOBAL const float* row = at + (i64)(y - 2) * pitch;
#if SPAN == 4
    const float2 before = *(GLOBAL const float2*)(row - 2);
    const float4 own = *(GLOBAL const float4*)row;
    const float2 after = *(GLOBAL const float2*)(row + 4);
    const float line[8] = {before.x, before.y, own.x, own.y, own.z, own.w, after.x, after.y};
#else
    GLOBAL const float* line = row - 2;
#endif
#pragma unroll
    for (int x = 0; x < SPAN + 4; ++x) f[y][x] = line[x];
  }
#define P(j, i) ((f[j][(i) + 1] - f[j][(i)-1]) * steps.x)
#define Q(j, i) ((f[(j) + 1][i] - f[(j)-1][i]) * steps.y)
#pragma unroll
  for (int y = 2; y < ROWS + 2; ++y) {
    float values[SPAN][KINDS];
#pragma unroll
    for (int x = 2; x < SPAN + 2; ++x) {
      evaluate(P(y, x), Q(y, x), (P(y, x + 1) - P(y, x - 1)) * steps.z,
               (P(y + 1, x) - P(y - 1, x)) * steps.w, (Q(y + 1, x) - Q(y - 1, x)) * steps.w,
               values[x - 2]);
    }
#pragma unroll
    for (int k = 0; k < KINDS; ++k) {
      if (!IS_WANTED(k)) continue;
      GLOBAL float* out = MAP_OF(k) + (i64)(y - 2) * width;
#if SPAN == 4
      *(GLOBAL float4*)out = make_float4(values[0][k], values[1][k], values[2][k], values[3][k]);
#else
      *out = values[0][k];
#endif
    }
  }
}

// Whole blocks cover `inner_rows` from row 2 - `above` on, but for SIDE columns on each side; a
// group's are BANDS high. The first `rim_groups` do the rest, a pixel to a thread. `above` and
// `below` count the frame's rows that `heights` has outside these `rows`.
KERNEL THREADS(GROUP, 1) void curvature_maps(GLOBAL const float* RESTRICT heights, int pitch,
                                             int width, int rows, int above, int below,
                                             int inner_rows, int rim_groups, int groups_across,
                                             float slope_x, float slope_y, float bend_x,
                                             float bend_y, GLOBAL float* RESTRICT maps,
                                             i64 map_size) {
  const float4 steps = make_float4(slope_x, slope_y, bend_x, bend_y);
  const int inner_top = 2 - above;
  if (GROUP_X >= rim_groups) {
    const u32 group = GROUP_X - rim_groups;
    const u32 across = GROUP / BANDS;
    const int x = (group % (u32)groups_across * across + THREAD_X % across) * SPAN;
    const int down = (group / (u32)groups_across * BANDS + THREAD_X / across) * ROWS;
    if (x < SIDE || x >= width - SIDE || down >= inner_rows) return;
    map_block(heights + (i64)(down + 2) * pitch + x, pitch, steps,
              maps + (i64)(inner_top + down) * width + x, width, map_size);
    return;
  }

  const i64 index = (i64)GROUP_X * GROUP + THREAD_X;
  const i64 past_sides = index - (i64)inner_rows * (2 * SIDE);
  int x = past_sides < 0 ? index % (2 * SIDE) : past_sides % width;
  i64 y = past_sides < 0 ? inner_top + index / (2 * SIDE) : past_sides / width;
  if (past_sides < 0 && x >= SIDE) x += width - 2 * SIDE;
  if (past_sides >= 0 && y >= inner_top) y += inner_rows;
  if (y >= rows) return;
  float values[KINDS];
  evaluate_anywhere(heights + (y + above) * pitch + x, pitch, x, width - 1 - x, y + above,
                    rows + below - 1 - y, steps, values);
#pragma unroll
  for (int k = 0; k < KINDS; ++k) {
    if (IS_WANTED(k)) MAP_OF(k)[y * width + x] = values[k];
  }
}
