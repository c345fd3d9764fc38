// Dose and division. `open` is the flat less the dark, and NaN at bad pixels. Like the pixels, it
// and `dark` start at row `input_first`.
#include "neutron/kernels/common.cl"

KERNEL THREADS(GROUP, 1) void sum_dose_rows(GLOBAL const PIXEL* pixels, GLOBAL const float* dark,
                                            GLOBAL const float* open, i64 stride, int width,
                                            int input_first, int first, int left, int columns,
                                            int top, int rows, float least, GLOBAL double* sums) {
  SHARED double partial[2 * GROUP];
  const i64 y = first + GROUP_X;
  const i64 start = (y - input_first) * width;
  GLOBAL const PIXEL* row = pixels + GROUP_Y * stride + start;
  double sample = 0;
  double beam = 0;
  for (int x = left + THREAD_X; x < left + columns; x += GROUP) {
    const float net = (float)row[x] - dark[start + x];
    if (!known(net) || !known(open[start + x])) continue;
    sample += fmax(net, least);
    beam += open[start + x];
  }
  sum_in_group(partial, sample, beam);
  if (THREAD_X > 0) return;
  sums[2 * ((i64)GROUP_Y * rows + y - top)] = partial[0];
  sums[2 * ((i64)GROUP_Y * rows + y - top) + 1] = partial[GROUP];
}

KERNEL THREADS(GROUP, 1) void total_dose(GLOBAL const double* sums, int rows, double scale,
                                         GLOBAL double* doses) {
  SHARED double partial[2 * GROUP];
  double sample = 0;
  double beam = 0;
  for (int y = THREAD_X; y < rows; y += GROUP) {
    sample += sums[2 * ((i64)GROUP_X * rows + y)];
    beam += sums[2 * ((i64)GROUP_X * rows + y) + 1];
  }
  sum_in_group(partial, sample, beam);
  if (THREAD_X > 0) return;
  doses[GROUP_X] = partial[0] > 0 ? partial[0] / (partial[GROUP] * scale) : (double)NAN_F;
}

typedef struct {
  GLOBAL const PIXEL* pixels;
  GLOBAL const float* dark;
  GLOBAL const float* open;
  i64 origin;      // Where the frame's first pixel would be in `pixels`,
  i64 map_origin;  // and in `dark` and `open`.
  float least, factor;
} Frame;

FUNCTION float transmission(Frame frame, i64 i) {
  const float net = (float)frame.pixels[frame.origin + i] - frame.dark[frame.map_origin + i];
  const float value = fmax(net, frame.least) / frame.open[frame.map_origin + i] * frame.factor;
  return known(net) && known(value) ? value : NAN_F;
}

// The median in the smallest square that has a good pixel.
FUNCTION float from_neighbours(Frame frame, int x, int y, int width, int height) {
  float sorted[(2 * FILL_REACH + 1) * (2 * FILL_REACH + 1)];
  int good = 0;
  for (int reach = 1; reach <= FILL_REACH && good == 0; ++reach) {
    for (int row = max(y - reach, 0); row <= min(y + reach, height - 1); ++row) {
      for (int column = max(x - reach, 0); column <= min(x + reach, width - 1); ++column) {
        const float value = transmission(frame, (i64)row * width + column);
        if (!known(value)) continue;
        int i = good++;
        for (; i > 0 && sorted[i - 1] > value; --i) sorted[i] = sorted[i - 1];
        sorted[i] = value;
      }
    }
  }
  return good > 0 ? 0.5f * sorted[(good - 1) / 2] + 0.5f * sorted[good / 2] : NAN_F;
}

KERNEL THREADS(GROUP, 1) void divide(GLOBAL const PIXEL* pixels, GLOBAL const float* dark,
                                     GLOBAL const float* open, GLOBAL const double* doses,
                                     i64 stride, int width, int height, int input_first,
                                     int own_first, int own_end, int per_thread, float least,
                                     int fill, int take_log, GLOBAL float* result,
                                     GLOBAL u32* undefined) {
  const i64 origin = -(i64)input_first * width;
  const Frame frame = {
      pixels, dark, open, GROUP_Y * stride + origin, origin, least, (float)(1 / doses[GROUP_Y])};
  const i64 start = (i64)own_first * width + (i64)GROUP_X * GROUP * per_thread;
  const i64 end = min(start + GROUP * per_thread, (i64)own_end * width);
  u32 lost = 0;
  for (i64 i = start + THREAD_X; i < end; i += GROUP) {
    float value = transmission(frame, i);
    if (fill && !known(open[origin + i])) {
      value = from_neighbours(frame, (int)(i % width), (int)(i / width), width, height);
    }
    if (take_log) value = value > 0.0f ? 0.0f - log(value) : NAN_F;
    lost += !known(value);
    result[frame.origin + i] = value;
  }
  if (lost) atomic_add(&undefined[GROUP_Y], lost);
}
