// An image as an operation should see it: padding is NaN, and small holes are filled.
#pragma once

#include <memory>
#include <span>

#include "core/job.hpp"
#include "filters/missing/rule.hpp"

namespace etendue::filters {

class MendedRows;

/// Pixels on the host are mended as they are read. An array on a GPU is searched there, and is
/// copied only if it needs mending.
class Mended {
 public:
  Mended(const Job& job, const Source& image, const MissingRule& rule);
  ~Mended();

  /// Searches an array on a GPU. Integers may have become floats.
  const Source& source();

  /// The same for work that takes small pieces many times. It first searches an array in memory,
  /// so that a clean one is used as it is.
  const Source& source_for_cutouts();

  /// An array on a GPU is presumed to be clean. If `source` then turns out to be another, the work
  /// must be done again.
  const Source& presumed() { return unsearched_ ? image_ : source(); }

  /// The work found that all of that one's pixels are ordinary, so it needs no search.
  void vouch() { unsearched_ &= rule_.changes_ordinary_pixels(); }

  /// After the work, tells the user of any padding, and returns whether there was some.
  bool report(std::string_view name = "the image") const;

 private:
  /// True if it finds padding of an unusual value, and so leaves the work to `named_` and `rest_`.
  bool delegate();

  const Job& job_;
  const Source& image_;
  MissingRule rule_;
  std::optional<double> padded_with_;  // If the rule did not name it.
  bool unsearched_ = false;            // Of an array on a GPU.
  std::unique_ptr<Mended> named_;
  std::unique_ptr<Mended> rest_;
  std::unique_ptr<Source> copy_;
  std::unique_ptr<MendedRows> rows_;
  std::uint32_t found_ = 0;
};

/// Whether rows may be written twice to each of these, as to an array; null ones are absent.
bool can_rewrite(std::span<Sink* const> sinks);

/// Does `work` on the mended image, and reports. It writes only to `sinks`. Where those allow, it
/// comes before the search of an array on a GPU, and is done again if that finds anything. It
/// returns whether it can vouch for the pixels.
void with_mended(const Job& job, const Source& image, const MissingRule& rule,
                 std::span<Sink* const> sinks, const std::function<bool(const Source&)>& work);

}  // namespace etendue::filters
