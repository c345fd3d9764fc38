// The varying convolution as published: a thread for each pixel evaluates the second-order
// polynomial for each tap. `kernel` is [term][v][u]. Pixels near the edge are left as they are.
extern "C" __global__ void direct_subtract(const float* image, const float* minuend, int width,
                                           int height, const float* kernel, int radius,
                                           float* result) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column < radius || column >= width - radius || row < radius || row >= height - radius) return;
  const float x = 2.0f * column / (width - 1) - 1;
  const float y = 2.0f * row / (height - 1) - 1;
  const float terms[6] = {1, x, y, x * x, x * y, y * y};
  const int taps = (2 * radius + 1) * (2 * radius + 1);
  float sum = 0;
  for (int v = -radius; v <= radius; ++v) {
    for (int u = -radius; u <= radius; ++u, ++kernel) {
      float tap = 0;
      for (int t = 0; t < 6; ++t) tap += kernel[t * taps] * terms[t];
      sum += tap * image[(row - v) * width + column - u];
    }
  }
  result[row * width + column] = minuend[row * width + column] - sum;
}
