// Mean curvature, written plainly: a thread for each pixel, a kernel for the slopes, and another
// that takes their differences. The side is a multiple of the block's.
__device__ float derivative(const float* at, int position, int size, int stride) {
  const int before = position > 0;
  const int after = position < size - 1;
  return (at[after * stride] - at[-before * stride]) / (before + after);
}

extern "C" __global__ void direct_slopes(const float* image, int side, float* p, float* q) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  const int at = y * side + x;
  p[at] = derivative(image + at, x, side, 1);
  q[at] = derivative(image + at, y, side, side);
}

extern "C" __global__ void direct_mean(float* mean, int side, const float* fx, const float* fy) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  const int at = y * side + x;
  const float p = fx[at];
  const float q = fy[at];
  const float r = derivative(fx + at, x, side, 1);
  const float s = derivative(fx + at, y, side, side);
  const float t = derivative(fy + at, y, side, side);
  const float w = 1 + p * p + q * q;
  mean[at] = ((1 + q * q) * r - 2 * p * q * s + (1 + p * p) * t) / (2 * w * sqrtf(w));
}
