#include "io/pictures/sheet.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "io/pictures/text.hpp"

namespace etendue::io {

Picture sheet_of(std::span<const TitledPicture> panels, Index across) {
  constexpr Index kGap = 8;
  constexpr Index kTitle = 2 * kTextHeight + 2 * kGap;
  Index width = 0;
  Index height = 0;
  for (const auto& [title, picture] : panels) {
    width = std::max({width, picture.width() + kGap, text_width(title) + kGap});
    height = std::max(height, picture.height() + kTitle);
  }
  const Index down = ceil_div(std::ssize(panels), across);
  Picture sheet = filled_picture(across * width + kGap, down * height + kGap, {});
  for (Index i = 0; i < std::ssize(panels); ++i) {
    const Index left = kGap + i % across * width;
    const Index top = i / across * height;
    draw_text(sheet, panels[i].title, left, top + kGap, {1, 1, 1});
    paste(sheet, panels[i].picture, left, top + kTitle);
  }
  return sheet;
}

}  // namespace etendue::io
