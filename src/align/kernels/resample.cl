// A thread for each pixel of the result, and a group for each cell of the map (align/warp.hpp).
typedef struct {
  int origin_x, origin_y;
  float x, x_per_i, x_per_j, x_per_ij;
  float y, y_per_i, y_per_j, y_per_ij;
  float gain;
} Cell;

// With no `weights`, it is bilinear.
KERNEL THREADS(CELL, CELL) void resample(GLOBAL const float* RESTRICT reference,
                                         int reference_width, int reference_rows,
                                         GLOBAL const Cell* RESTRICT cells,
                                         GLOBAL const float* RESTRICT weights,
                                         GLOBAL float* RESTRICT result, int width, int rows) {
  const int column = GROUP_X * CELL + THREAD_X;
  const int row = GROUP_Y * CELL + THREAD_Y;
  if (column >= width || row >= rows) return;
  const Cell cell = cells[(i64)GROUP_Y * GROUPS_X + GROUP_X];
  const float i = THREAD_X;
  const float j = THREAD_Y;
  const float x = cell.x + j * cell.x_per_j + i * (cell.x_per_i + j * cell.x_per_ij);
  const float y = cell.y + j * cell.y_per_j + i * (cell.y_per_i + j * cell.y_per_ij);
  const int before = weights ? 3 : 0;
  const int left = cell.origin_x + (int)floor(x) - before;
  const int top = cell.origin_y + (int)floor(y) - before;
  const float u = x - floor(x);
  const float v = y - floor(y);

  float value = NAN_F;
  if (left >= 0 && top >= 0 && left + 2 * before + 1 < reference_width &&
      top + 2 * before + 1 < reference_rows) {
    GLOBAL const float* corner = reference + (i64)top * reference_width + left;
    if (weights) {
      GLOBAL const float* across = weights + TAPS * (((int)(u * (2 * PHASES)) + 1) / 2);
      GLOBAL const float* down = weights + TAPS * (((int)(v * (2 * PHASES)) + 1) / 2);
      value = 0;
#pragma unroll
      for (int dy = 0; dy < TAPS; ++dy, corner += reference_width) {
        float sum = 0;
#pragma unroll
        for (int dx = 0; dx < TAPS; ++dx) sum = fma(corner[dx], across[dx], sum);
        value = fma(sum, down[dy], value);
      }
    } else {
      GLOBAL const float* below = corner + reference_width;
      value =
          (1 - v) * ((1 - u) * corner[0] + u * corner[1]) + v * ((1 - u) * below[0] + u * below[1]);
    }
  }
  result[(i64)row * width + column] = value * cell.gain;
}
