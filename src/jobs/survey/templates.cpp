#include "jobs/survey/templates.hpp"

#include <fmt/format.h>

#include "io/description.hpp"
#include "io/observation/dates.hpp"
#include "io/observation/exposure_cards.hpp"
#include "io/observation/filter_names.hpp"
#include "sky/grid.hpp"

namespace etendue::jobs {
namespace {

void say_nothing(const std::string& /*message*/) {}

// Of measured frames. Empty if their stars do not match.
std::optional<Alignment> trial_alignment(const FrameList& list, const Frame& from,
                                         const Frame& to) {
  Execution quietly = list.execution();
  quietly.warn = say_nothing;
  try {
    return find_alignment(*from.field, *to.field, quietly,
                          sky::map_between(from.header, to.header, say_nothing));
  } catch (const DataError&) {
    return std::nullopt;
  }
}

// By the coadd's weight, with the seeing counted twice: a template should be the sharper image.
double merit_for_template(const FrameList& list, const Frame& grid, const Frame& frame) {
  const auto alignment = trial_alignment(list, grid, frame);
  if (!alignment) return 0;
  const ExposureModel& model = frame.field->model;
  try {
    const double scale = flux_ratio(*grid.field, *frame.field, *alignment).value;
    const double noise = model.noise * alignment->scale / scale / grid.field->model.noise;
    return alignment->overlap / (noise * noise * std::pow(model.fwhm / alignment->scale, 4));
  } catch (const DataError&) {
    return 0;
  }
}

// In two exposures, noise moves each star by about its error. A copy has the same noise.
bool has_same_noise(const StarField& one, const StarField& other) {
  constexpr std::size_t kCompared = 15;
  constexpr Index kFewest = 3;
  constexpr double kPartOfError = 0.3;
  constexpr double kSameSeeing = 0.01;
  if (std::abs(one.model.fwhm / other.model.fwhm - 1) > kSameSeeing) return false;
  const auto brightest = [&](const StarField& field) {
    return std::span(field.stars).first(std::min(field.stars.size(), kCompared));
  };
  const Index same = std::ranges::count_if(brightest(one), [&](const Star& a) {
    return std::ranges::any_of(brightest(other), [&](const Star& b) {
      return std::pow(a.at.x - b.at.x, 2) + std::pow(a.at.y - b.at.y, 2) <=
             std::pow(kPartOfError * a.error, 2);
    });
  });
  return same >= kFewest && 2 * same > std::ssize(brightest(one));
}

}  // namespace

void leave_out_copies(FrameList& list) {
  const auto alike = [](const Frame* a, const Frame* b) {
    return a != b && a->shape == b->shape && !(std::abs(a->date.mjd - b->date.mjd) > 0);
  };
  const std::vector<Frame*> all = list.usable();
  std::vector<Frame*> suspects;
  std::ranges::copy_if(all, std::back_inserter(suspects), [&](const Frame* frame) {
    return std::ranges::any_of(all, std::bind_front(alike, frame));
  });
  measure_frames(list, suspects);
  std::erase_if(suspects, [](const Frame* frame) { return !frame->field; });
  for (auto frame = suspects.begin(); frame != suspects.end(); ++frame) {
    const auto original = std::find_if(suspects.begin(), frame, [&](const Frame* other) {
      return alike(*frame, other) && has_same_noise(*(*frame)->field, *other->field);
    });
    if (original != frame) (*frame)->problem = "it is the same exposure as " + (*original)->name;
  }
}

void measure_frames(const FrameList& list, std::vector<Frame*> frames) {
  std::erase_if(frames, [](const Frame* frame) { return frame->field.has_value(); });
  list.for_each(frames, kCostOfMeasuring, [&](Frame& frame, const Execution& execution) {
    list.measured(frame, list.open(frame, execution).exposure(), execution);
  });
}

std::vector<Frame*> by_seeing(std::vector<Frame*> frames) {
  std::erase_if(frames, [](const Frame* frame) { return !frame->field; });
  std::ranges::stable_sort(frames, {}, [](const Frame* frame) { return frame->field->model.fwhm; });
  return frames;
}

Frame& first_that_matches(const FrameList& list, const std::vector<Frame*>& candidates,
                          const std::vector<Frame*>& others) {
  constexpr Index kMostTried = 12;
  constexpr Index kMostWitnesses = 5;
  constexpr double kCoarser = 1.2;  // A binned frame's stars are narrow only in its own pixels.
  list.require_usable();
  if (candidates.empty()) throw DataError("no frame can give the grid");
  Frame* best = candidates.front();
  Index most = 0;
  for (Frame* candidate :
       std::span(candidates).first(std::min(std::ssize(candidates), kMostTried))) {
    std::vector<Frame*> rest = others;
    std::erase(rest, candidate);
    const Index witnesses = std::min(std::ssize(rest), kMostWitnesses);
    Index matched = 0;
    for (Index i = 0; i < witnesses && 2 * matched < witnesses; ++i) {
      const Frame& witness = *rest[(2 * i + 1) * std::ssize(rest) / (2 * witnesses)];
      const auto alignment = trial_alignment(list, *candidate, witness);
      matched += alignment && alignment->scale < kCoarser ? 1 : 0;
    }
    if (2 * matched >= witnesses) return *candidate;
    if (matched > most) best = candidate;
    most = std::max(most, matched);
  }
  return *best;
}

std::vector<Frame*> best_for_template(const FrameList& list, const Frame& grid,
                                      const std::vector<Frame*>& frames) {
  constexpr Index kFewest = 5;  // Or each is much of the template that it is compared with.
  constexpr Index kMost = 16;
  std::vector<std::pair<double, Frame*>> ranked(frames.size());
  Job(list.execution()).parallel_for(std::ssize(frames), [&](Index i, int /*worker*/) {
    ranked[i] = {merit_for_template(list, grid, *frames[i]), frames[i]};
  });
  std::erase_if(ranked, [](const auto& each) { return !(each.first > 0); });
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& each) { return each.first; });
  ranked.resize(std::min(std::clamp(std::ssize(ranked) / 2, kFewest, kMost), std::ssize(ranked)));
  std::vector<Frame*> best;
  best.reserve(ranked.size());
  for (const auto& [merit, frame] : ranked) best.push_back(frame);
  return best;
}

