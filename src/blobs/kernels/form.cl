// What a search needs of the pixels themselves.
#include "blobs/kernels/peak.cl"
#include "filters/kernels/mirror.cl"

#define FORM_WORDS 16
#define SHARPNESS 13
#define ROUGHNESS 14
#define GRAIN 15
#define TABLES 6
#define ROUGH_SIDE (2 * ROUGH_RADIUS + 1)

// Sets counts[1] if a pixel is not finite. A group takes a row of a plane.
KERNEL THREADS(GROUP, 1) void look_for_missing(GLOBAL const float* RESTRICT pixels, i64 start,
                                               i64 pitch, i64 frame_stride, int width,
                                               GLOBAL u32* RESTRICT counts) {
  GLOBAL const float* row = pixels + (start + GROUP_Y * frame_stride + GROUP_X * pitch);
  float witness = 0.0f;
#pragma unroll 8
  for (int x = THREAD_X; x < width; x += GROUP) witness = fma(row[x], 0.0f, witness);
  if (witness != 0.0f) atomic_or(&counts[1], 1u);
}

FUNCTION float second_at(GLOBAL const float* at) {
  return (at[-1] + at[1]) - 2.0f * at[0];
}

FUNCTION float masked_at(GLOBAL const float* at, i64 pitch) {
  return ((second_at(at - pitch) + second_at(at + pitch)) - 2.0f * second_at(at)) / 6.0f;
}

// `measure_form` for each peak. A group takes a peak, and a thread some columns about it. For each
// scale, `tables` says where its `derivatives` begin, and their radii along x and z.
KERNEL THREADS(GROUP, 1) void measure_forms(GLOBAL const float* RESTRICT pixels, i64 start,
                                            i64 pitch, i64 frame_stride, int depth,
                                            GLOBAL const float* RESTRICT derivatives,
                                            GLOBAL const int* RESTRICT tables,
                                            GLOBAL const float* RESTRICT peaks,
                                            GLOBAL float* RESTRICT forms) {
  SHARED double parts[FORM_WORDS][GROUP + 1];
  GLOBAL const float* peak = peaks + (i64)GROUP_X * PEAK_WORDS;
  GLOBAL const int* table = tables + 3 * as_uint(peak[PEAK_SCALE]);
  const int side = 2 * table[1] + 1;
  const int planes = 2 * table[2] + 1;
  const int z = as_uint(peak[PEAK_Z]);
  const i64 at = start + (i64)as_uint(peak[PEAK_Y]) * pitch + as_uint(peak[PEAK_X]);
  GLOBAL const float* along_y = derivatives + table[0] + TABLES * side;
  double totals[FORM_WORDS] = {0};
  for (int i = THREAD_X; i < side * planes; i += GROUP) {
    const int plane = mirrored_plane(z + i / side - table[2], depth);
    GLOBAL const float* column =
        pixels + (at + plane * frame_stride - table[1] * (pitch + 1) + i % side);
    float sums[TABLES] = {0};
    for (int y = 0; y < side; ++y) {
      const float pixel = column[y * pitch];
#pragma unroll
      for (int k = 0; k < TABLES; ++k) sums[k] += along_y[k * side + y] * pixel;
    }
    GLOBAL const float* along_x = derivatives + table[0] + i % side;
    GLOBAL const float* along_z = along_y + TABLES * side + i / side;
#define TERM(x, y, z) ((double)sums[y] * along_x[x * side] * along_z[z * planes])
    totals[0] += TERM(2, 0, 0);
    totals[1] += TERM(0, 2, 0);
    totals[2] += TERM(0, 0, 2);
    totals[3] += TERM(1, 1, 0);
    totals[4] += TERM(1, 0, 1);
    totals[5] += TERM(0, 1, 1);
    totals[6] += TERM(1, 0, 0);
    totals[7] += TERM(0, 1, 0);
    totals[8] += TERM(3, 0, 0);
    totals[9] += TERM(4, 0, 0);
    totals[10] += TERM(0, 3, 0);
    totals[11] += TERM(0, 4, 0);
    totals[12] += TERM(5, 5, 2);
  }
  GLOBAL const float* own = pixels + (at + z * frame_stride);
  if (THREAD_X == 0) totals[SHARPNESS] = masked_at(own, pitch);
  const int dx = THREAD_X % ROUGH_SIDE - ROUGH_RADIUS;
  const int dy = THREAD_X / ROUGH_SIDE - ROUGH_RADIUS;
  if (dy <= ROUGH_RADIUS) {
    const double masked = masked_at(own + dy * pitch + dx, pitch);
    const bool is_own = max(dx * dx, dy * dy) <= OWN_RADIUS * OWN_RADIUS;
    totals[ROUGHNESS] = is_own ? 0 : masked * masked;
    totals[GRAIN] = is_own ? masked * masked : 0;
  }
#pragma unroll
  for (int i = 0; i < FORM_WORDS; ++i) parts[i][THREAD_X] = totals[i];
  BARRIER();
  if (THREAD_X >= FORM_WORDS) return;
  double total = 0;
  for (int i = 0; i < GROUP; ++i) total += parts[THREAD_X][i];
  if (THREAD_X == ROUGHNESS) total = sqrt(total / ROUGH_PIXELS);
  if (THREAD_X == GRAIN) total = sqrt(total) / (2 * OWN_RADIUS + 1);
  forms[(i64)GROUP_X * FORM_WORDS + THREAD_X] = (float)total;
}
