// What is measured of two exposures before a kernel is fitted.
#pragma once

#include "filters/stars/peaks.hpp"
#include "subtract/fit/local_noise.hpp"
#include "subtract/fit/seeing.hpp"

namespace etendue::subtraction {

class PairSurvey {
 public:
  /// On `listed` stars, if there are any. The job and the exposures must outlive it.
  PairSurvey(const Job& job, const Exposure& of_science, const Exposure& of_reference,
             const SubtractOptions& options, std::span<const Point> listed);

  /// Sets the models' gains and least noises anew, as given or else guessed, and then their local
  /// factors.
  void take_gains(const SubtractOptions& options);

  ExposureModel science;
  ExposureModel reference;
  std::vector<filters::Pixel> stars;  ///< The brightest first, or as listed.
  Seeing seeing;

 private:
  std::array<Measured, 2> both() { return {{{of_science_, science}, {of_reference_, reference}}}; }
  void find_saturations(const SubtractOptions& options, std::span<const filters::Peak> peaks);
  NoiseExcesses excesses_under(const SubtractOptions& options,
                               std::array<ExposureModel, 2> models) const;
  void complete_models(const SubtractOptions& options, NoiseExcesses excesses);

  const Job& job_;
  const Exposure& of_science_;
  const Exposure& of_reference_;
  std::vector<filters::CellFigures> cells_;
};

}  // namespace etendue::subtraction
