// The probes of noise_sample.cpp, the cells of noise_map_simd.cpp and their lone pixels, bit for
// bit, for an image that lies on the device.
#include "blobs/kernels/lone.cl"
#include "engine/kernels/edge.cl"

// `weights` are a Laplacian's for the way down: smooth and second.
FUNCTION float response_at(Frame frame, int x, int y, GLOBAL const float2* weights, int radius) {
  float2 sums = make_float2(0.0f, 0.0f);
#pragma unroll 1
  for (int i = 0; i <= radius; ++i) {
    float2 pair = make_float2(0.0f, 0.0f);
#pragma unroll 1
    for (int side = -1; side <= 1; side += 2) {
      const int column = x + side * (radius - i);
      float2 down = make_float2(0.0f, 0.0f);
#pragma unroll 1
      for (int t = 0; t <= radius; ++t) {
        const float both = pixel_anywhere(frame, column, y - (radius - t)) +
                           pixel_anywhere(frame, column, y + (radius - t));
        down = make_float2(fma(both, weights[t].x, down.x), fma(both, weights[t].y, down.y));
      }
      pair = make_float2(pair.x + down.x, pair.y + down.y);
    }
    sums = make_float2(fma(pair.x, weights[i].y, sums.x), fma(pair.y, weights[i].x, sums.y));
  }
  return sums.x + sums.y;
}

// The pixel at (dx, dy) from a place, and the three that quarter turns give.
FUNCTION float four_at(Frame frame, int x, int y, int dx, int dy) {
  float pairs[2];
#pragma unroll 1
  for (int i = 0; i < 2; ++i) {
    const int u = i ? -dy : dx;
    const int v = i ? dx : dy;
    pairs[i] = pixel_anywhere(frame, x + u, y + v) + pixel_anywhere(frame, x - u, y - v);
  }
  return pairs[0] + pairs[1];
}

// A thread takes one place.
KERNEL THREADS(GROUP, 1) void probe_noise(GLOBAL const FROM* RESTRICT pixels, i64 start, i64 pitch,
                                          int width, int height, double level,
                                          GLOBAL const float2* RESTRICT fine, int fine_radius,
                                          GLOBAL const float2* RESTRICT coarse, int rows, int bands,
                                          i64 stride, int per_row, GLOBAL float4* RESTRICT found) {
  const int place = GROUP_X * GROUP + THREAD_X;
  if (place >= per_row) return;
  found += 2 * ((GROUP_Z * rows + GROUP_Y) * per_row + place);
  const i64 x = GROUP_Y * stride / BAND_ROWS + place * stride;
  const int y = ((i64)height * (2 * GROUP_Z + 1) / bands - rows) / 2 + GROUP_Y;
  *found = make_float4(NAN_F, NAN_F, 0.0f, 0.0f);
  if (x >= width) return;

  const Frame frame = {pixels + start, 1, pitch, width, height, EDGE_REFLECT, 0.0, level, 1.0f};
  float last = pixel_anywhere(frame, x - REACH, y);
  int turns = 0;
  int heading = 0;
  int bends = 0;
  int bending = 0;
  float last_step = 0.0f;
#pragma unroll 1
  for (int i = 1 - REACH; i <= REACH; ++i) {
    const float pixel = pixel_anywhere(frame, x + i, y);
    if (pixel == last) continue;
    const int next = pixel > last ? 1 : -1;
    turns += next == -heading;
    heading = next;
    const float step = pixel - last;
    if (last_step != 0.0f && fabs(step - last_step) > 1e-3f * fabs(step)) {
      const int bend = step > last_step ? 1 : -1;
      bends += bend == -bending;
      bending = bend;
    }
    last_step = step;
    last = pixel;
  }
  const float own = pixel_anywhere(frame, x, y);
  const float near = (four_at(frame, x, y, 1, 0) + four_at(frame, x, y, 1, 1)) * 0.125f;
  const float far = (four_at(frame, x, y, 3, 0) + four_at(frame, x, y, 2, 2)) * 0.125f;
  float least = near;
  float most = near;
  for (int i = 0; i < 9; ++i) {
    const float value = i == 4 ? near : pixel_anywhere(frame, x + i % 3 - 1, y + i / 3 - 1);
    least = fmin(least, value);
    most = fmax(most, value);
  }
  const float rise = fmax(fabs(near - far), (most - least) * 0.125f);
  found[0] = make_float4(response_at(frame, x, y, fine, fine_radius),
                         response_at(frame, x, y, coarse, REACH), fabs(own), own - near);
  found[1] = make_float4(rise, as_float((u32)(turns >= 2 || bends >= 5)), as_float((u32)x),
                         as_float((u32)y));
}

FUNCTION float second_along_row(Frame frame, int x, int y) {
  if (x + 2 >= frame.width || y >= frame.height) return NAN_F;
  const float middle = levelled(frame, raw_pixel(frame, x + 1, y));
  return (levelled(frame, raw_pixel(frame, x, y)) + levelled(frame, raw_pixel(frame, x + 2, y))) -
         (middle + middle);
}

