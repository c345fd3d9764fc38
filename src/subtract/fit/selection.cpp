#include "subtract/fit/selection.hpp"

#include <map>
#include <numeric>

#include "filters/robust.hpp"

namespace etendue::subtraction {
namespace {

using namespace filters;

// A stamp is clipped at these multiples of its expected chi-squared. Mild outliers are noise in a
// choice of order, but the fit does better with them, at a lower weight, than without.
constexpr double kChoosingLimit = 2;
constexpr double kFittingLimit = 4;

class Selector {
 public:
  Selector(Solver& solver, const SubtractOptions& options, std::span<const Terms> frame)
      : solver_(solver), options_(options), frame_(frame), stamps_(std::ssize(solver.stamps())) {}

  Selection run() {
    rank_stamps();
    // At first every bright stamp has the same say, so that no variable star can take over.
    for (Index i = 0; i < stamps_; ++i)
      best_.weights.push_back(importance_[i] / (1 + 0.01 * solver_.signal(i)));
    best_.regularization = options_.regularization.value_or(1e4);
    // With few stamps, one that is badly predicted says more of the fit than of itself.
    const double wariness = stamps_ < 5 * Solver::kFolds ? 0 : 0.5;
    const std::array orders = {0, 1, highest_order(options_) - 1};
    for (const int& order : orders) {
      find_supported_order();
      best_.order = std::clamp(order, 0, best_.supported_order);
      best_.scale_order = options_.scale_order.value_or(kMaxOrder);
      solver_.weigh(best_.weights, best_.order);
      best_.trial = try_as_is(best_.regularization);
      // The early models are too simple to tell outliers by.
      reweigh(&order == &orders.back() ? wariness : 1, kChoosingLimit);
    }
    find_supported_order();
    best_.order = std::min(best_.order, best_.supported_order);
    solver_.weigh(best_.weights, best_.order);
    choose_order(choose_regularization());
    reweigh(wariness, kFittingLimit);
    solver_.weigh(best_.weights, best_.order);
    choose_scale_order();
    return best_;
  }

  Selection run_again(Selection earlier) {
    best_ = std::move(earlier);
    solver_.weigh(best_.weights, best_.order);
    best_.trial = try_as_is(best_.regularization);
    return best_;
  }

 private:
  // Noise in the source blurs a least-squares kernel, and a faint stamp brings as much noise as a
  // bright one. So the faint count for less, or bright stars would be left with rings.
  void rank_stamps() {
    constexpr Index kBrightStamps = 20;
    constexpr double kAmpleSignal = 1000;
    for (Index i = 0; i < stamps_; ++i) signals_.push_back(solver_.signal(i));
    const double full =
        std::min(nth_signal(std::min<Index>(kBrightStamps, stamps_ / 3)), kAmpleSignal);
    for (const double signal : signals_)
      importance_.push_back(signal < full ? std::max(signal / full, 1e-6) : 1);
  }

  double nth_signal(Index rank) const {
    std::vector<double> signals = signals_;
    const auto place = signals.begin() + std::min(rank, stamps_ - 1);
    std::nth_element(signals.begin(), place, signals.end(), std::greater{});
    return *place;
  }

  std::vector<Unknown> unknowns(int order, int scale_order) const {
    std::vector<Unknown> list;
    for (int term = 0; term < terms_of(order); ++term) {
      const int first = term < terms_of(scale_order) ? 0 : 1;
      for (int function = first; function < solver_.functions(); ++function)
        list.push_back({term, function});
    }
    return list;
  }

  Trial try_as_is(double regularization) const {
    const std::vector<Unknown> list = unknowns(best_.order, best_.scale_order);
    std::vector<Trial> trials =
        solver_.solve(list, std::array{std::ssize(list)}, {&regularization, 1});
    solver_.cross_validate(trials);
    return std::move(trials.front());
  }

  // [order][regularisation]: the lower orders come at little cost, as their unknowns are the first.
  std::vector<Trial> solve_orders(int highest, std::span<const double> regularizations) const {
    std::vector<Index> counts;
    for (int order = 0; order <= highest; ++order)
      counts.push_back(std::ssize(unknowns(order, best_.scale_order)));
    return solver_.solve(unknowns(highest, best_.scale_order), counts, regularizations);
  }

