#include "subtract/fit/solver.hpp"

#include <numeric>

#include "core/math.hpp"
#include "etendue/error.hpp"
#include "filters/algebra/algebra_simd.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

// How far the ratio of stars' cores may be from the kernel's sum, as a part of it.
constexpr double kFluxRatioError = 0.025;

constexpr Index kStampsAtOnce = 8;

// The mean of a term over the frame.
double mean_of_term(int term) {
  const Powers power = powers_of(term);
  return power.x % 2 + power.y % 2 > 0 ? 0 : 1.0 / ((power.x + 1) * (power.y + 1));
}

// Stretches of unknowns that have one term and consecutive functions.
std::vector<Rows> runs_of(std::span<const Unknown> unknowns) {
  std::vector<Rows> runs;
  for (Index i = 0; i < std::ssize(unknowns); ++i) {
    if (i == 0 || unknowns[i].term != unknowns[i - 1].term ||
        unknowns[i].function != unknowns[i - 1].function + 1)
      runs.push_back({i, 0});
    ++runs.back().count;
  }
  return runs;
}

}  // namespace

Index Solver::memory_needed(Index functions, Index stamps, int order) {
  return 8 * normal_length(functions) * (stamps + (kFolds + 1) * terms_of(2 * order)) +
         SymmetricSystem::bytes(functions * terms_of(order));
}

Solver::Solver(const Job& job, View<const double> roughness, std::span<const Stamp> stamps,
               Image<double> normals, double flux_ratio)
    : job_(job),
      stamps_(stamps),
      functions_(roughness.width),
      flux_ratio_(flux_ratio),
      roughness_(roughness),
      normals_(std::move(normals)) {}

double Solver::signal(Index stamp) const {
  const double* normal = normals_.row(stamp);
  return std::max(normal[packed(functions_, functions_)], normal[0] * flux_ratio_ * flux_ratio_) /
         static_cast<double>(stamps_[stamp].count);
}

void Solver::weigh(std::span<const double> weights, int order) {
  constexpr Index kChunk = 32;
  moment_terms_ = terms_of(2 * order);
  const Index rows = (folds() + 1) * moment_terms_;
  if (moments_.height() < rows) {
    moments_ = {};  // Never hold both.
    moments_ = {normals_.width(), rows};
  }
  // [term][fold][stamp of that fold]
  const Index most = ceil_div(std::ssize(stamps_), folds());
  Image<double> factors(folds() * most, moment_terms_);
  for (Index i = 0; i < std::ssize(stamps_); ++i) {
    double* column = factors.data() + fold_of(i) * most + i / folds();
    for (Index term = 0; term < moment_terms_; ++term)
      column[term * factors.width()] = weights[i] * stamps_[i].terms[term];
  }
  job_.parallel_for(ceil_div(normals_.width(), kChunk), [&](Index chunk, int) {
    const Index first = chunk * kChunk;
    const Index length = std::min(kChunk, normals_.width() - first);
    Image<double> own(length, folds() * moment_terms_);
    for (Index fold = 0; fold < folds(); ++fold) {
      const Index count = ceil_div(std::ssize(stamps_) - fold, folds());
      multiply(
          factors.view().columns(fold * most, count),
          View<const double>{normals_.row(fold) + first, length, count, folds() * normals_.width()},
          own.view().rows(fold * moment_terms_, moment_terms_));
    }
    for (Index fold = 0; fold <= folds(); ++fold) {
      std::vector<double> kept(folds(), 1);
      if (fold < folds() && folds() > 1) kept[fold] = 0;
      for (Index term = 0; term < moment_terms_; ++term) {
        weighted_sum(own.row(term), moment_terms_ * length, kept, length,
                     moments_.row(fold * moment_terms_ + term) + first);
      }
    }
  });
}