std::unique_ptr<Coadder> stack_frames(const FrameList& list, Frame& grid,
                                      const std::vector<Frame*>& frames,
                                      const CoaddOptions& options) {
  std::unique_ptr<Coadder> coadder;
  list.for_each({&grid}, 0, [&](Frame& frame, const Execution& execution) {
    const OpenFrame open = list.open(frame, execution);
    const StarField& field = list.measured(frame, open.exposure(), execution);
    coadder = std::make_unique<Coadder>(open.exposure(), field, std::ssize(frames), options,
                                        list.execution());
  });
  if (!coadder) throw DataError(fmt::format("{} cannot be the grid: {}", grid.name, grid.problem));
  list.for_each(frames, kCostOfStacking, [&](Frame& frame, const Execution& execution) {
    const OpenFrame open = list.open(frame, execution);
    coadder->add(list.number_of(frame), open.exposure(),
                 list.measured(frame, open.exposure(), execution), execution,
                 sky::map_between(grid.header, frame.header, execution.warn));
  });
  list.require_usable();
  return coadder;
}

Header coadd_header(const FrameList& list, const Frame& grid, const CoaddSummary& summary) {
  constexpr Index kMostListed = 999;
  Header header = io::fitted_to({grid.shape.height, grid.shape.width}, grid.header);
  const auto if_finite = [](double value) {
    return std::isfinite(value) ? std::optional(value) : std::nullopt;
  };
  for (const char* stale : {"EGAIN", "GAIN", "CCDGAIN", "SATLEVEL"}) header.erase(stale);
  for (Index i = 1; header.contains(fmt::format("IMCMB{:03}", i)); ++i)
    header.erase(fmt::format("IMCMB{:03}", i));
  Description description = describe(header, {});
  description.saturation = if_finite(summary.model.saturation);
  description.read_noise.reset();
  store(description, header);
  if (std::isfinite(summary.model.gain))
    header.set("GAIN", summary.model.gain, "Electrons in a count, where all frames overlap");
  io::set_sum_ratio(header, summary.sum_ratio);
  header.set("NCOMBINE", std::ssize(summary.frames), "Frames in the coadd");
  double mjd = 0;
  double earliest = NAN;
  Index listed = 0;
  std::string filter;
  for (const auto& [number, used] : summary.frames) {
    const Frame& frame = list.frames()[number];
    mjd += used.weight * frame.date.mjd;
    earliest = std::fmin(earliest, frame.date.mjd);
    if (const std::string own = io::filter_of(frame.header); !own.empty())
      filter = filter.empty() || filter == own ? own : "mixed";
    if (++listed > kMostListed) continue;
    header.set(fmt::format("IMCMB{:03}", listed), fs::path(frame.name).filename().string());
  }
  if (!filter.empty()) io::set_filter(header, filter);
  io::forget_date(header);
  if (std::isfinite(earliest)) header.set("MJD-OBS", earliest, "Of the earliest frame");
  if (std::isfinite(mjd)) header.set("MJD-AVG", mjd, "Weighted mean of the frames' dates");
  return header;
}

}  // namespace etendue::jobs