  // Like chi-squared, but as if each stamp had a noise level of its own: outliers count little.
  // The stars that leave the worst residuals are mostly the stamps themselves, so a stamp counts
  // half when fitted and half when left out.
  double score(const Trial& trial, Index stamp) const {
    if (!(best_.weights[stamp] > 0)) return 0;
    return importance_[stamp] * static_cast<double>(solver_.stamps()[stamp].count) *
           std::log(trial.chi2[stamp] * trial.fitted_chi2[stamp]) / 2;
  }

  double score(const Trial& trial) const {
    double sum = 0;
    for (Index i = 0; i < stamps_; ++i) sum += score(trial, i);
    return sum;
  }

  // Whether `trial` scores the better even without the few stamps that gain most by it.
  bool gains_widely(const Trial& trial, const Trial& other) const {
    constexpr Index kFew = 2;
    std::vector<double> gains(stamps_);
    for (Index i = 0; i < stamps_; ++i) gains[i] = score(other, i) - score(trial, i);
    std::ranges::sort(gains, std::greater{});
    return std::accumulate(gains.begin() + std::min(kFew, stamps_), gains.end(), 0.0) > 0;
  }

  // Whether the stamps left out agree that `trial` is the better, by so many standard errors.
  bool is_agreed(const Trial& trial, const Trial& other, double errors) const {
    double gain = 0;
    double squares = 0;
    for (Index i = 0; i < stamps_; ++i) {
      const double own =
          best_.weights[i] > 0 ? importance_[i] * std::log(other.chi2[i] / trial.chi2[i]) : 0;
      gain += own;
      squares += own * own;
    }
    return gain > errors * std::sqrt(squares);
  }

  // Keeps the best trial and returns its place. A later one must be clearly better.
  int keep_best(std::span<Trial> trials, double agreement) {
    constexpr double kClearGain = 10;
    solver_.cross_validate(trials);
    int best = 0;
    for (int i = 1; i < std::ssize(trials); ++i) {
      if (!is_agreed(trials[i], trials[best], agreement) || !gains_widely(trials[i], trials[best]))
        continue;
      if (score(trials[i]) < score(trials[best]) - kClearGain) best = i;
    }
    best_.trial = trials[best];
    return best;
  }

  void find_supported_order() {
    std::vector<Terms> known;
    for (Index i = 0; i < stamps_; ++i) {
      if (best_.weights[i] > 0) known.push_back(solver_.stamps()[i].terms);
    }
    best_.supported_order = supported_order(known, frame_, highest_order(options_));
  }

  // A stamp's chi-squared should be the noise's, plus a small part of its signal for the kernel's
  // own error. Those far above that hold a variable, a transient or a defect. The
  // rest are weighted by their chi-squared to the power of minus `wariness`.
  void reweigh(double wariness, double least_limit) {
    const std::vector<double>& chi2 = best_.trial.chi2;
    const double usual = median(chi2);
    const double bright = nth_signal(std::max<Index>(stamps_ / 8, 6));
    std::vector<double> errors;
    for (Index i = 0; i < stamps_; ++i) {
      if (signals_[i] >= bright) errors.push_back(std::max(chi2[i] - usual, 0.0) / signals_[i]);
    }
    const double error = 4 * median(errors);
    std::vector<double> ratios(stamps_);
    for (Index i = 0; i < stamps_; ++i) ratios[i] = chi2[i] / (usual + error * signals_[i]);
    const double limit = std::max(least_limit, 1 + 5 * robust_sigma(ratios, 1));
    for (Index i = 0; i < stamps_; ++i) {
      best_.weights[i] =
          ratios[i] <= limit
              ? importance_[i] / usual * std::pow(std::max(chi2[i] / usual, 1.0), -wariness)
              : 0;
    }
  }

  // Trials of each order up to the present one.
  using Orders = std::vector<Trial>;

