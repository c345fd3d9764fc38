// From the derivatives of a vector of pixels to each map. Like hwy/highway.h, this is compiled once
// for each target.
#if defined(ETENDUE_CURVATURE_FORMULAS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ETENDUE_CURVATURE_FORMULAS_INL
#undef ETENDUE_CURVATURE_FORMULAS_INL
#else
#define ETENDUE_CURVATURE_FORMULAS_INL
#endif

#include <cmath>
#include <numbers>

#include "core/simd-inl.hpp"
#include "curvature/maps_simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace etendue::HWY_NAMESPACE::monge {

using namespace surface;
using enum CurvatureKind;
using namespace floats;

// fx, fy, fxx, fxy and fyy.
struct Derivatives {
  Floats p, q, r, s, t;
};

// Where a vector of each map goes.
struct Outputs {
  bool wants(CurvatureKind kind) const { return rows[static_cast<int>(kind)] != nullptr; }
  HWY_INLINE void put(CurvatureKind kind, Floats values) const {
    if (wants(kind)) hn::StoreU(values, kFloats, rows[static_cast<int>(kind)] + x);
  }

  std::array<float*, std::tuple_size_v<MapViews>> rows = {};
  Index x = 0;
};

// `value`, or NaN where `witness` is not finite.
HWY_INLINE Floats if_finite(Floats witness, Floats value) {
  return hn::MulAdd(witness, all(0), value);
}

// atan2, but NaN at the origin and where an argument is not finite.
inline HWY_NOINLINE Floats angle_of(Floats y, Floats x) {
  const Floats size = hn::Abs(x) + hn::Abs(y);
  return hn::IfThenElse(hn::Gt(size, all(0)), if_finite(size, atan2(kFloats, y, x)), all(NAN));
}

HWY_INLINE Floats shape_index_of(Floats sum, Floats difference) {
  return angle_of(sum, difference) * all(-2 / std::numbers::pi_v<float>);
}

// For slopes that were multiplied by `unit`: w = 1 + p^2 + q^2, and H w^1.5, both times unit^2.
struct MeanParts {
  Floats w, numerator;
};

HWY_INLINE MeanParts mean_parts(Floats p, Floats q, Floats unit, const Derivatives& d) {
  const Floats along_x = hn::MulAdd(p, p, unit * unit);
  const Floats along_y = hn::MulAdd(q, q, unit * unit);
  const Floats bends = hn::MulAdd(along_x, d.t, along_y * d.r);
  return {hn::MulAdd(q, q, along_x), hn::MulSub(all(0.5F), bends, p * q * d.s)};
}

HWY_INLINE Floats mean_of(const MeanParts& parts) {
  if constexpr (kLanes < 16) return parts.numerator / (parts.w * hn::Sqrt(parts.w));
  // AVX-512 divides slowly, but its estimate is good enough for one step of Newton's method.
  const Floats root = hn::ApproximateReciprocalSqrt(parts.w);
  const Floats error = hn::NegMulAdd(parts.w, root * root, all(1));
  return parts.numerator * (root * root * root * hn::MulAdd(error, all(1.5F), all(1)));
}

// The unit normal is (-a, -b, c), and r, s and t are the second fundamental form.
struct Patch {
  Floats a, b, c, r, s, t;
};

// sqrt(H^2 - K) loses half its digits where the surface is round. So this takes the shape operator
// in orthonormal tangents, whose shadows on the image are (xx, xy) and (xy, yy).
HWY_INLINE void put_principal(const Patch& n, Floats average, const Outputs& out) {
  const Floats k = all(1) / (all(1) + n.c);
  const Floats xx = hn::MulAdd(n.b * n.b, k, n.c);
  const Floats yy = hn::MulAdd(n.a * n.a, k, n.c);
  const Floats xy = hn::Neg(n.a * n.b * k);
  const Floats first_x = hn::MulAdd(n.r, xx, n.s * xy);
  const Floats first_y = hn::MulAdd(n.s, xx, n.t * xy);
  const Floats second_x = hn::MulAdd(n.r, xy, n.s * yy);
  const Floats second_y = hn::MulAdd(n.s, xy, n.t * yy);
  const Floats twist = hn::MulAdd(first_x, xy, first_y * yy);
  const Floats excess =
      all(0.5F) * (hn::MulAdd(first_x, xx, first_y * xy) - hn::MulAdd(second_x, xy, second_y * yy));
  const Floats spread = length(excess, twist);
  out.put(k_max, average + spread);
  out.put(k_min, average - spread);
  if (out.wants(surface_shape_index)) out.put(surface_shape_index, shape_index_of(average, spread));
  if (!out.wants(direction)) return;
  const auto nearer_first = hn::Ge(excess, all(0));
  const Floats u = hn::IfThenElse(nearer_first, spread + excess, twist);
  const Floats v = hn::IfThenElse(nearer_first, twist, spread - excess);
  const Floats x = hn::MulAdd(u, xx, v * xy);
  const Floats y = hn::MulAdd(u, xy, v * yy);
  out.put(direction, angle_of(hn::IfThenElse(hn::Lt(x, all(0)), hn::Neg(y), y), hn::Abs(x)));
}

inline HWY_NOINLINE void put_all(const Derivatives& d, const Outputs& out) {
  out.put(dx, if_finite(d.p, d.p));
  out.put(dy, if_finite(d.q, d.q));
  out.put(dxx, if_finite(d.r, d.r));
  out.put(dxy, if_finite(d.s, d.s));
  out.put(dyy, if_finite(d.t, d.t));
  if (out.wants(shape_index)) {
    out.put(shape_index, shape_index_of(d.r + d.t, length(d.r - d.t, d.s + d.s)));
  }
  const Floats steepest = hn::Max(hn::Max(hn::Abs(d.p), hn::Abs(d.q)), all(1));
  const Floats unit = if_finite(d.r + d.s + d.t, inverse_power(power_below(steepest)));
  const MeanParts parts = mean_parts(d.p * unit, d.q * unit, unit, d);
  const Floats average = mean_of(parts) * unit;
  out.put(mean, average);
  const Floats norm = unit / hn::Sqrt(parts.w);
  const Patch n = {d.p * norm, d.q * norm, norm, d.r * norm, d.s * norm, d.t * norm};
  out.put(gaussian, hn::MulSub(n.r * n.c, n.t * n.c, n.s * n.c * (n.s * n.c)));
  if (out.wants(k_max) || out.wants(k_min) || out.wants(direction) ||
      out.wants(surface_shape_index)) {
    put_principal(n, average, out);
  }
}

}  // namespace etendue::HWY_NAMESPACE::monge
HWY_AFTER_NAMESPACE();

#endif
