#include "jobs/survey/frames.hpp"

#include <fmt/ranges.h>

#include <set>

#include "coadd/options.hpp"
#include "core/text.hpp"
#include "engine/frame_source.hpp"
#include "engine/scratch.hpp"
#include "filters/exposure/pair.hpp"
#include "io/formats.hpp"
#include "io/observation/exposure_cards.hpp"
#include "io/observation/filter_names.hpp"
#include "io/provenance.hpp"
#include "io/stacks/stack.hpp"
#include "jobs/own_mask.hpp"
#include "sky/units.hpp"

namespace etendue::jobs {
namespace {

std::shared_ptr<const Source> plane_of(std::shared_ptr<const Source> stack, Index plane) {
  if (stack->shape().frames == 1) return stack;
  if (plane >= stack->shape().frames) throw DataError("its mask has too few planes");
  const auto both = std::make_shared<std::pair<std::shared_ptr<const Source>, engine::FrameSource>>(
      stack, engine::FrameSource(*stack, plane));
  return {both, &both->second};
}

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code ignored;
  return fs::equivalent(one, other, ignored);
}

bool is_picture_name(const std::string& path) {
  const std::string extension = lower_case(fs::path(path).extension().string());
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

// The files that go with another, as a.weight.fits does with a.fits, and a_rms.fits with
// a_sci.fits.
std::vector<std::string> maps_among(const std::vector<std::string>& names) {
  constexpr std::string_view kOfMaps =
      "weight weights wt wht var variance ivar invvar rms sigma err unc mask msk dq flag flags";
  std::set<std::string> images;
  std::vector<std::pair<std::string, std::string>> maps;
  for (const std::string& name : names) {
    std::string words = lower_case(fs::path(name).filename().string());
    std::ranges::replace_if(
        words, [](char c) { return c == '_' || c == '-'; }, '.');
    std::string stem;
    bool is_map = false;
    for (const std::string_view word : split(words, '.')) {
      is_map |= is_among(word, kOfMaps);
      if (!is_among(word, kOfMaps) && !is_among(word, "sci image img fits fit fts fz gz"))
        stem.append(word) += '.';
    }
    if (is_map) maps.emplace_back(name, stem);
    if (!is_map) images.insert(stem);
  }
  std::vector<std::string> found;
  for (const auto& [name, stem] : maps) {
    if (images.contains(stem)) found.push_back(name);
  }
  return found;
}

// The planes of a cube of bands, as the Legacy Surveys' cut-outs are, must not be mixed unasked.
std::string filter_of_plane(const ImageFile& cube, Index plane) {
  if (auto band = cube.header().text(fmt::format("BAND{}", plane));
      band && cube.header().contains("BAND0"))
    return *band;
  for (const FrameAxis& axis : cube.description().frame_axes()) {
    if (is_among(axis.name, "c filter band wavelength frequency velocity stokes"))
      return fmt::format("{}{}", axis.name, axis.place_of(plane));
  }
  return io::filter_of(cube.header());
}

// "a.fits", or "a.fits, b.fits, c.fits and 4 more".
std::string some_names(const std::vector<std::string>& names) {
  constexpr std::size_t kMostNamed = 3;
  const auto shown = std::span(names).first(std::min(names.size(), kMostNamed));
  const std::string text = fmt::format("{}", fmt::join(shown, ", "));
  return shown.size() == names.size()
             ? text
             : fmt::format("{} and {} more", text, names.size() - shown.size());
}

}  // namespace

void FrameFlags::declare(Arguments& arguments) {
  arguments.option("--filter", "NAME", filter, "Take only the frames of this filter, or 'any'");
  arguments.option("--mask", "FILE", mask,
                   "Pixels where this image is not 0 are bad in every frame");
  arguments.parameters(parameters_of(field));
  arguments.reads_images();
  arguments.reads_masks();
  arguments.uses_device();
}

FrameList::FrameList(Session& session, const FrameFlags& flags, double seconds_per_pixel,
                     const std::string& reference)
    : session_(session), flags_(flags), job_(session.execution()), execution_(session.execution()) {
  session.take_inputs_as_exposures();
  const std::vector<std::string> names = names_of_inputs(reference);
  std::vector<std::vector<Frame>> found(names.size());
  job_.parallel_for(std::ssize(names), [&](Index i, int /*worker*/) {
    const std::string part = session.usual_part(names[i]);
    try {
      found[i] = frames_in(names[i], part);
    } catch (const FileError& error) {
      if (names.size() == 1) throw;
      found[i] = {{.name = names[i], .file = names[i], .part = part, .problem = error.what()}};
    }
  });
  for (auto& some : found) std::ranges::move(some, std::back_inserter(frames_));
  keep_filter();
  require_usable();
  choose_device(seconds_per_pixel);
  const SharedFlags& shared = session.flags();
  if (const ImageFile* mask = session.open_companion(flags.mask, shared.mask_hdu, shared.hdu))
    mask_ = loaded({std::shared_ptr<void>(), mask}, execution_);
}

std::vector<std::string> FrameList::names_of_inputs(const std::string& reference) {
  const std::vector<std::string>& inputs = flags_.inputs;
  for (const std::string& input : inputs) {
    const std::string path = session_.path_of(input);
    if (!path.empty()) session_.files().add_name(path, false);
  }
  std::vector<std::string> names =
      session_.is_held(inputs.at(0)) ? inputs : io::list_images(inputs);
  const bool only_pictures = std::ranges::all_of(names, is_picture_name);
  const auto is_result = [&](const std::string& name) {
    if (!is_same_file(name, session_.output_path()) && !is_same_file(name, reference)) return false;
    return open_image(name)->header().text("ETENDUE") == "coadd";
  };
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::count(inputs, name) == 0 &&
           ((is_picture_name(name) && !only_pictures) || is_result(name));
  });
  if (const std::vector<std::string> maps = maps_among(names); !maps.empty()) {
    session_.note(
        fmt::format("passed over as maps of weight, noise or flags: {}", some_names(maps)));
    std::erase_if(names, [&](const std::string& name) { return std::ranges::count(maps, name); });
  }
  if (names.empty()) throw DataError(fmt::format("{} has no exposures", inputs.front()));
  for (const std::string& name : names) {
    const std::string path = session_.path_of(name);
    if (!path.empty()) session_.files().add_read(path);
  }
  return names;
}

