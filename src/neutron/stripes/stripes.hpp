// Stripes in sinograms, which are rings in slices.
#pragma once

#include "core/job.hpp"
#include "neutron/spots/plan.hpp"

namespace etendue::neutron {

/// Throws `DataError` if stripes cannot be told from the sample in so few.
void require_frames_for_stripes(Index frames);

/// `scan` is attenuation if the completed options have `log`, and else transmission. `result` may
/// be the same pixels. What is missing stays so.
void remove_stripes(const Job& job, const Source& scan, Sink& result,
                    const NormalizeOptions& options);

/// Columns that the two functions below take at once.
inline constexpr Index kStripeColumns = 16;

/// Sorts each column of `values`, whose rows are `kStripeColumns` wide and have no NaN. `tags`, if
/// not null, go with them, and order those that are equal.
void sort_columns(const Network& network, float* values, std::int32_t* tags);

/// Down each column of `values`, whose rows are `kStripeColumns` wide and have no NaN: replaces the
/// first `count` rows by the median of `size` from each onwards.
void running_medians(float* values, Index count, int size);

}  // namespace etendue::neutron
