// Schock's filter as published: a thread for each pixel, the whole 9x9 kernel, and a sort.
extern "C" __global__ void direct_schock(const float* frames, float* cleaned, const float* kernel,
                                         int width, int height) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  const size_t start = (size_t)blockIdx.z * width * height;
  const auto at = [&](int dx, int dy) {
    return frames[start + min(max(y + dy, 0), height - 1) * width + min(max(x + dx, 0), width - 1)];
  };
  float response = 0;
  for (int i = 0; i < 81; ++i) response += kernel[i] * at(i % 9 - 4, i / 9 - 4);
  const int radius = response >= 400 ? 3 : response >= 100 ? 2 : response >= 50 ? 1 : 0;
  float sorted[49];
  int count = 0;
  for (int dy = -radius; dy <= radius; ++dy) {
    for (int dx = -radius; dx <= radius; ++dx) {
      const float value = at(dx, dy);
      int i = count++;
      for (; i > 0 && sorted[i - 1] > value; --i) sorted[i] = sorted[i - 1];
      sorted[i] = value;
    }
  }
  cleaned[start + y * width + x] = sorted[count / 2];
}
