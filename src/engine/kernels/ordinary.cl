// Whether pixels are ordinary, as engine/checked_source.hpp defines that.

// Of the pixels seen so far: the least, and the least margin from zero or below MOST_ORDINARY. NaN
// is not seen.
#define NONE_SEEN make_float2(1.0f, 1.0f)

FUNCTION float2 see(float2 seen, float pixel) {
  return make_float2(fmin(seen.x, pixel), fmin(seen.y, fmin(fabs(pixel), MOST_ORDINARY - pixel)));
}

FUNCTION bool are_ordinary(float2 seen) {
  return seen.x >= LEAST_ORDINARY && seen.y > 0;
}

// Infinity becomes zero, and so does NaN.
FUNCTION float2 see_any(float2 seen, float pixel) {
  return see(seen, isfinite(pixel) ? pixel : 0.0f);
}

// `unusual` is that of an `engine::Voucher`.
FUNCTION void report(float2 seen, GLOBAL u32* unusual) {
  if (!are_ordinary(seen) && unusual && *unusual == 0) atomic_or(unusual, 1u);
}
