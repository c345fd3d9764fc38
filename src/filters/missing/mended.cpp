#include "filters/missing/mended.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "filters/missing/gpu.hpp"
#include "filters/missing/host.hpp"
#include "filters/missing/padding_value.hpp"

namespace etendue::filters {

Mended::Mended(const Job& job, const Source& image, const MissingRule& rule)
    : job_(job), image_(image), rule_(rule) {
  const Shape shape = image.shape();
  const bool can_lack = is_float(image.type()) || rule.seeks_blanks();
  if (rule.does_nothing() || !can_lack || shape.width * shape.height * shape.frames == 0) return;
  if (gpu::resident_pixels(image)) {
    unsearched_ = true;
  } else if (!delegate()) {
    rows_ = std::make_unique<MendedRows>(image, rule_);
  }
}

Mended::~Mended() = default;

bool Mended::delegate() {
  if (rule_.seeks_value()) padded_with_ = padding_value(judged_lines(job_, image_), image_.type());
  if (!padded_with_) return false;
  rule_.any_value = false;
  named_ = std::make_unique<Mended>(job_, image_, MissingRule{padded_with_});
  rest_ = std::make_unique<Mended>(job_, named_->source(), rule_);
  return true;
}

const Source& Mended::source() {
  if (std::exchange(unsearched_, false) && !delegate()) {
    GpuMender mender(job_, image_, rule_);
    found_ = mender.search();
    if (found_ != 0) copy_ = mender.mended_copy();
    if (found_ != 0 && !copy_) rows_ = std::make_unique<MendedRows>(image_, rule_);
  }
  if (rest_) return rest_->source();
  if (rows_) return *rows_;
  return copy_ ? *copy_ : image_;
}

const Source& Mended::source_for_cutouts() {
  if (!rows_ || !image_.in_memory(0)) return source();
  const Shape shape = image_.shape();
  std::atomic<bool> clean = true;
  for (Index frame = 0; frame < shape.frames; ++frame) {
    for_each_chunk(job_, {0, shape.height}, 4 * shape.width, [&](Rows rows, int /*worker*/) {
      if (clean && !rows_->unchanged(frame, rows, image_.type())) clean = false;
    });
  }
  if (clean) rows_.reset();
  return source();
}

bool Mended::report(std::string_view name) const {
  const std::uint32_t found = found_ | (rows_ ? rows_->padding() : 0);
  if ((found & (kFoundAreas | kFoundBlank)) == 0 && !padded_with_) return false;
  job_.warn(fmt::format(
      "{} is padded with {}, taken as missing: set missing to none if these are values", name,
      padded_with_                 ? fmt::format("pixels of {:g}", *padded_with_)
      : (found & kFoundZeros) != 0 ? "zeros"
      : (found & kFoundFill) != 0  ? "a value far from its data"
                                   : "HEALPix's blank"));
  return true;
}

bool can_rewrite(std::span<Sink* const> sinks) {
  return std::ranges::all_of(
      sinks, [](Sink* sink) { return !sink || gpu::resident_pixels(*sink) || sink->in_memory(0); });
}

void with_mended(const Job& job, const Source& image, const MissingRule& rule,
                 std::span<Sink* const> sinks, const std::function<bool(const Source&)>& work) {
  Mended mended(job, image, rule);
  const Source& first = can_rewrite(sinks) ? mended.presumed() : mended.source();
  if (work(first)) mended.vouch();
  if (&mended.source() != &first) work(mended.source());
  mended.report();
}

}  // namespace etendue::filters
