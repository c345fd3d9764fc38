// What is done to each pixel of a strip around the convolutions, and for the score. A group takes
// a row. Macros: GROUP, and POWERS as in RowPolynomial.
#define EACH_X for (int x = THREAD_X; x < width; x += GROUP)
#define ROW ((i64)GROUP_X * width)

// Makes bad pixels NaN, and gives each pixel's variance over that of the sky. A mask may have any
// type: `last_byte_bits` leaves out the sign of a float. `mask`, `map` and `variance` may be null.
KERNEL THREADS(GROUP, 1) void load_exposure(GLOBAL float* RESTRICT pixels, int width,
                                            int zero_is_bad, GLOBAL const u8* RESTRICT mask,
                                            int mask_bytes, int last_byte_bits,
                                            GLOBAL const float* RESTRICT map, int map_bytes,
                                            double map_scale, float sky, float slope, float least,
                                            GLOBAL float* RESTRICT variance) {
  EACH_X {
    const i64 at = ROW + x;
    const float pixel = pixels[at];
    bool bad = !isfinite(pixel) || (zero_is_bad && pixel == 0);
    for (int i = 0; i < mask_bytes; ++i) {
      if (mask[at * mask_bytes + i] & (i + 1 < mask_bytes ? 0xff : last_byte_bits)) bad = true;
    }
    float relative = fmax(1 + (pixel - sky) * slope, least);
    if (map_bytes > 0) {
      const double mapped = map_bytes == 8 ? ((GLOBAL const double*)map)[at] : (double)map[at];
      if (!(mapped > 0 && isfinite(mapped))) bad = true;
      relative = (float)(mapped * map_scale);
    }
    if (bad) pixels[at] = NAN_F;
    if (variance) variance[at] = relative;
  }
}

// Outside [left, right) and [top, bottom), `edge_bit` is added.
KERNEL THREADS(GROUP, 1) void mark_defects(GLOBAL const float* RESTRICT pixels, int width,
                                           float saturation, int bad_bit, int saturated_bit,
                                           int edge_bit, int left, int right, int top, int bottom,
                                           GLOBAL u8* RESTRICT bits) {
  EACH_X {
    const float pixel = pixels[ROW + x];
    const bool inside = x >= left && x < right && GROUP_X >= top && GROUP_X < bottom;
    bits[ROW + x] = (isnan(pixel)          ? bad_bit
                     : pixel >= saturation ? saturated_bit
                                           : 0) |
                    (inside ? 0 : edge_bit);
  }
}

// Adds each of `defects` to `mask` as far as it reaches. `reach` is [bad, saturated][row of the
// kernel][first, count]. Within a run, the next pixel sees to all but the first of a span.
KERNEL THREADS(GROUP, 1) void spread_defects(GLOBAL const u8* RESTRICT defects, int width,
                                             int bad_bit, GLOBAL const i64* RESTRICT reach,
                                             int radius, GLOBAL u32* mask) {
  EACH_X {
    const u32 bit = defects[ROW + x];
    if (bit == 0) continue;
    const bool last = x + 1 == width || defects[ROW + x + 1] != bit;
    GLOBAL const i64* spans = reach + 2 * (bit == (u32)bad_bit ? radius : 3 * radius + 1);
    for (int v = max(-radius, -GROUP_X); v <= min(radius, GROUPS_X - 1 - GROUP_X); ++v) {
      const int first = x + (int)spans[2 * v];
      const int end = min(first + min((int)spans[2 * v + 1], last ? 2 * radius + 1 : 1), width);
      for (int column = max(first, 0); column < end; ++column) {
        const i64 at = ROW + (i64)v * width + column;
        atomic_or(&mask[at / 4], bit << (8 * (at % 4)));
      }
    }
  }
}

// As fill_gap in exposure.cpp. The thread at the start of a run fills it.
KERNEL THREADS(GROUP, 1) void fill_gaps(GLOBAL float* pixels, int width,
                                        GLOBAL const u8* RESTRICT defects, int bad_bit,
                                        float fallback) {
  GLOBAL float* row = pixels + ROW;
  GLOBAL const u8* bits = defects + ROW;
  EACH_X {
    if (bits[x] != bad_bit || (x > 0 && bits[x - 1] == bad_bit)) continue;
    int end = x + 1;
    while (end < width && bits[end] == bad_bit) ++end;
    const float left = x > 0 ? row[x - 1] : (end < width ? row[end] : fallback);
    const float right = end < width ? row[end] : left;
    for (int i = x; i < end; ++i) {
      row[i] = end - x <= 4 ? left + (float)(i - x + 1) / (float)(end - x + 1) * (right - left)
                            : fmin(left, right);
    }
  }
}

// A RowPolynomial's coefficient of each power of X.
FUNCTION void along_row(GLOBAL const double* RESTRICT table, double y, double* row) {
#pragma unroll
  for (int i = 0; i < POWERS; ++i) {
    row[i] = 0;
#pragma unroll
    for (int j = POWERS - 1; j >= 0; --j) row[i] = row[i] * y + table[j * POWERS + i];
  }
}

FUNCTION double at_column(const double* row, double x) {
  double sum = 0;
#pragma unroll
  for (int i = POWERS - 1; i >= 0; --i) sum = fma(sum, x, row[i]);
  return sum;
}

