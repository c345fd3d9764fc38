// Chips that were cut from one grid of pixels, put together again, so that a kernel can reach
// across their seams.
#pragma once

#include <array>
#include <deque>
#include <list>

#include "core/adapters/derived_source.hpp"
#include "etendue/header.hpp"
#include "etendue/subtract.hpp"
#include "filters/missing/mended.hpp"

namespace etendue::jobs {

/// A chip of the reference whose kernel has been fitted.
struct MatchedChip {
  std::string name;
  Exposure exposure;
  Header header;
  double flux_scale;  ///< Science units for one of its own.
  double saturation;  ///< In its own units.
  double fwhm;
};

/// One image in the units of its first chip, whose sky goes on across each seam.
class JoinedChips {
 public:
  /// Takes the first of `chips` from there, and all that abut it or each other, as their WCS show.
  /// No one kernel serves both sides of a step in the seeing, so chips with such a step stay.
  JoinedChips(const Job& job, std::list<MatchedChip>& chips, std::optional<double> missing);
  JoinedChips(const JoinedChips&) = delete;
  JoinedChips& operator=(const JoinedChips&) = delete;

  std::vector<std::string> names() const;
  Exposure exposure() const { return {*image_, nullptr, variance_ ? &*variance_ : nullptr}; }

  /// Where the first chip's pixel (0, 0) lies.
  Point origin() const;

  /// The lowest of the chips' levels, if any has one.
  std::optional<double> saturation() const;

 private:
  /// Where a chip lies along one axis of the first one's pixels.
  struct Extent {
    Index first = 0;
    Index end = 0;
    bool reversed = false;

    Index own(Index place) const { return reversed ? end - 1 - place : place - first; }
  };
  using Box = std::array<Extent, 2>;

  struct Piece {
    MatchedChip chip;
    Box box;
    std::unique_ptr<filters::Mended> mended;
    const Source& image;
    double scale = 1;
    double offset = 0;

    /// Row `y` of the box, with NaN for bad pixels.
    std::vector<double> row(Index y, bool of_variance) const;

    /// The median of its pixels in and beside another box.
    double level_beside(const Box& other) const;
  };

  std::optional<Box> box_of(const MatchedChip& chip) const;
  const Piece* neighbour_of(const Box& box, double fwhm) const;
  Piece& add(const Job& job, const MatchedChip& chip, const Box& box,
             std::optional<double> missing);
  void fill(Rows rows, bool of_variance, std::span<double> pixels) const;

  std::deque<Piece> pieces_;
  Box whole_;
  std::optional<DerivedSource<double>> image_;
  std::optional<DerivedSource<double>> variance_;
};

}  // namespace etendue::jobs
