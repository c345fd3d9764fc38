// A thread for each pixel of the result, and a group for each cell of the map (../warp.hpp).
typedef struct {
  int origin_x, origin_y;
  float x, x_per_i, x_per_j, x_per_ij;
  float y, y_per_i, y_per_j, y_per_ij;
  float gain;
} Cell;

// `near` is the first of 2 x 2 pixels.
FUNCTION float bilinear(GLOBAL const float* near, int stride, float u, float v) {
  return (1 - v) * ((1 - u) * near[0] + u * near[1]) +
         v * ((1 - u) * near[stride] + u * near[stride + 1]);
}

// Missing pixels, if none is of the nearest four, are taken to be as those are.
FUNCTION float lanczos(GLOBAL const float* corner, int stride, float u, float v,
                       GLOBAL const float* weights) {
  const float stand_in = bilinear(corner + 3 * stride + 3, stride, u, v);
  GLOBAL const float* across = weights + TAPS * (((int)(u * (2 * PHASES)) + 1) / 2);
  GLOBAL const float* down = weights + TAPS * (((int)(v * (2 * PHASES)) + 1) / 2);
  float total = 0;
#pragma unroll
  for (int dy = 0; dy < TAPS; ++dy, corner += stride) {
    float sum = 0;
#pragma unroll
    for (int dx = 0; dx < TAPS; ++dx) {
      sum = fma(isfinite(corner[dx]) ? corner[dx] : stand_in, across[dx], sum);
    }
    total = fma(sum, down[dy], total);
  }
  return isfinite(stand_in) ? total : NAN_F;
}

// One WarpPass. With no `weights`, it is bilinear.
KERNEL THREADS(CELL, CELL) void resample(GLOBAL const float* RESTRICT reference,
                                         int reference_width, int first_row, int reference_rows,
                                         int first_pass, GLOBAL const Cell* RESTRICT cells,
                                         GLOBAL const float* RESTRICT weights, float saturation,
                                         float saturated_result, GLOBAL float* RESTRICT result,
                                         i64 start, i64 pitch, int width, int rows) {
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
  const int top = cell.origin_y + (int)floor(y) - before - first_row;
  const float u = x - floor(x);
  const float v = y - floor(y);

  GLOBAL float* to = result + start + row * pitch + column;
  if (isnan(cell.gain) || left < 0 || top < 0 || left + 2 * before + 1 >= reference_width ||
      top + 2 * before + 1 >= reference_rows) {
    if (first_pass) *to = NAN_F;
    return;
  }
  GLOBAL const float* corner = reference + (i64)top * reference_width + left;
  if (!weights) {
    *to = bilinear(corner, reference_width, u, v) * cell.gain;
    return;
  }
  const float sum = lanczos(corner, reference_width, u, v, weights);
  GLOBAL const float* near = corner + 3 * reference_width + 3;
  const float highest =
      fmax(fmax(near[0], near[1]), fmax(near[reference_width], near[reference_width + 1]));
  const bool saturated = fabs(sum) >= saturation / 4 && highest >= saturation;
  *to = saturated ? fmax(sum * cell.gain, saturated_result) : sum * cell.gain;
}
