// Methods li and schock, for despeckle.cl. Sums are in the order of thresholds_simd.cpp.
#define REACH 4
#define COLUMN_WORDS (SPAN * 2)  // A bit for each pixel.
#if METHOD_LI && LISTED
#define WORK_WORDS (COLUMN_WORDS + SPAN * SPAN)
#endif

FUNCTION float middle(float a, float b, float c) {
  return fmax(fmin(a, b), fmin(fmax(a, b), c));
}

// Three neighbours in a row, sorted. `taint` is zero, or NaN if an end is not finite.
typedef struct {
  float low, mid, high, taint;
} Triple;

FUNCTION Triple triple(float a, float centre, float b) {
  const Triple sorted = {fmin(fmin(a, b), centre), middle(a, b, centre), fmax(fmax(a, b), centre),
                         (a + b) * 0.0f};
  return sorted;
}

FUNCTION float median_of_triples(Triple a, Triple b, Triple c) {
  return middle(fmax(fmax(a.low, b.low), c.low), middle(a.mid, b.mid, c.mid),
                fmin(fmin(a.high, b.high), c.high));
}

// The two filters, of a centre and the sums of the pairs round it. The first smooths with a
// centre of weight 1.
FUNCTION float smoothed(float centre, float p1, float p2, float p3, float p4) {
  return fma(SMOOTH4, p4, fma(SMOOTH3, p3, fma(SMOOTH2, p2, fma(SMOOTH1, p1, centre))));
}

FUNCTION float curved(float centre, float p1, float p2, float p3, float p4) {
  return fma(CURVE4, p4, fma(CURVE3, p3, fma(CURVE2, p2, fma(CURVE1, p1, CURVE0 * centre))));
}

// The response down this thread's run.
FUNCTION void respond(IN_SHARED const float* span, float* response) {
  float s[RUN + 8];
  float c[RUN + 8];
  UNROLL
  for (int i = 0; i < RUN + 8; ++i) {
    IN_SHARED const float* p = span + (THREAD_Y * RUN + i - 4) * SIDE + THREAD_X;
    const float p1 = p[-1] + p[1], p2 = p[-2] + p[2], p3 = p[-3] + p[3], p4 = p[-4] + p[4];
    s[i] = smoothed(p[0], p1, p2, p3, p4);
    c[i] = curved(p[0], p1, p2, p3, p4);
    if (i < 8) continue;
    const int m = i - 4;
    response[i - 8] = curved(s[m], s[m - 1] + s[m + 1], s[m - 2] + s[m + 2], s[m - 3] + s[m + 3],
                             s[m - 4] + s[m + 4]) +
                      smoothed(c[m], c[m - 1] + c[m + 1], c[m - 2] + c[m + 2], c[m - 3] + c[m + 3],
                               c[m - 4] + c[m + 4]);
  }
}

#if METHOD_LI
// Sets the tile's pixels outside the frame to zero, or back to the nearest inside.
FUNCTION void extend(IN_SHARED float* span, Rule rule, bool zero) {
  if (rule.left >= REACH && rule.left + SPAN + REACH <= rule.width && rule.top >= REACH &&
      rule.top + SPAN + REACH <= rule.height) {
    return;
  }
  for (int i = THREAD_Y * SPAN + THREAD_X; i < SIDE * SIDE; i += GROUP) {
    const int x = i % SIDE - REACH;
    const int y = i / SIDE - REACH;
    const int from = min(max(y, -rule.top), rule.height - 1 - rule.top) * SIDE +
                     min(max(x, -rule.left), rule.width - 1 - rule.left);
    if (from != y * SIDE + x) span[y * SIDE + x] = zero ? 0.0f : span[from];
  }
}

// Takes its 3x3 median from the response. A missing pixel spoils a 9x9 block of the response, so
// it spoils a corner of any 3x3 window that it spoils at all.
FUNCTION void subtract_median(IN_SHARED const float* plane, int pitch, Rule rule, float* response) {
  const int before = max(THREAD_X - 1, max(-rule.left, 0));
  const int after = min(THREAD_X + 1, min(rule.width - rule.left, SPAN) - 1);
  Triple rows[RUN + 2];
  UNROLL
  for (int i = 0; i < RUN + 2; ++i) {
    const int y =
        min(max(THREAD_Y * RUN + i - 1, max(-rule.top, 0)), min(rule.height - rule.top, SPAN) - 1);
    rows[i] =
        triple(plane[y * pitch + before], plane[y * pitch + THREAD_X], plane[y * pitch + after]);
    if (i < 2) continue;
    response[i - 2] = response[i - 2] - median_of_triples(rows[i - 2], rows[i - 1], rows[i]) +
                      (rows[i - 2].taint + rows[i].taint);
  }
}
#endif

FUNCTION u64 column_bits(IN_SHARED const u16* columns, int x) {
  IN_SHARED const u16* runs = columns + 4 * min(max(x, 0), SPAN - 1);
  return (u64)runs[0] | (u64)runs[1] << 16 | (u64)runs[2] << 32 | (u64)runs[3] << 48;
}

