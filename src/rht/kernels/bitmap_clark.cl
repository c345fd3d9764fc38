// Clark's bitmap: which pixels exceed the mean of the disc about them.
//
// A thread walks down one column, with a running sum for each disc that the current row is in.
// Those sums take another order than the definition's, so a pixel within their rounding error of
// its mean is settled by summing again in the definition's order.
#if DOUBLE_PIXELS
typedef double Pixel;
#define EPSILON 0x1p-52
#define TINY 0x1p-1022
#define HUGE_PIXEL 0x1.fffffffffffffp1023
#else
typedef float Pixel;
#define EPSILON 0x1p-23
#define TINY 0x1p-126
#define HUGE_PIXEL 0x1.fffffep127
#endif

// A GPU must hold the sums in registers. A CPU's compiler would take seconds over that.
#if ON_CPU && !HAS_PTX
#define OVER_DISC _Pragma("unroll 1")
#else
#define OVER_DISC _Pragma("unroll")
#endif

#define SPAN (TILE_WIDTH + 2 * SMR)
#define BATCH (64 * SPAN + 1024 <= SHARED_BYTES ? 8 : 4)

CONSTANT int half_width[SMR + 1] = {HALF_WIDTHS};

FUNCTION bool exceeds(Pixel value, double sum) {
  return value > (Pixel)sum / (Pixel)AREA;
}

FUNCTION bool settle(GLOBAL const Pixel* centre, int pitch, double sum, double error) {
  const Pixel value = *centre;
  const bool above = exceeds(value, sum + error);
  if (error < HUGE_PIXEL && exceeds(value, sum - error) == above) return above;
  double total = 0;
#pragma unroll 1
  for (int dy = -SMR; dy <= SMR; ++dy) {
    const int reach = half_width[dy < 0 ? -dy : dy];
#pragma unroll 1
    for (int dx = -reach; dx <= reach; ++dx) total += centre[(i64)dy * pitch + dx];
  }
  return exceeds(value, total);
}

// `pixels` holds `rows` rows, and `top` is the one that bit 0 of the planes' first band stands for.
KERNEL THREADS(TILE_WIDTH,
               1) void clark_bitmap(GLOBAL const Pixel* RESTRICT pixels, i64 start, int pixel_pitch,
                                    int first_group, int width, int rows, int top, double sum_error,
                                    GLOBAL u32* RESTRICT on, GLOBAL u32* RESTRICT smoothed,
                                    int bands, int pitch, int margin) {
  SHARED double tile[BATCH][SPAN];
  SHARED u32 largest;  // The bits of a float at least as large as any |pixel| so far, or nearly.
  if (THREAD_X == 0) largest = 0;
  pixels += start;

  const int left = GROUP_X * TILE_WIDTH;
  const int x = left + THREAD_X;
  const int first_band = (first_group + GROUP_Y) * BANDS_PER_GROUP;
  const int first_row = top + 32 * first_band;
  const int own_rows = 32 * min(BANDS_PER_GROUP, bands - first_band);

  double pending[2 * SMR + 1];
  OVER_DISC for (int i = 0; i <= 2 * SMR; ++i) pending[i] = 0;
  u32 on_bits = 0;
  u32 smoothed_bits = 0;

  for (int batch = -SMR; batch < own_rows + SMR; batch += BATCH) {
    BARRIER();
    float seen = 0;
    for (int i = THREAD_X; i < SPAN; i += TILE_WIDTH) {
      const int column = left - SMR + i;
#pragma unroll
      for (int j = 0; j < BATCH; ++j) {
        const int y = first_row + batch + j;
        Pixel value = NAN_F;
        if (y >= 0 && y < rows && column >= 0 && column < width) {
          value = pixels[(i64)y * pixel_pitch + column];
        }
        const bool good = fabs(value) <= (Pixel)HUGE_PIXEL;
        tile[j][i] = good ? value : (Pixel)NAN_F;
        if (good && value != 0) seen = fmax(seen, fmax((float)fabs(value), 0x1p-126f));
      }
    }
    atomic_max(&largest, as_uint(seen));
    BARRIER();
    const double bound = as_float(largest);
    const double error = 1.01 * sum_error * bound;
    const double least_margin = bound * AREA > HUGE_PIXEL ? 1e308 : error + 2.0 * AREA * TINY;

#pragma unroll 1
    for (int j = 0; j < BATCH; ++j) {
      IN_SHARED const double* centre = &tile[j][THREAD_X + SMR];
      double span[SMR + 1];
      span[0] = centre[0];
      OVER_DISC for (int h = 1; h <= SMR; ++h) span[h] = span[h - 1] + (centre[-h] + centre[h]);
      OVER_DISC for (int i = 0; i < 2 * SMR; ++i) {
        pending[i] = pending[i + 1] + span[half_width[i < SMR ? SMR - i : i - SMR]];
      }
      pending[2 * SMR] = span[0];

      const int row = batch + j - SMR;  // The row whose disc is now complete.
      if (row < 0 || row >= own_rows) continue;
      const double sum = pending[0];
      if (sum == sum) {
        const i64 at = (i64)(first_row + row) * pixel_pitch + x;
        const double lead = fma((double)pixels[at], (double)AREA, -sum);
        bool above = lead > 0;
        if (!(fabs(lead) > fma(fabs(sum), 4 * EPSILON, least_margin))) {
          above = settle(pixels + at, pixel_pitch, sum, error);
        }
        smoothed_bits |= 1u << (row & 31);
        on_bits |= (u32)above << (row & 31);
      }
      if ((row & 31) == 31) {
        const i64 word = (i64)(first_band + (row >> 5)) * pitch + margin + x;
        on[word] = on_bits;
        smoothed[word] = smoothed_bits;
        on_bits = smoothed_bits = 0;
      }
    }
  }
}
