// A source that changes another's pixels only here and there, so that most tiles need no copy.
#pragma once

#include "core/rows.hpp"

namespace etendue::engine {

/// Pixels are ordinary if they are finite, not zero, and between these. Work that loads each
/// anyway can vouch that all are, which spares a search for those to change.
inline constexpr float kLeastOrdinary = -98.5F;
inline constexpr float kMostOrdinary = 4e9F;  ///< Below the largest count of 32 bits, a fill value.

class CheckedSource : public Source {
 public:
  /// The source that it changes.
  virtual const Source& unchecked() const = 0;

  virtual bool changes_ordinary_pixels() const = 0;

  /// These rows where they lie in memory, if they do so as `type` and none needs changing.
  virtual std::optional<ConstAnyView> unchanged(Index frame, Rows rows, PixelType type) const = 0;
};

/// The source that `source` changes, if it is such a one; or else itself.
inline const Source& unchecked(const Source& source) {
  const auto* checked = dynamic_cast<const CheckedSource*>(&source);
  return checked ? checked->unchecked() : source;
}

}  // namespace etendue::engine
