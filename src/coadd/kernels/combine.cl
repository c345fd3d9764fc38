// A thread for each pixel. The stack's row 0 is the tile's first, and row `top` of the frame.
typedef struct {
  float sky[6];
  float saturation, factor, weight, light, tolerance;
  int slot;
} Term;

#define NO_MEDIAN (-3e38f)
#define VARIANCES_HERE \
  (variances + ((top + y) / CELL * ((width + CELL - 1) / CELL) + x / CELL) * (count + 1))
#define PLACE(map) map[map##_start + y * map##_pitch + x]

FUNCTION float unit_place(int pixel, int size) {
  const float centre = 0.5f * (size - 1);
  return size > 1 ? (pixel - centre) * (1.0f / centre) : 0.0f;
}

FUNCTION float above_sky(float stored, GLOBAL const Term* term, float u, float v) {
  const float level = term->sky[0] + v * (term->sky[2] + v * term->sky[5]);
  const float slope = term->sky[1] + v * term->sky[4];
  return (stored - (level + u * (slope + u * term->sky[3]))) * term->factor;
}

// The median of each pixel, and its variance. Of two middle values the one nearer the sky is taken,
// so that two frames suffice to tell a hit. Each pass over the frames ranks one value and narrows
// the bounds, which takes no memory however many there are.
KERNEL THREADS(GROUP, 1) void medians(GLOBAL const float* RESTRICT stack, i64 start, i64 pitch,
                                      i64 frame_stride, GLOBAL const Term* RESTRICT terms,
                                      int count, int width, int height, int top, int first_row,
                                      GLOBAL const float* RESTRICT variances,
                                      GLOBAL float* RESTRICT middles,
                                      GLOBAL float* RESTRICT spreads) {
  const int x = GROUP_Y * GROUP + THREAD_X;
  const i64 y = first_row + GROUP_X;
  if (x >= width) return;
  const float u = unit_place(x, width);
  const float v = unit_place(top + (int)y, height);
  GLOBAL const float* column = stack + start + y * pitch + x;
  float low = NO_MEDIAN;
  float high = -NO_MEDIAN;
  float pivot = 0.0f;
  float median = NO_MEDIAN;
  int present = 0;
  for (int pass = 0; pass <= count; ++pass) {
    int less = 0;
    int equal = 0;
    float lower = low;
    float higher = high;
    float next = -NO_MEDIAN;
    present = 0;
    for (int i = 0; i < count; ++i) {
      const float value = above_sky(column[terms[i].slot * frame_stride], terms + i, u, v);
      if (!(fabs(value) < -NO_MEDIAN)) continue;
      ++present;
      less += value < pivot;
      equal += value == pivot;
      if (value > low && value < pivot) lower = value;
      if (value > pivot && value < high) higher = value;
      if (value > pivot) next = fmin(next, value);
    }
    const int rank = (present - 1) / 2;
    if (present == 0) break;
    if (rank < less) {
      high = pivot;
      pivot = lower;
    } else if (rank >= less + equal) {
      low = pivot;
      pivot = higher;
    } else {
      const float upper = present / 2 < less + equal ? pivot : next;
      median = fabs(upper) < fabs(pivot) ? upper : pivot;
      break;
    }
  }
  middles[(i64)GROUP_X * width + x] = median;
  spreads[(i64)GROUP_X * width + x] =
      VARIANCES_HERE[count] * (present < 3 ? 1.0f : 1.57f / present);
}

// `middles` and `spreads` have the tile's rows from `first_row` up to `end_row`.
KERNEL THREADS(GROUP, 1) void combine(
    GLOBAL const float* RESTRICT stack, i64 start, i64 pitch, i64 frame_stride,
    GLOBAL const Term* RESTRICT terms, int count, int width, int height, int top, int first_row,
    int end_row, GLOBAL const float* RESTRICT variances, GLOBAL const float* RESTRICT middles,
    GLOBAL const float* RESTRICT spreads, float clip_squared, float saturation, float unit,
    float variance_unit, GLOBAL float* mean, i64 mean_start, i64 mean_pitch, GLOBAL float* variance,
    i64 variance_start, i64 variance_pitch, GLOBAL short* kept, i64 kept_start, i64 kept_pitch) {
  const int x = GROUP_Y * GROUP + THREAD_X;
  const i64 y = GROUP_X;
  if (x >= width) return;
  float peak = NO_MEDIAN;
  for (int j = max(GROUP_X - REACH, first_row); j < min(GROUP_X + REACH + 1, end_row); ++j) {
    for (int i = max(x - REACH, 0); i < min(x + REACH + 1, width); ++i) {
      peak = fmax(peak, middles[(i64)(j - first_row) * width + i]);
    }
  }
  const float median = middles[(y - first_row) * width + x];
  const float spread = spreads[(y - first_row) * width + x];
  const float star = fmax(peak - 2.0f * sqrt(spread), 0.0f);  // What the sky's noise cannot give.

  const float u = unit_place(x, width);
  const float v = unit_place(top + (int)y, height);
  float weights = 0.0f;
  float sum = 0.0f;
  float of_sky = 0.0f;
  float of_light = 0.0f;
  int frames = 0;
  bool saturated = false;
  for (int i = 0; i < count; ++i) {
    GLOBAL const Term* term = terms + i;
    const float stored = stack[start + term->slot * frame_stride + y * pitch + x];
    const float value = above_sky(stored, term, u, v);
    const float excess = fmax(fabs(value - median) - term->tolerance * star, 0.0f);
    const float expected = VARIANCES_HERE[i] + spread + fmax(median, 0.0f) * term->light;
    if (!(fabs(value) < -NO_MEDIAN) || excess * excess > clip_squared * expected) continue;
    const float square = term->weight * term->weight;
    weights += term->weight;
    sum += term->weight * value;
    of_sky += square * VARIANCES_HERE[i];
    of_light += square * term->light * value;
    saturated = saturated || stored >= term->saturation;
    ++frames;
  }
  const float result = sum / weights * unit;
  PLACE(mean) = saturated ? fmax(result, saturation) : result;
  if (variance) {
    PLACE(variance) = (of_sky + fmax(of_light, 0.0f)) / (weights * weights) * variance_unit;
  }
  if (kept) PLACE(kept) = (short)frames;
}