std::vector<Frame> FrameList::frames_in(const std::string& name, const std::string& part) const {
  OpenOptions quietly = session_.open_options();
  quietly.warn = [](const std::string&) {};  // It is opened again.
  const auto image = session_.open_anew(name, part, quietly);
  std::vector<Frame> frames;
  session_.files().add_linked(*image);
  const Shape shape = image->shape();
  Frame frame{name, name, part, 0, io::result_header(*image), {shape.width, shape.height}};
  const auto warn = [&](const std::string& text) { frame.warnings.push_back(text); };
  frame.mask_part = own_mask_part(session_, name, *image, !flags_.mask.empty(), warn);
  frame.filter = io::filter_of(frame.header);
  frame.date = io::date_of(frame.header);
  frame.rows_run_upward = image->description().rows_run_upward;
  if (const std::size_t chips = part.empty() ? image->chips().size() : 0; chips > 0) {
    frame.warnings.push_back(
        fmt::format("of {} chips only {} is taken: --hdu chooses another", chips, image->part()));
  }
  for (; frame.plane < shape.frames; ++frame.plane) {
    if (shape.frames > 1) {
      frame.name = fmt::format("{}[{}]", name, frame.plane);
      frame.filter = filter_of_plane(*image, frame.plane);
      frame.date = io::date_of(frame.header, image->description(), frame.plane);
    }
    frames.push_back(frame);
  }
  return frames;
}

void FrameList::keep_filter() {
  if (flags_.filter.empty()) return;
  if (flags_.filter == "any") {
    for (Frame& frame : frames_) frame.filter.clear();
    return;
  }
  const std::vector<std::string> all = filters();
  if (std::ranges::count(all, flags_.filter) == 0) {
    throw DataError(fmt::format("no frame has the filter {}: they have '{}'", flags_.filter,
                                fmt::join(all, "', '")));
  }
  std::erase_if(frames_, [&](const Frame& frame) {
    return frame.problem.empty() && frame.filter != flags_.filter;
  });
}