SymmetricSystem Solver::factor(std::span<const Unknown> unknowns, double regularization,
                               Index fold) const {
  const Index count = std::ssize(unknowns);
  const View<const double> moments = moments_.view().rows(fold * moment_terms_, moment_terms_);
  const std::vector<Rows> runs = runs_of(unknowns);
  const auto set_row = [&](Index i, double* row) {
    const Unknown own = unknowns[i];
    const double* roughness = roughness_.row(own.function);
    for (const Rows run : runs) {
      if (run.first > i) break;
      const int product = term_of_product(own.term, unknowns[run.first].term);
      const double penalty = regularization / (flux_ratio_ * flux_ratio_) * mean_of_term(product);
      const double* moment = moments.row(product);
      Index function = unknowns[run.first].function;
      Index place = packed(own.function, function);
      for (Index j = run.first; j < std::min(run.end(), i + 1); ++j) {
        row[j * SymmetricSystem::kStep] = moment[place] + penalty * roughness[function];
        ++function;
        place += function > own.function ? function : 1;
      }
    }
  };

  // Functions may be dependent to within rounding. The ridge picks one of the equal answers.
  for (const double ridge : {1e-13, 1e-11, 1e-8}) {
    SymmetricSystem system(count, 1);
    for (Index i = 0; i < count; ++i) {
      set_row(i, &system.at(i, 0));
      system.at(i, i) += ridge * (system.at(i, i) + 1e-3 * system.at(0, 0));
      system.at(count, i) = moments.row(unknowns[i].term)[packed(functions_, unknowns[i].function)];
    }
    // The first unknown is the kernel's sum. Noise in faint stars would draw it towards 0.
    const double trust = std::pow(kFluxRatioError * flux_ratio_, -2);
    system.at(0, 0) += trust;
    system.at(count, 0) += trust * flux_ratio_;
    if (system.factorise()) return system;
  }
  throw DataError("the fit failed: the stamps do not determine a kernel");
}

Solution Solver::solution_of(const SymmetricSystem& factor,
                             std::span<const Unknown> unknowns) const {
  const std::vector<double> values = factor.solve(std::ssize(unknowns));
  Solution solution;
  for (std::size_t i = 0; i < unknowns.size(); ++i) {
    solution.resize(std::max(std::ssize(solution), (unknowns[i].term + 1) * functions_));
    solution[unknowns[i].term * functions_ + unknowns[i].function] = values[i];
  }
  return solution;
}

// A stamp's chi-squared is its normal matrix's form, of its own kernel followed by -1 for the goal.
void Solver::cross_validate(std::span<Trial> all) const {
  constexpr double kRounding = 1e-13;  // Of the terms that cancel in that form.
  const Index width = round_up(functions_ + 1, kDoubleLanes);
  std::vector<std::vector<double>> padded;  // [trial][fold, or none][term][width]
  std::vector<Trial*> trials;
  for (Trial& trial : all) {
    if (!trial.chi2.empty()) continue;
    trials.push_back(&trial);
    trial.chi2.resize(stamps_.size());
    trial.fitted_chi2.resize(stamps_.size());
    for (Index fold = 0; fold <= folds(); ++fold) {
      const Solution& solution = fold < folds() ? trial.solutions[fold] : trial.solution;
      std::vector<double>& rows = padded.emplace_back(std::ssize(solution) / functions_ * width);
      for (Index term = 0; term < std::ssize(rows) / width; ++term)
        std::copy_n(&solution[term * functions_], functions_, &rows[term * width]);
      rows[functions_] = -1;
    }
  }
  job_.parallel_for(ceil_div(std::ssize(stamps_), kStampsAtOnce), [&](Index part, int) {
    const Rows some = Rows{part * kStampsAtOnce, kStampsAtOnce}.grown(0, std::ssize(stamps_));
    Image<double> local(width, 2);
    for (Index i = some.first; i < some.end(); ++i) {
      const auto per_pixel = [&](double sum) {
        return std::max(sum, 0.0) / static_cast<double>(stamps_[i].count) +
               kRounding * (1 + signal(i));
      };
      for (Index t = 0; t < std::ssize(trials); ++t) {
        for (const Index n : {0, 1}) {
          const std::vector<double>& rows =
              padded[t * (folds() + 1) + (n == 0 ? fold_of(i) : folds())];
          weighted_sum(rows.data(), width,
                       std::span(stamps_[i].terms).first(std::ssize(rows) / width), width,
                       local.row(n));
        }
        const auto [left_out, fitted] =
            quadratic_forms(normals_.row(i), functions_ + 1, local.view());
        trials[t]->chi2[i] = per_pixel(left_out);
        trials[t]->fitted_chi2[i] = per_pixel(fitted);
      }
    }
  });
}

