// From sums to the statistics that users see.
#pragma once

#include "hog/significance/significance.hpp"

namespace etendue::gradients {

/// The blocks in which V is asked for. astroHOG cuts images and cubes differently.
Cells cells_for_blocks(const Plan& plan);

/// Fills a result, one pass at a time.
class Tally {
 public:
  /// Bytes for each pair in a block.
  static Index bytes_per_pair(const Plan& plan);

  /// Throws `ArgumentError` if the result would leave too little of the job's memory.
  Tally(const Job& job, const Plan& plan, HogResult& result);

  /// The data as they are. For each block of channels, this comes first.
  /// Without the pixels, a significance that needs them is NaN.
  void add_plain(const Setup& setup, const Pass& pass, const Totals& totals,
                 bool has_pixels = true);
  void add_flipped(const Setup& setup, const Pass& pass, const Totals& totals);
  void add_noisy(const Setup& setup, const Pass& pass, const Totals& totals);

  /// Replaces the block's statistics by their means over the noisy copies, and adds deviations.
  void finish_noisy(const Pass& pass);

  void add_blocks(const Pass& pass, const Totals& totals);

  Index result_bytes() const { return result_bytes_; }

  /// Pairs of channels in which no pixel was usable.
  Index empty_pairs() const { return empty_pairs_; }

  /// Whether every pixel of every pair was usable.
  bool used_all() const { return used_all_; }

 private:
  // A running mean and sum of squared deviations; for an angle, the sums of cosine and sine.
  struct Running {
    double count = 0;
    double first = 0;
    double second = 0;
  };

  std::vector<double>& plane(std::string_view name);
  Index place_of(const Pass& pass, Index pair) const;
  void for_each_run(const Pass& pass, const std::function<void(Rows)>& task) const;
  void for_each_pair(const Pass& pass, const std::function<void(Index, Index)>& task) const;

  const Job& job_;
  const Plan& plan_;
  HogResult& result_;
  Index result_bytes_ = 0;
  std::vector<int> kinds_;        // Of the result's first statistics.
  std::vector<Running> running_;  // [pair][statistic]
  std::atomic<Index> empty_pairs_ = 0;
  std::atomic<bool> used_all_ = true;
};

}  // namespace etendue::gradients