// One frame alone may not be worth opening a GPU for.
void FrameList::choose_device(double seconds_per_pixel) {
  double pixels = 0;
  for (const Frame& frame : frames_)
    pixels += static_cast<double>(frame.shape.width * frame.shape.height);
  context_ = gpu::choose(job_, {seconds_per_pixel * pixels, 8 * pixels});
  execution_.device = gpu::device_of(context_);
  execution_.progress = nullptr;
  if (execution_.memory == 0) execution_.memory = machine_memory() / 2;
}

std::vector<Frame*> FrameList::usable() {
  std::vector<Frame*> good;
  for (Frame& frame : frames_) {
    if (frame.problem.empty()) good.push_back(&frame);
  }
  return good;
}

void FrameList::require_usable() const {
  if (std::ranges::any_of(frames_, &std::string::empty, &Frame::problem)) return;
  if (frames_.empty()) throw DataError(fmt::format("{} has no exposures", flags_.inputs.front()));
  throw DataError(
      fmt::format("no frame can be used; {}: {}", frames_.front().name, frames_.front().problem));
}

std::vector<std::string> FrameList::filters() const {
  std::vector<std::string> names;
  for (const Frame& frame : frames_) {
    if (frame.problem.empty() && std::ranges::count(names, frame.filter) == 0)
      names.push_back(frame.filter);
  }
  return names;
}

Frame& FrameList::single(const std::string& name, const std::string& part) {
  const std::string chosen = part.empty() ? session_.usual_part(name) : part;
  const std::string path = session_.path_of(name);
  if (!path.empty()) session_.files().add_input(path);
  std::vector<Frame> planes = frames_in(name, chosen);
  if (planes.size() != 1) {
    throw DataError(fmt::format("{} must be a single image, but has {}", name, planes.size()));
  }
  for (Frame& frame : frames_) {
    if (frame.part == chosen && is_same_file(session_.path_of(frame.file), path)) return frame;
  }
  return others_.emplace_back(std::move(planes.front()));
}

std::shared_ptr<const Source> FrameList::loaded(std::shared_ptr<const Source> source,
                                                const Execution& execution) const {
  constexpr Index kShareOfMemory = 5;
  const Shape shape = source->shape();
  if (shape.frames != 1 || gpu::resident_pixels(*source)) return source;
  const Job job(execution);
  const auto room = engine::Room::part_of(job, context_, kShareOfMemory);
  const Index bytes = shape.width * shape.height * size_of(source->type());
  if (bytes > room.on_gpu && (bytes > room.memory || source->in_memory(0))) return source;
  const auto copy = std::make_shared<engine::Scratch>(shape, source->type(), room, "a frame");
  if (const gpu::ResidentPixels* pixels = copy->resident()) {
    gpu::Queue queue(*context_, job);
    queue.upload_rows(pixels->buffer, *source, 0, {0, shape.height}, source->type());
    queue.finish();
    return copy;
  }
  const std::optional<AnyView> rows = static_cast<Sink&>(*copy).in_memory(0);
  if (!rows) return source;
  read_rows(job, *source, 0, 0, *rows);
  return copy;
}

bool FrameList::is_listed(const Frame& frame) const {
  return std::ranges::none_of(others_, [&](const Frame& other) { return &other == &frame; });
}

OpenFrame FrameList::open(const Frame& frame, const Execution& execution) const {
  OpenOptions options = session_.open_options();
  options.warn = execution.warn;
  options.memory = execution.memory;
  const auto part = [&](const std::string& name) {
    return loaded(plane_of(session_.open_anew(frame.file, name, options), frame.plane), execution);
  };
  OpenFrame open{part(frame.part)};
  if (is_listed(frame)) open.mask = mask_;
  if (frame.mask_part.empty()) return open;
  try {
    const auto own = part(frame.mask_part);
    open.mask = open.mask ? loaded(either_flags(own, open.mask), execution) : own;
  } catch (const FileError&) {
    if (is_listed(frame)) throw;  // A template seldom has one.
  }
  return open;
}