// What a stamp's residuals hold of each function.
std::vector<double> Solver::gradient(const Solution& solution, Index stamp) const {
  std::vector<double> kernel(functions_);
  for (Index term = 0; term < std::ssize(solution) / functions_; ++term) {
    for (Index i = 0; i < functions_; ++i)
      kernel[i] += stamps_[stamp].terms[term] * solution[term * functions_ + i];
  }
  const double* goal = normals_.row(stamp) + packed(functions_, 0);
  std::vector<double> left(goal, goal + functions_);
  for (Index i = 0; i < functions_; ++i) {
    const double* row = normals_.row(stamp) + packed(i, 0);
    left[i] -= std::transform_reduce(row, row + i + 1, kernel.begin(), 0.0);
    for (Index j = 0; j < i; ++j) left[j] -= row[j] * kernel[i];
  }
  return left;
}

double Solver::need_of_next_order(const Solution& solution, std::span<const double> weights,
                                  double regularization) const {
  constexpr double kRidge = 1e-8;
  const Index count = std::ssize(stamps_);
  const int order = order_of(std::ssize(solution) / functions_);
  // Under the factor of a constant kernel's matrix, the gradients' elements are independent.
  SymmetricSystem system(functions_, count);
  const double* moments = moments_.row(folds() * moment_terms_);
  for (Index i = 0; i < functions_; ++i) {
    for (Index j = 0; j <= i; ++j) {
      system.at(i, j) = moments[packed(i, j)] * (i == j ? 1 + kRidge : 1) +
                        regularization / (flux_ratio_ * flux_ratio_) * roughness_.row(i)[j];
    }
  }
  job_.parallel_for(ceil_div(count, kStampsAtOnce), [&](Index part, int) {
    for (Index i = part * kStampsAtOnce; i < std::min((part + 1) * kStampsAtOnce, count); ++i) {
      const std::vector<double> left = gradient(solution, i);
      double* side = &system.at(functions_ + i, 0);
      for (Index j = 0; j < functions_; ++j)
        side[j * SymmetricSystem::kStep] = weights[i] * left[j];
    }
  });
  if (!system.factorise()) return INFINITY;

  std::vector<Terms> places(count);  // Each times the root of its stamp's say.
  for (Index i = 0; i < count; ++i) {
    const double root = std::sqrt(weights[i] * normals_.row(i)[0]);
    std::ranges::transform(stamps_[i].terms, places[i].begin(), [=](double t) { return root * t; });
  }
  double need = 0;
  for (int term = terms_of(order); term < terms_of(order + 1); ++term) {
    std::vector<double> values(count);
    std::ranges::transform(places, values.begin(), [=](const Terms& at) { return at[term]; });
    const std::vector<double> lower = fit_polynomial(places, values, order);
    std::vector<double> sums(functions_);
    std::vector<double> squares(functions_);
    for (Index i = 0; i < count; ++i) {
      const double fresh = stamps_[i].terms[term] - evaluate(lower, stamps_[i].terms);
      const double* side = &system.at(functions_ + i, 0);
      for (Index j = 0; j < functions_; ++j) {
        const double part = fresh * side[j * SymmetricSystem::kStep];
        sums[j] += part;
        squares[j] += part * part;
      }
    }
    need += std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0) /
            std::accumulate(squares.begin(), squares.end(), 0.0);
  }
  return need / (order + 2);
}

Index Solver::trials_at_once(Index unknowns) const {
  const Index by_memory = job_.memory() / 4 / ((kFolds + 1) * SymmetricSystem::bytes(unknowns));
  return std::max<Index>(std::min<Index>(job_.threads() / (kFolds + 1), by_memory), 1);
}

std::vector<Trial> Solver::solve(std::span<const Unknown> unknowns, std::span<const Index> counts,
                                 std::span<const double> regularizations) const {
  std::vector<Trial> trials(regularizations.size() * counts.size(),
                            {std::vector<Solution>(folds())});
  const Index spare = job_.memory() - 8 * (normals_.size() + moments_.size());
  const auto workers = static_cast<int>(
      std::clamp<Index>(spare / SymmetricSystem::bytes(std::ssize(unknowns)), 1, job_.threads()));
  job_.parallel_for(std::ssize(regularizations) * (folds() + 1), workers, [&](Index task, int) {
    const Index which = task / (folds() + 1);
    const Index fold = task % (folds() + 1);
    const SymmetricSystem system = factor(unknowns, regularizations[which], fold);
    for (Index t = 0; t < std::ssize(counts); ++t) {
      Trial& trial = trials[t * std::ssize(regularizations) + which];
      (fold == folds() ? trial.solution : trial.solutions[fold]) =
          solution_of(system, unknowns.first(counts[t]));
    }
  });
  return trials;
}

}  // namespace etendue::subtraction
