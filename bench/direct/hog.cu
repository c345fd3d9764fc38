// The published method: a thread for each pixel sums the whole window of both images.

extern "C" __global__ void direct_hog(const float* a, const float* b, int width, int height,
                                      const float* smooth, const float* slope, int radius,
                                      float* cosines) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  float ax = 0, ay = 0, bx = 0, by = 0;
  for (int v = -radius; v <= radius; ++v) {
    const int row = min(max(y + v, 0), height - 1) * width;
    for (int u = -radius; u <= radius; ++u) {
      const int at = row + min(max(x + u, 0), width - 1);
      const float along_x = slope[u + radius] * smooth[v + radius];
      const float along_y = smooth[u + radius] * slope[v + radius];
      ax += along_x * a[at];
      ay += along_y * a[at];
      bx += along_x * b[at];
      by += along_y * b[at];
    }
  }
  cosines[y * width + x] = cosf(2 * atan2f(ax * by - ay * bx, ax * bx + ay * by));
}
