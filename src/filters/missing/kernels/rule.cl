// The rule for one pixel of type PIXEL. The CPU compiles this file too: see pixel_rule.hpp.

// Rows of a frame. Nothing lies beyond them.
typedef struct {
  GLOBAL const PIXEL* corner;
  i64 pitch;
  int width;
  int height;
} Plane;

FUNCTION bool is_inside(Plane plane, int x, int y) {
  return x >= 0 && x < plane.width && y >= 0 && y < plane.height;
}

FUNCTION double value_at(Plane plane, int x, int y) {
  return (double)plane.corner[y * plane.pitch + x];
}

FUNCTION bool holds(Plane plane, int x, int y, PIXEL value) {
  return is_inside(plane, x, y) && plane.corner[y * plane.pitch + x] == value;
}

FUNCTION bool is_gap(Plane plane, int x, int y) {
  return is_inside(plane, x, y) && !isfinite(value_at(plane, x, y));
}

FUNCTION bool is_value(Plane plane, int x, int y) {
  return is_inside(plane, x, y) && isfinite(value_at(plane, x, y));
}

// HEALPix's blank, to the precision of float32.
FUNCTION bool is_blank(double value) {
  return fabs(value + 1.6375e30) < 1e24;
}

// The huge values of either sign that programs write for none: NumPy's, many a model's, netCDF's
// and the largest float32 and uint32. No measurement hits them, so one such pixel is as sure a sign
// as a run.
FUNCTION bool is_usual_fill(double value) {
  const double size = fabs(value);
  return fabs(size - 1e20) < 1e13 || fabs(size - 1e30) < 1e23 || fabs(size - 9.96921e36) < 1e30 ||
         fabs(size - 3.402823e38) < 1e32 || value == 4294967295.0;
}

// -99, -9999.9 and their like, or the least of 16 bits.
FUNCTION bool is_low_fill(double value) {
  for (double power = 1e2; power <= 1e6; power *= 10) {
    if (value > -power && value <= 1 - power) return true;
  }
  return value == -32768 || value == -32767;
}

#define NEARLY_AS_LOW 0.6

// Whether a pixel that lies far from the data needs no run to be padding. Data may pass through a
// low fill value too, but not by one step.
FUNCTION bool is_lone_fill(Plane plane, int x, int y) {
  const double value = value_at(plane, x, y);
  if (!is_low_fill(value)) return is_usual_fill(value);
  for (int i = 1; i < 9; i += 2) {
    const int u = x + i % 3 - 1;
    const int v = y + i / 3 - 1;
    if (!is_value(plane, u, v)) continue;
    const double near = value_at(plane, u, v);
    if (near != value && near < value * NEARLY_AS_LOW && !is_low_fill(near)) return false;
  }
  return true;
}

// Whether a pixel of this value is one of AREA_RUN or more along (dx, dy).
FUNCTION bool is_in_run_along(Plane plane, int x, int y, PIXEL value, int dx, int dy) {
  int count = 1;
  for (int i = 1; count < AREA_RUN && holds(plane, x + i * dx, y + i * dy, value); ++i) ++count;
  for (int i = 1; count < AREA_RUN && holds(plane, x - i * dx, y - i * dy, value); ++i) ++count;
  return count == AREA_RUN;
}

FUNCTION bool is_in_run(Plane plane, int x, int y, PIXEL value) {
  return holds(plane, x, y, value) &&
         (is_in_run_along(plane, x, y, value, 1, 0) || is_in_run_along(plane, x, y, value, 0, 1));
}

// Whether a pixel belongs to an area of its value, whose tips and ragged edges are too thin for
// runs.
FUNCTION bool is_in_area(Plane plane, int x, int y) {
  const PIXEL value = plane.corner[y * plane.pitch + x];
  if (is_lone_fill(plane, x, y) || is_in_run(plane, x, y, value)) return true;
  for (int v = y - AREA_REACH; v <= y + AREA_REACH; ++v) {
    for (int u = x - AREA_REACH; u <= x + AREA_REACH; ++u) {
      if (is_in_run(plane, u, v, value)) return true;
    }
  }
  return false;
}

// Whether a gap fits in a box of at most `side` each way that no other gap touches, and the pixels
// around that box span at most `range`.
FUNCTION bool is_in_hole(Plane plane, int x, int y, int side, double range) {
  int left = x;
  int right = x;
  int top = y;
  int bottom = y;
  while (right - left < side && bottom - top < side) {
    const int first = left - 1;
    const int last = right + 1;
    const int above = top - 1;
    const int below = bottom + 1;
    bool closed = true;
    double least = 1e308;
    double most = -1e308;
    for (int v = above; v <= below; ++v) {
      for (int u = first; u <= last; u += v == above || v == below ? 1 : last - first) {
        if (is_gap(plane, u, v)) {
          closed = false;
          left = min(left, u);
          right = max(right, u);
          top = min(top, v);
          bottom = max(bottom, v);
        } else if (is_inside(plane, u, v)) {
          least = fmin(least, value_at(plane, u, v));
          most = fmax(most, value_at(plane, u, v));
        }
      }
    }
    if (closed) return least <= most && most - least <= range;
  }
  return false;
}

typedef struct {
  double sum;
  double weight;
} Estimate;

// Adds the value that the line along (dx, dy) suggests for a gap. A cubic through two pixels on
// each side keeps a surface's curvature, which the mean of its neighbours would flatten.
FUNCTION Estimate add_line(Estimate estimate, Plane plane, int x, int y, int dx, int dy) {
  int before = 1;
  int after = 1;
  while (is_gap(plane, x - before * dx, y - before * dy)) ++before;
  while (is_gap(plane, x + after * dx, y + after * dy)) ++after;
  const bool has_before = is_inside(plane, x - before * dx, y - before * dy);
  const bool has_after = is_inside(plane, x + after * dx, y + after * dy);
  if (!has_before && !has_after) return estimate;
  const int from = has_before ? -before : after;
  const double start = value_at(plane, x + from * dx, y + from * dy);
  double value = start;
  double weight = 1e-9;  // One side alone counts only in a corner of the frame.
  if (has_before && has_after) {
    const double stop = value_at(plane, x + after * dx, y + after * dy);
    const double span = before + after;
    const double slope = (stop - start) / span;
    value += before * slope;
    weight = 1.0 / (before * after);
    if (is_value(plane, x - (before + 1) * dx, y - (before + 1) * dy) &&
        is_value(plane, x + (after + 1) * dx, y + (after + 1) * dy)) {
      const double inward = start - value_at(plane, x - (before + 1) * dx, y - (before + 1) * dy);
      const double outward = value_at(plane, x + (after + 1) * dx, y + (after + 1) * dy) - stop;
      value -= before * after *
               ((slope - inward) * (after + 1) + (outward - slope) * (before + 1)) /
               ((span + 1) * (span + 2));
    }
  }
  estimate.sum += weight * value;
  estimate.weight += weight;
  return estimate;
}

// For a gap that `is_in_hole`.
FUNCTION double filled_value(Plane plane, int x, int y) {
  const Estimate none = {0, 0};
  const Estimate both = add_line(add_line(none, plane, x, y, 1, 0), plane, x, y, 0, 1);
  return both.sum / both.weight;
}