// All the group's threads call this.
FUNCTION float sum_in_cell(float own, IN_SHARED float* parts) {
  BARRIER();
  parts[THREAD_X] = own;
  BARRIER();
  float sum = 0.0f;
  for (int i = 0; i < CELL; ++i) sum += parts[THREAD_X / CELL * CELL + i];
  return sum;
}

// Lists those of a cell's column, with the plane's rim beside it. Past `room` they are only
// counted.
FUNCTION void find_lone_pixels(Frame frame, int plane, int column, int top, float noise, u32 room,
                               GLOBAL u32* count, GLOBAL float4* found) {
  const int last_x = column + 2 == frame.width ? column + 1 : min(column, frame.width - 1);
  const int last_y = top + CELL + 2 >= frame.height ? frame.height - 1 : top + CELL;
#pragma unroll 1
  for (int x = column == 1 ? 0 : column; x <= last_x; ++x) {
#pragma unroll 1
    for (int y = top == 0 ? 0 : top + 1; y <= last_y; ++y) {
      float nine[9];
      for (int i = 0; i < 9; ++i) {
        const int u = x + i % 3 - 1;
        const int v = y + i / 3 - 1;
        const bool inside = u >= 0 && u < frame.width && v >= 0 && v < frame.height;
        nine[i] = inside ? levelled(frame, raw_pixel(frame, u, v)) : NAN_F;
      }
      const float stand_in = stand_in_for(nine, noise);
      if (isnan(stand_in)) continue;
      const u32 at = atomic_add(count, 1u);
      if (at >= room) continue;
      found[at] = make_float4(as_float((u32)plane), as_float((u32)y), as_float((u32)x), stand_in);
    }
  }
}

// A thread takes a column of a cell.
KERNEL THREADS(GROUP, 1) void measure_cells(GLOBAL const FROM* RESTRICT pixels, i64 start,
                                            i64 pitch, i64 frame_stride, int width, int height,
                                            double level, u32 groups_across, float cut,
                                            float least_count, float suspect, float size_in_sigma,
                                            GLOBAL float* RESTRICT cells, u32 room,
                                            GLOBAL u32* lone_count, GLOBAL float4* RESTRICT lone) {
  SHARED float parts[GROUP];
  const int across = (width + CELL - 1) / CELL;
  const int down = (height + CELL - 1) / CELL;
  const int cell = ((u32)GROUP_X % groups_across * GROUP + THREAD_X) / CELL;
  const int row = (u32)GROUP_X / groups_across;
  const int x = max(min(cell * CELL, width - 2 - CELL), 0) + THREAD_X % CELL;
  const int top = max(min(row % down * CELL, height - 2 - CELL), 0);
  const Frame frame = {pixels + (start + row / down * frame_stride),
                       1,
                       pitch,
                       width,
                       height,
                       EDGE_NONE,
                       0.0,
                       level,
                       1.0f};
  float sizes[CELL];
  float above = second_along_row(frame, x, top);
  float own = second_along_row(frame, x, top + 1);
  float sum = 0.0f;
  float count = 0.0f;
#pragma unroll
  for (int y = 0; y < CELL; ++y) {
    const float below = second_along_row(frame, x, top + y + 2);
    const float size = fabs((above + below) - (own + own));
    const bool counted = size - size == 0.0f && size + fabs(own) > 0.0f;
    sizes[y] = counted ? size : 0.0f;
    sum += sizes[y];
    count += counted ? 1.0f : 0.0f;
    above = own;
    own = below;
  }
  count = sum_in_cell(count, parts);
  float mean = sum_in_cell(sum, parts) / count;
#pragma unroll
  for (int round = 0; round < 2; ++round) {
    sum = 0.0f;
#pragma unroll
    for (int y = 0; y < CELL; ++y) sum += fmin(sizes[y], cut * mean);
    mean = sum_in_cell(sum, parts) / count;
  }
  float largest = 0.0f;
#pragma unroll
  for (int y = 0; y < CELL; ++y) largest = fmax(largest, sizes[y]);
  const float size = count < least_count ? NAN_F : mean / 6.0f;
  const float suspects = sum_in_cell(largest / 6.0f > suspect * size ? 1.0f : 0.0f, parts);
  if (cell >= across) return;
  if (THREAD_X % CELL == 0) cells[(i64)row * across + cell] = size;
  if (suspects == 0.0f) return;
  find_lone_pixels(frame, row / down, x + 1, top, size / size_in_sigma, room, lone_count, lone);
}

typedef struct {
  i64 place;
  double value;
} Patch;

KERNEL THREADS(GROUP, 1) void patch_pixels(GLOBAL const Patch* RESTRICT patches, i64 count,
                                           GLOBAL FROM* RESTRICT pixels) {
  const i64 i = (i64)GROUP_X * GROUP + THREAD_X;
  if (i < count) pixels[patches[i].place] = (FROM)patches[i].value;
}
