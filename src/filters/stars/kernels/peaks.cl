// The best star in each cell of an image, as peaks.cpp finds it: a group for each cell.
// Macros: PIXEL (the image's type), CELL, RING and MARGIN.
typedef struct {
  float value;
  float height;
  int place;
} Best;

#define AT(dx, dy) ((float)middle[(dy)*pitch + (dx)])

// The median of the finite pixels on a ring about (x, y); NaN if there are none.
FUNCTION float ring_level(GLOBAL const PIXEL* middle, i64 pitch, int x, int y, int width,
                          int height) {
  float ring[8];
  int count = 0;
  for (int i = 0; i < 9; ++i) {
    const float value = AT(min(max((i % 3 - 1) * RING, -x), width - 1 - x),
                           min(max((i / 3 - 1) * RING, -y), height - 1 - y));
    if (i == 4 || !isfinite(value)) continue;
    int place = count++;
    for (; place > 0 && ring[place - 1] > value; --place) ring[place] = ring[place - 1];
    ring[place] = value;
  }
  return count > 0 ? ring[(count - 1) / 2] / 2 + ring[count / 2] / 2 : NAN_F;
}

FUNCTION float peak_height(GLOBAL const PIXEL* middle, i64 pitch, int x, int y, int width,
                           int height) {
  const float peak = AT(0, 0);
  if (!(peak > AT(-1, 0))) return 0;
  float sum = 0;
  for (int i = 0; i < 9; ++i) {
    const float value = AT(i % 3 - 1, i / 3 - 1);
    if (!(value <= peak)) return 0;
    sum += value;
  }
  const float level = ring_level(middle, pitch, x, y, width, height);
  const float shoulder = fmin(AT(-1, 0) + AT(1, 0), AT(0, -1) + AT(0, 1)) / 2 - level;
  const float down = AT(0, -3) + AT(0, 3);
  const float across = AT(-3, 0) + AT(3, 0);
  const bool ridge =
      (down < across ? across : down) / 2 - level > LEAST_ALONG_RIDGE * (peak - level);
  return shoulder > LEAST_SHOULDER * (peak - level) && !ridge && isfinite(sum) ? sum / 9 - level
                                                                               : 0;
}

KERNEL THREADS(CELL, CELL) void best_peaks(GLOBAL const PIXEL* RESTRICT image, i64 start, i64 pitch,
                                           int width, int height, float least_value,
                                           GLOBAL Best* RESTRICT cells) {
  SHARED u32 best[2];  // The greatest height, and how early the first pixel that has it comes.
  const int columns = (width + CELL - 1) / CELL;
  const int x = GROUP_X % columns * CELL + THREAD_X;
  const int y = GROUP_X / columns * CELL + THREAD_Y;
  const int place = THREAD_Y * CELL + THREAD_X;
  if (place < 2) best[place] = 0;
  BARRIER();
  float value = 0;
  float own = 0;
  if (x >= MARGIN && y >= MARGIN && x < width - MARGIN && y < height - MARGIN) {
    GLOBAL const PIXEL* middle = image + start + y * pitch + x;
    value = AT(0, 0);
    if (value > least_value) own = peak_height(middle, pitch, x, y, width, height);
  }
  if (own > 0) atomic_max(&best[0], as_uint(own));
  BARRIER();
  if (own > 0 && as_uint(own) == best[0]) atomic_max(&best[1], (u32)(CELL * CELL - 1 - place));
  BARRIER();
  if (best[1] == (u32)(CELL * CELL - 1 - place)) {
    cells[GROUP_X].value = value;
    cells[GROUP_X].height = own;
    cells[GROUP_X].place = place;
  }
}
