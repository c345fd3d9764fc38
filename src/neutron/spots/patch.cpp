#include "neutron/spots/patch.hpp"

#include "engine/padding.hpp"
#include "neutron/rows_simd.hpp"

namespace etendue::neutron {

void Patch::load(const FrameRows& source, Index x, Rows own) {
  frame = source.shape();
  left = x;
  top = own.first;
  width = static_cast<int>(std::min<Index>(kPatchWidth, frame.width - x));
  height = static_cast<int>(own.count);
  fixes.clear();

  const Span across = columns(kHalo);
  const Span down = rows(kHalo);
  const View<float> known{pixels.at(across.first, down.first), across.end - across.first,
                          down.end - down.first, kPatchPitch};
  const ConstAnyView band = source.rows({top + down.first, known.height});
  convert_for_filters(columns_of(band, left + across.first, known.width), known);
}

void Patch::extend(engine::Edge edge) {
  const bool zero = edge == engine::Edge::constant;
  const auto inside = [&](int i, Index start, Index size) {
    return zero ? i : static_cast<int>(engine::shown_at(edge, start + i, size) - start);
  };
  const Span across = columns(kHalo);
  const Span down = rows(kHalo);
  for (const Span outside : {Span{-kHalo, across.first}, Span{across.end, width + kHalo}}) {
    for (int x = outside.first; x < outside.end; ++x) {
      const int from = inside(x, left, frame.width);
      for (int y = down.first; y < down.end; ++y) *pixels.at(x, y) = zero ? 0 : *pixels.at(from, y);
    }
  }
  for (const Span outside : {Span{-kHalo, down.first}, Span{down.end, height + kHalo}}) {
    for (int y = outside.first; y < outside.end; ++y) {
      const float* from = pixels.at(-kHalo, inside(y, top, frame.height));
      std::transform(from, from + width + 2 * Index{kHalo}, pixels.at(-kHalo, y),
                     [zero](float value) { return zero ? 0 : value; });
    }
  }
}

}  // namespace etendue::neutron