FUNCTION u64 spread(u64 bits) {
  return bits | bits << 1 | bits >> 1;
}

// The run's pixels that are beside a large spot; for li, one that is itself beside another.
FUNCTION u32 grown(IN_SHARED u16* columns, u32 large) {
  columns[4 * THREAD_X + THREAD_Y] = (u16)large;
  BARRIER();
  u64 bits[5];
  UNROLL
  for (int i = 0; i < 5; ++i) bits[i] = column_bits(columns, THREAD_X + i - 2);
  u64 growing = 0;
  UNROLL
  for (int i = 1; i < 4; ++i) {
    const u64 company = spread(bits[i - 1] | bits[i + 1]) | bits[i] << 1 | bits[i] >> 1;
    growing |= METHOD_LI ? bits[i] & company : bits[i];
  }
  return (u32)(spread(growing) >> THREAD_Y * RUN) & 0xffff;
}

// The run's pixels that are at least `margin` from the frame's edge.
FUNCTION u32 run_inside(Rule rule, int margin) {
  const int x = rule.left + THREAD_X;
  return x >= margin && x < rule.width - margin ? run_within(rule.top, margin, rule.height - margin)
                                                : 0;
}

FUNCTION Flags classify(IN_SHARED float* span, IN_SHARED u32* work, Rule rule) {
  float response[RUN];
#if METHOD_LI
  extend(span, rule, true);
  BARRIER();
#endif
  respond(span, response);
#if METHOD_LI && LISTED
  IN_SHARED float* plane = (IN_SHARED float*)(work + COLUMN_WORDS);
  UNROLL
  for (int i = 0; i < RUN; ++i) plane[(THREAD_Y * RUN + i) * SPAN + THREAD_X] = response[i];
  BARRIER();
  extend(span, rule, false);
  subtract_median(plane, SPAN, rule, response);
#elif METHOD_LI
  // There is no room for a plane of responses, so they take the pixels' place for a while.
  IN_SHARED float* run = span + THREAD_Y * RUN * SIDE + THREAD_X;
  float pixels[RUN];
  BARRIER();
  UNROLL
  for (int i = 0; i < RUN; ++i) {
    pixels[i] = run[i * SIDE];
    run[i * SIDE] = response[i];
  }
  BARRIER();
  subtract_median(span, SIDE, rule, response);
  BARRIER();
  UNROLL
  for (int i = 0; i < RUN; ++i) run[i * SIDE] = pixels[i];
  BARRIER();
  extend(span, rule, false);
  BARRIER();
#endif
  Flags flags = {0, 0, 0};
  UNROLL
  for (int i = 0; i < RUN; ++i) {
    const float value = METHOD_LI || !FLOATING ? response[i] : response[i] + response[i] * 0.0f;
    if (value >= rule.t3) flags.small |= 1u << i;
    if (value >= rule.t5) flags.medium |= 1u << i;
    if (value >= rule.t7) flags.large |= 1u << i;
  }
#if RING
  flags.large |= grown((IN_SHARED u16*)work, flags.large & run_inside(rule, 0));
#endif
#if METHOD_LI
  // Li's program has no room for its larger windows at the frame's edge.
  flags.medium &= ~flags.large;
  flags.small &= ~flags.medium;
  flags.medium &= run_inside(rule, 2);
  flags.large &= run_inside(rule, 3);
#endif
  return flags;
}

#define EXCHANGE(a, b)                  \
  {                                     \
    const float low = fmin(v[a], v[b]); \
    v[b] = fmax(v[a], v[b]);            \
    v[a] = low;                         \
  }

// NETWORK5 and NETWORK7 are lists of STEP(a, b): straight code for a GPU, and for a CPU, whose
// compiler takes seconds over that, a table.
#if ON_CPU
#define STEP(a, b) a, b,
CONSTANT u8 steps5[] = {NETWORK5};
CONSTANT u8 steps7[] = {NETWORK7};
#define RUN_NETWORK(size)                                \
  UNROLL for (u32 i = 0; i < sizeof steps##size; i += 2) \
      EXCHANGE(steps##size[i], steps##size[i + 1])
#else
#define STEP(a, b) EXCHANGE(a, b)
#define RUN_NETWORK(size) NETWORK##size
#endif

FUNCTION float replacement(IN_SHARED const float* p, int size, Rule rule) {
  if (size == 3) {
    return median_of_triples(triple(p[-SIDE - 1], p[-SIDE], p[1 - SIDE]), triple(p[-1], p[0], p[1]),
                             triple(p[SIDE - 1], p[SIDE], p[SIDE + 1]));
  }
  float v[49];
  if (size == 5) {
    UNROLL
    for (int i = 0; i < 25; ++i) v[i] = p[(i / 5 - 2) * SIDE + i % 5 - 2];
    RUN_NETWORK(5);
    return v[12];
  }
  UNROLL
  for (int i = 0; i < 49; ++i) v[i] = p[(i / 7 - 3) * SIDE + i % 7 - 3];
  RUN_NETWORK(7);
  return v[24];
}