FieldOptions FrameList::options_for(const Frame& frame) const {
  FieldOptions options =
      is_listed(frame) ? flags_.field : FieldOptions{.missing = flags_.field.missing};
  const Description stated = describe(frame.header, {});
  options.surface_brightness = sky::is_surface_brightness(stated.unit);
  if (!options.gain) options.gain = stated.gain;
  if (!options.saturation) options.saturation = stated.saturation;
  return options;
}

const StarField& FrameList::measured(Frame& frame, const Exposure& exposure,
                                     const Execution& execution) const {
  if (frame.field) return *frame.field;
  filters::check_maps(exposure, "given");
  Description stated = describe(frame.header, {});
  if (stated.saturation && options_for(frame).saturation == stated.saturation &&
      filters::exceeds_saturation(Job(execution), exposure, *stated.saturation)) {
    execution.warn("stars rise far above the header's saturation level, so that is not used");
    stated.saturation.reset();
    store(stated, frame.header);
  }
  StarField& field = frame.field.emplace(measure_stars(exposure, options_for(frame), execution));
  field.sum_ratio = io::sum_ratio_of(frame.header);
  // A header's gain allows for the ratio that it states, and a flag's is the camera's own.
  if (field.gain_of_sums && field.gain_of_sums == stated.gain)
    *field.gain_of_sums /= field.sum_ratio;
  return field;
}

// Much of a frame's work is on its stars, and keeps few threads busy and no GPU.
void FrameList::for_each(const std::vector<Frame*>& frames, double cost_of_one,
                         const Task& task) const {
  constexpr Index kBytesPerPixel = 40;  // So that a subtraction keeps its steps in memory.
  constexpr Index kBytesForStars = 100 << 20;
  constexpr Index kMostOnGpu = 4;
  Index pixels = 0;
  for (const Frame* frame : frames)
    pixels = std::max(pixels, frame->shape.width * frame->shape.height);
  const Index memory = execution_.memory / 5 * 3;  // The rest is for what all frames share.
  const Index most = std::min(
      {std::ssize(frames), Index{job_.threads()}, context_ ? kMostOnGpu : Index{job_.threads()}});
  const Index workers =
      std::max<Index>(std::min(memory / (kBytesPerPixel * pixels + kBytesForStars), most), 1);
  job_.parallel_for(std::ssize(frames), static_cast<int>(workers), [&](Index i, int /*worker*/) {
    Frame& frame = *frames[i];
    std::mutex mutex;
    Execution own = execution_;
    own.memory = memory / workers;
    own.threads = job_.threads() / static_cast<int>(workers);
    own.warn = [&](const std::string& message) {
      const std::lock_guard lock(mutex);
      if (std::ranges::count(frame.warnings, message) == 0) frame.warnings.push_back(message);
    };
    try {
      task(frame, own);
    } catch (const DataError& error) {
      frame.problem = error.what();
    } catch (const FileError& error) {
      // A full disk is no fault of the frame's.
      const std::string_view message = error.what();
      const std::string path = session_.path_of(frame.file);
      if (message.find(path.empty() ? frame.file : path) == message.npos) throw;
      frame.problem = message;
    }
    job_.advance(cost_of_one);
  });
}

Json FrameList::report(std::string_view consequence) const {
  std::vector<std::pair<std::string, std::vector<std::string>>> alike;
  const auto gather = [&](const Frame& frame) {
    if (!frame.problem.empty()) return;
    for (const std::string& text : frame.warnings) {
      auto found = std::ranges::find_if(alike, [&](auto& each) { return each.first == text; });
      if (found == alike.end()) found = alike.insert(found, {text, {}});
      found->second.push_back(frame.name);
    }
  };
  std::ranges::for_each(others_, gather);
  std::ranges::for_each(frames_, gather);
  for (const auto& [text, names] : alike) {
    session_.warn(fmt::format("{}: {}", some_names(names), text));
  }
  Json problems = Json::array();
  for (const Frame& frame : frames_) {
    if (frame.problem.empty()) continue;
    session_.warn(fmt::format("{} {}: {}", frame.name, consequence, frame.problem));
    problems.push_back({{"file", frame.name}, {"cause", frame.problem}});
  }
  return problems;
}

}  // namespace etendue::jobs
