#include "hog/passes.hpp"

#include <algorithm>
#include <utility>

#include "core/platform.hpp"
#include "hog/statistics.hpp"

namespace etendue::gradients {
namespace {

constexpr Index kMostChannels = 256;  // Past this, the products outweigh the filters anyway.
constexpr Index kLargestBatchBytes = Index{3} << 30;
constexpr Index kBatchShareOfMemory = 4;

}  // namespace

void Work::add(Rows rows, Totals totals) {
  const std::lock_guard lock(mutex_);
  waiting_.emplace(rows.first, std::pair(rows.end(), std::move(totals)));
  while (auto next = waiting_.extract(rows_added_)) {
    add_next(std::move(next.mapped().second));
    rows_added_ = next.mapped().first;
  }
}

Totals Work::new_totals(Rows rows) const {
  const Rows reached = setup.cells.reached_by(rows);
  Totals totals{pass.pairs(), std::vector<double>(setup.slots() * pass.pairs()),
                std::vector<double>(reached.count * 2 * pass.pairs()), reached.first};
  for (int side = 0; side < 2 && wants_moments(); ++side) {
    totals.moments.at(side).resize(setup.cells.count() * pass.sides.at(side).channels.count);
  }
  return totals;
}

void Work::add_next(Totals totals) {
  if (rows_added_ == 0) {
    totals_ = std::move(totals);
    if (!totals_.scatter.empty() || pass.detail == Detail::none) return;
    // Cells that come before the map's first row are empty.
    totals_.cells.insert(totals_.cells.begin(), 2 * totals_.first_cell * totals_.pairs, 0.0);
    totals_.cells.resize(2 * setup.cells.count() * totals_.pairs);
    totals_.first_cell = 0;
    return;
  }
  totals_.ordinary &= totals.ordinary;
  std::ranges::transform(totals.sums, totals_.sums, totals_.sums.begin(), std::plus());
  if (pass.detail == Detail::none) return;
  const auto cells = totals_.cells.begin() + 2 * totals.first_cell * totals.pairs;
  std::transform(totals.cells.begin(), totals.cells.end(), cells, cells, std::plus());
  for (const int side : {0, 1}) {
    const std::vector<Moments>& more = totals.moments.at(side);
    for (std::size_t i = 0; i < more.size(); ++i) totals_.moments.at(side)[i] += more[i];
  }
}

Totals Work::take_totals() {
  rows_added_ = 0;
  return std::exchange(totals_, {});
}

gpu::Cost cost_of(const Plan& plan) {
  const auto pixels = static_cast<double>(plan.width * plan.height);
  const Index first = plan.sides[0].channels.count();
  const Index second = plan.sides[1].channels.count();
  const double per_channel = 1.5e-9 + 2.5e-10 * plan.radius + (plan.monte_carlo() ? 2e-9 : 0);
  const double per_pair = plan.options.only_v ? 8e-11 : 4e-10;
  const double seconds = static_cast<double>(first + second) * per_channel +
                         static_cast<double>(first * second) * per_pair;
  const Index frames = plan.sides[0].frames_held(first) + plan.sides[1].frames_held(second);
  return {pixels * seconds * plan.passes(), pixels * 4 * static_cast<double>(frames)};
}

Passes::Passes(Setup setup) : work_(std::move(setup)) {
  const Job& job = work_.setup.job;
  const Plan& plan = work_.setup.plan;
  const Index memory = job.memory() - work_.setup.result_bytes;
  work_.batch_bytes = std::min(memory / kBatchShareOfMemory, kLargestBatchBytes);
  for (Index most = kMostChannels; !driver_; most /= 2, work_.batch_bytes /= 4) {
    work_.block = {std::min(most, plan.sides[0].channels.count()),
                   std::min(most, plan.sides[1].channels.count())};
    try {
      start();
    } catch (const gpu::OutOfMemory&) {
      if (most == 1 || plan.is_pair()) throw;
    } catch (const ArgumentError&) {
      if (most == 1 || plan.is_pair()) throw;
    }
  }
}

void Passes::start() {
  const Job& job = work_.setup.job;
  gpu::Context* home = work_.setup.plan.home;
  home ? driver_.emplace(job, operation(), home) : driver_.emplace(job, operation());
  device_ = driver_->device();
}

void Passes::rest() {
  driver_.reset();
  platform::trim_heap();
}

engine::Operation Passes::operation() {
  const Setup& setup = work_.setup;
  const Plan& plan = setup.plan;
  engine::Operation operation{.shape = {plan.width, plan.height},
                              .outputs = {{setup.maps.phi}, {setup.maps.cos2phi}},
                              .cost = cost_of(plan),
                              .cpu = plan.is_pair() ? pair_on_cpu(work_) : cubes_on_cpu(work_),
                              .gpu = plan.is_pair() ? pair_on_gpu(work_) : cubes_on_gpu(work_),
                              .cut = engine::Cut::reluctantly,
                              .reserved_bytes = setup.result_bytes,
                              .progress_per_row = 0};
  const Index doubles = setup.slots() + 2 * setup.cells.count();
  operation.cpu.shared_bytes = operation.gpu.shared_bytes =
      work_.block[0] * work_.block[1] * (8 * doubles + Tally::bytes_per_pair(plan));
  return operation;
}

std::vector<Pass> Passes::blocks(Detail detail) const {
  const Block block = work_.block;
  const Index first = setup().plan.sides[0].channels.count();
  const Index second = setup().plan.sides[1].channels.count();
  std::vector<Pass> passes;
  for (Index i = 0; i < first; i += block[0]) {
    for (Index j = 0; j < second; j += block[1]) {
      passes.push_back({{Variant{{i, std::min(block[0], first - i)}},
                         Variant{{j, std::min(block[1], second - j)}}},
                        detail});
    }
  }
  return passes;
}

Totals Passes::run(const Pass& pass) {
  if (!driver_) start();
  work_.pass = pass;
  driver_->run();
  return work_.take_totals();
}

}  // namespace etendue::gradients