  // The score with the first regularisation. Idle threads meanwhile try those that may come next.
  double score_with(std::span<const double> regularizations,
                    std::map<double, Orders>& known) const {
    if (!known.contains(regularizations[0])) {
      const Index count =
          std::min(std::ssize(regularizations),
                   solver_.trials_at_once(solver_.functions() * terms_of(best_.order)));
      std::vector<Trial> trials = solve_orders(best_.order, regularizations.first(count));
      std::vector<Trial> highest(trials.end() - count, trials.end());
      solver_.cross_validate(highest);
      for (Index i = 0; i < count; ++i) {
        Orders orders;
        for (int order = 0; order < best_.order; ++order)
          orders.push_back(std::move(trials[order * count + i]));
        orders.push_back(std::move(highest[i]));
        known.try_emplace(regularizations[i], std::move(orders));
      }
    }
    return score(known[regularizations[0]].back());
  }

  // Walks downhill by factors of ten, with none at all below the least.
  Orders choose_regularization() {
    constexpr double kLeast = 10;
    constexpr double kMost = 1e9;
    constexpr double kWorthAStep = 1;
    const auto after = [](double value, double step) {
      return value * step > kLeast / 2 ? value * step : 0;
    };
    std::map<double, Orders> known;
    const double start = best_.regularization;
    const std::array first = {start, after(start, 10), after(start, 0.1)};
    double lowest = score_with(std::span(first).first(options_.regularization ? 1 : 3), known);
    if (options_.regularization) return std::move(known[start]);
    for (const double step : {10.0, 0.1}) {
      while (best_.regularization > 0 && best_.regularization < kMost) {
        const double next = after(best_.regularization, step);
        const double found =
            score_with(std::array{next, after(next, step), after(after(next, step), step)}, known);
        if (!(found < lowest - kWorthAStep)) break;
        lowest = found;
        best_.regularization = next;
      }
      if (best_.regularization != start) break;
    }
    return std::move(known[best_.regularization]);
  }

  // The costliest order is tried only if the residuals hint at it. At a need of 2, it would take
  // off as much as its own noise adds.
  int highest_worth_trying(const Solution& solution) const {
    constexpr double kHint = 1.5;
    const int asked = options_.kernel_order.value_or(options_.scale_order.value_or(0));
    if (best_.supported_order != best_.order + 1 || asked > best_.order)
      return best_.supported_order;
    const double need = solver_.need_of_next_order(solution, best_.weights, best_.regularization);
    return need < kHint ? best_.order : best_.supported_order;
  }

  // An order that predicts the stamps left out worse, by a standard error, has bent to a defect,
  // and may be wild in the corners.
  void choose_order(Orders orders) {
    const int highest = highest_worth_trying(orders.back().solution);
    if (highest > best_.order) {
      solver_.weigh(best_.weights, highest);
      orders = solve_orders(highest, {&best_.regularization, 1});
    }
    const int lowest =
        std::min(options_.kernel_order.value_or(options_.scale_order.value_or(0)), highest);
    best_.order = lowest + keep_best(std::span(orders).subspan(lowest), -1);
  }

  // A few bright variables must not bend the flux scale, which all photometry depends on.
  void choose_scale_order() {
    const int highest = std::min(best_.scale_order, best_.order);
    const int lowest = options_.scale_order ? highest : 0;
    std::vector<Unknown> list = unknowns(best_.order, lowest);
    std::vector<Index> counts = {std::ssize(list)};
    for (int order = lowest + 1; order <= highest; ++order) {
      for (int term = terms_of(order - 1); term < terms_of(order); ++term)
        list.push_back({term, 0});
      counts.push_back(std::ssize(list));
    }
    std::vector<Trial> trials = solver_.solve(list, counts, {&best_.regularization, 1});
    best_.scale_order = lowest + keep_best(trials, 2);
  }

  Solver& solver_;
  const SubtractOptions& options_;
  std::span<const Terms> frame_;
  Index stamps_;
  std::vector<double> signals_;
  std::vector<double> importance_;
  Selection best_;
};

}  // namespace

int highest_order(const SubtractOptions& options) {
  const int usual = options.basis == KernelBasis::delta ? 2 : kMaxOrder;
  return options.kernel_order.value_or(std::max(usual, options.scale_order.value_or(0)));
}

Selection select_and_solve(Solver& solver, const SubtractOptions& options,
                           std::span<const Terms> frame) {
  return Selector(solver, options, frame).run();
}

Selection solve_again(Solver& solver, Selection earlier) {
  return Selector(solver, {}, {}).run_again(std::move(earlier));
}

}  // namespace etendue::subtraction
