// Methods outlier and imagej, for despeckle.cl. The window is a list of (x, y) offsets.
#define REACH 7

FUNCTION int window_offset(Rule rule, int i) {
  return rule.window[2 * i + 1] * SIDE + rule.window[2 * i];
}

// A pixel is far above the median just if it is far above most of the window.
FUNCTION Flags classify(IN_SHARED float* span, IN_SHARED u32* work, Rule rule) {
  IN_SHARED const float* p = span + THREAD_Y * RUN * SIDE + THREAD_X;
  int below[RUN] = {0};
  for (int j = 0; j < rule.area; ++j) {
    IN_SHARED const float* other = p + window_offset(rule, j);
    UNROLL
    for (int i = 0; i < RUN; ++i) below[i] += p[i * SIDE] - other[i * SIDE] >= rule.t3;
  }
  Flags flags = {0, 0, 0};
  UNROLL
  for (int i = 0; i < RUN; ++i) {
    if (below[i] > rule.area / 2 && p[i * SIDE] < MISSING) flags.small |= 1u << i;
  }
  return flags;
}

// Quickselect with nothing moved: each value still within the bounds is ranked, and narrows them.
FUNCTION float replacement(IN_SHARED const float* p, int size, Rule rule) {
  float too_low = -MISSING;
  float enough = MISSING;
  for (int i = 0; i < rule.area; ++i) {
    const float pivot = p[window_offset(rule, i)];
    if (pivot <= too_low || pivot >= enough) continue;
    int at_most = 0;
    for (int j = 0; j < rule.area; ++j) at_most += p[window_offset(rule, j)] <= pivot;
    if (at_most > rule.area / 2) {
      enough = pivot;
    } else {
      too_low = pivot;
    }
  }
  return enough;
}