// `values` times `factor`, over `divisor` to a `power` of 1 or 2, and NaN where masked: in place,
// or into `wide` if there is one.
KERNEL THREADS(GROUP, 1) void finish_rows(GLOBAL float* RESTRICT values, int width,
                                          GLOBAL const u8* RESTRICT mask, double factor,
                                          GLOBAL const double* RESTRICT divisor, int power,
                                          double x_centre, double x_scale, double y_centre,
                                          double y_scale, GLOBAL double* RESTRICT wide) {
  double row[POWERS];
  along_row(divisor, (GROUP_X - y_centre) * y_scale, row);
  EACH_X {
    const double by = at_column(row, (x - x_centre) * x_scale);
    const double value =
        mask[ROW + x] ? (double)NAN_F : values[ROW + x] * factor / (power == 2 ? by * by : by);
    if (wide) {
      wide[ROW + x] = value;
    } else {
      values[ROW + x] = (float)value;
    }
  }
}

KERNEL THREADS(GROUP, 1) void count_masked(GLOBAL const u8* RESTRICT mask, int width,
                                           GLOBAL int* counts) {
  int count = 0;
  EACH_X count += mask[ROW + x] != 0;
  if (count > 0) atomic_add(&counts[GROUP_X], count);
}

// The score's three filters down the columns, into three planes of `sums`. `weights` is as in
// ScorePlan. A masked pixel adds nothing to any of them.
KERNEL THREADS(GROUP, 1) void score_down(GLOBAL const float* RESTRICT difference,
                                         GLOBAL const float* RESTRICT target_variance,
                                         GLOBAL const float* RESTRICT source_variance, int width,
                                         GLOBAL const float* RESTRICT weights, int radius,
                                         float unit, GLOBAL float* RESTRICT sums) {
  const int side = 2 * radius + 1;
  const i64 plane = (i64)GROUPS_X * width;
  GLOBAL const float* down = weights + 3 * side + radius;
  EACH_X {
    float signal = 0;
    float target = 0;
    float source = 0;
    for (int v = max(-radius, -GROUP_X); v <= min(radius, GROUPS_X - 1 - GROUP_X); ++v) {
      const i64 at = ROW + (i64)v * width + x;
      const float value = difference[at];
      const float of_target = target_variance[at];
      const float of_source = source_variance[at];
      const bool missing = isnan(value);
      signal = fma(down[v], missing ? 0 : value * unit, signal);
      target = fma(down[side + v], missing ? 0 : of_target, target);
      source = fma(down[2 * side + v], missing ? 0 : of_source, source);
    }
    sums[ROW + x] = signal;
    sums[plane + ROW + x] = target;
    sums[2 * plane + ROW + x] = source;
  }
}

// Along the rows, and then the signal over its noise.
KERNEL THREADS(GROUP, 1) void score_across(GLOBAL const float* RESTRICT difference,
                                           GLOBAL const float* RESTRICT sums, int width,
                                           GLOBAL const float* RESTRICT weights, int radius,
                                           GLOBAL const double* RESTRICT scale,
                                           GLOBAL const double* RESTRICT share, double x_centre,
                                           double x_scale, double y_centre, double y_scale,
                                           GLOBAL float* RESTRICT score) {
  const int side = 2 * radius + 1;
  const i64 plane = (i64)GROUPS_X * width;
  GLOBAL const float* across = weights + radius;
  double scales[POWERS];
  double shares[POWERS];
  along_row(scale, (GROUP_X - y_centre) * y_scale, scales);
  along_row(share, (GROUP_X - y_centre) * y_scale, shares);
  EACH_X {
    float signal = 0;
    float target = 0;
    float source = 0;
    for (int u = max(-radius, -x); u <= min(radius, width - 1 - x); ++u) {
      signal = fma(across[u], sums[ROW + x + u], signal);
      target = fma(across[side + u], sums[plane + ROW + x + u], target);
      source = fma(across[2 * side + u], sums[2 * plane + ROW + x + u], source);
    }
    const double place = (x - x_centre) * x_scale;
    const float variance = fma((float)at_column(shares, place), source, target);
    score[ROW + x] = isnan(difference[ROW + x])
                         ? NAN_F
                         : (float)at_column(scales, place) * signal / sqrt(variance);
  }
}

// Lists the extremes of rows [first, end), as is_extreme in score.cpp finds them, as x, y and the
// score. `list` starts with their count, which may exceed `capacity`.
KERNEL THREADS(GROUP, 1) void list_extremes(GLOBAL const float* RESTRICT score, int width,
                                            int first, int end, float least, int capacity,
                                            GLOBAL int* list) {
  if (GROUP_X < first || GROUP_X >= end) return;
  EACH_X {
    const float value = score[ROW + x];
    if (!(fabs(value) >= least)) continue;
    bool beaten = false;
    for (int v = max(-1, -GROUP_X); v <= min(1, GROUPS_X - 1 - GROUP_X); ++v) {
      for (int u = max(-1, -x); u <= min(1, width - 1 - x); ++u) {
        const float other = (value > 0 ? 1 : -1) * score[ROW + (i64)v * width + x + u];
        if (3 * v + u < 0 ? other >= fabs(value) : other > fabs(value)) beaten = true;
      }
    }
    if (beaten) continue;
    const int slot = atomic_add(&list[0], 1);
    if (slot >= capacity) continue;
    list[3 * slot + 1] = x;
    list[3 * slot + 2] = GROUP_X;
    list[3 * slot + 3] = (int)as_uint(value);
  }
}
