// rht.cpp with a thread for each pixel. Both kernels take its arguments, and then the bitmap.
#define ARGUMENTS                                                                           \
  const float *image, int width, int height, int smr, int radius, const int *disc, int area, \
      const int *taps, const int *starts, int angles, const double *cos2, const double *sin2, \
      double thresh, float *sums, float *angle, unsigned char *bitmap

// This thread's pixel, or -1 if it is within `border` of the edge.
__device__ int own_pixel(int width, int height, int border) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  const bool inside = x >= border && x < width - border && y >= border && y < height - border;
  return inside ? y * width + x : -1;
}

extern "C" __global__ void direct_bitmap(ARGUMENTS) {
  const int at = own_pixel(width, height, smr);
  if (at < 0) return;
  double sum = 0;
  for (int i = 0; i < area; ++i) sum += image[at + disc[i]];
  bitmap[at] = image[at] > (float)sum / (float)area;
}

extern "C" __global__ void direct_lines(ARGUMENTS) {
  const int at = own_pixel(width, height, smr + radius);
  if (at < 0) return;
  double sum = 0;
  double q = 0;
  double u = 0;
  for (int k = 0; k < angles; ++k) {
    int count = 0;
    for (int i = starts[k]; i < starts[k + 1]; ++i) count += bitmap[at + taps[i]];
    const double power = fmax(count / (double)(starts[k + 1] - starts[k]) - thresh, 0.0);
    sum += power;
    q += power * cos2[k];
    u += power * sin2[k];
  }
  sums[at] = sum;
  angle[at] = 0.5 * atan2(u, q);
}
