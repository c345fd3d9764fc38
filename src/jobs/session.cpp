#include "jobs/session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/adapters/derived_source.hpp"
#include "core/job.hpp"
#include "core/text.hpp"
#include "io/card.hpp"
#include "io/linear_light.hpp"
#include "io/names.hpp"
#include "io/observation/exposure_cards.hpp"
#include "io/raster.hpp"
#include "jobs/colours.hpp"
#include "sky/geometry.hpp"

namespace etendue::jobs {

Execution execution_of(const SharedFlags& flags) {
  Execution execution;
  execution.device = Device::parse(flags.device);
  execution.threads = flags.threads;
  if (!flags.memory.empty()) execution.memory = parse_memory(flags.memory);
  return execution;
}

Session::Session(std::string command, SharedFlags flags, Execution execution, Listener& listener,
                 HeldFiles* held)
    : command_(std::move(command)),
      flags_(std::move(flags)),
      execution_(std::move(execution)),
      listener_(listener),
      held_(held) {
  if (execution_.threads == 0) execution_.threads = default_threads();  // Once for all its steps.
  execution_.progress = [this](double fraction) { listener_.progress(fraction); };
  execution_.warn = [this](const std::string& message) { warn(message); };
  if (previews_now() && !io::has_extension(flags_.preview, ".png")) {
    throw ArgumentError(fmt::format("the preview {} must end in .png", flags_.preview));
  }
}

Session::~Session() = default;

OpenOptions Session::open_options() {
  return {.planes_are_frames = intake_.as != Intake::As::stored,
          .as_volumes = intake_.as == Intake::As::volumes,
          .keep_zeros = flags_.keep_zeros,
          .ignore_checksums = flags_.ignore_checksums,
          .memory = execution_.memory,
          .warn = execution_.warn,
          .poll = [this] { poll(); }};
}

const ImageFile& Session::open_part(const std::string& name, const std::string& part) {
  std::unique_ptr<ImageFile>& image = opened_[{name, part}];
  if (image) return *image;
  if (const std::string path = path_of(name); !path.empty()) files_.add_input(path);
  image = open_anew(name, part, open_options());
  files_.add_linked(*image);
  return *image;
}

std::unique_ptr<ImageFile> Session::open_anew(const std::string& name, const std::string& part,
                                              const OpenOptions& options) const {
  const std::string path = path_of(name);
  const bool in_memory = is_held(name) && path.empty();
  auto image = in_memory ? held_->open(name, part) : open_image(path, part, options);
  if (only_checks()) return image;
  if (in_memory) image = io::without_asinh(std::move(image));
  if (intake_.as != Intake::As::exposures) return image;
  const ImageFile& planes = *image;
  return io::without_colours(std::move(image), options, [&] {
    return is_in_colour({name, part}, planes);
  });
}

bool Session::is_in_colour(const NameAndPart& which, const ImageFile& planes) const {
  std::unique_lock lock(intake_mutex_);
  if (intake_.in_colour.contains(which)) return intake_.in_colour.at(which);
  lock.unlock();
  const bool bare = path_of(which.first).empty() && planes.header().cards().empty();
  const bool found = stars_show_colours(which.first, planes, bare, execution_);
  lock.lock();
  return intake_.in_colour[which] = found;
}

const ImageFile* Session::find_part(const std::string& name, const std::string& part) {
  try {
    return &open_part(name, part);
  } catch (const FileError&) {
    return nullptr;
  }
}

std::string Session::usual_part(const std::string& name) const {
  return is_held(name) ? held_->part_of(name, flags_.hdu) : flags_.hdu;
}

const ImageFile& Session::open(const std::string& name, const std::string& part) {
  const std::string chosen = part.empty() ? usual_part(name) : part;
  const ImageFile& image = open_part(name, chosen);
  if (chosen.empty()) warn_of_other_chips(name, image);
  if (intake_.as != Intake::As::stored) check_frames(name, image);
  return image;
}

void Session::warn_of_other_chips(const std::string& name, const ImageFile& image) {
  const std::size_t chips = image.chips().size();
  if (chips == 0) return;
  warn(fmt::format("{} has {} chips, and only {} is taken: --hdu chooses another", name, chips,
                   image.part()));
}

void Session::warn_of_oblong_pixels(const ImageFile& image, std::string_view consequence) {
  if (const auto ratio = sky::oblong_pixels(image.header())) {
    warn(fmt::format("the header's pixels are {:.4g} times as high as wide, {}", *ratio,
                     consequence));
  }
}

void Session::check_frames(const std::string& name, const ImageFile& image) {
  constexpr Index kMostColours = 4;
  const Shape shape = image.shape();
  if (shape.width > 1 && shape.width <= kMostColours &&
      std::min(shape.height, shape.frames) > kMostColours &&
      image.description().frame_axes().empty()) {
    throw DataError(fmt::format(
        "{} has the shape {}, which looks like colour or channels last, and not like frames {} "
        "pixels wide: give one channel or the luminance, or put the channels first",
        name, io::describe_axes(image.axes()), shape.width));
  }
  // Some surveys put velocity first.
  const auto type_of = [&](int axis) {
    return upper_case(trim(image.header().text(fmt::format("CTYPE{}", axis)).value_or("")));
  };
  const std::string third = type_of(3).substr(0, 4);
  if (shape.frames > 1 && std::ssize(image.axes()) > 2 && image.axes().back() > 1 &&
      (third == "RA--" || third == "DEC-" || third == "GLON" || third == "GLAT")) {
    warn(fmt::format("the frames of {} are {} against {}, not the sky: put the sky's axes first",
                     name, type_of(2), type_of(1)));
  }
}

// A camera's file has an HDU called DQ for each detector: the image's "SCI,2" goes with "DQ,2".
std::string Session::same_detector(const std::string& name, const std::string& part,
                                   const std::string& image_part) {
  if (part.find(',') != part.npos || parse_number<int>(part)) return part;
  if (const std::size_t comma = image_part.find(','); comma != image_part.npos) {
    const std::string versioned = part + image_part.substr(comma);
    return find_part(name, versioned) || find_part(name, part + ",2") ? versioned : part;
  }
  if (parse_number<int>(image_part) && find_part(name, part + ",2")) {
    throw ArgumentError(
        fmt::format("{0} has several HDUs called {1}: choose one, as in {1},2", name, part));
  }
  return part;
}

const ImageFile* Session::open_companion(const std::string& name, const std::string& part,
                                         const std::string& image_part) {
  if (name.empty()) return nullptr;
  if (is_held(name) && !intake_.own_files.contains(name))
    return &open_part(name, held_->part_of(name, part == kNoPart ? "" : part));
  if (!part.empty() && part != kNoPart)
    return &open_part(name, same_detector(name, part, image_part));
  if (image_part.empty()) return &open_part(name, {});
  try {
    return &open_part(name, image_part);
  } catch (const FileError& error) {
    const ImageFile& first = open_part(name, {});
    if (!first.chips().empty()) throw;  // It would be another detector's.
    warn(fmt::format("{}; its first image is used", error.what()));
    return &first;
  }
}

void Session::default_to_own_files(const std::string& part, std::initializer_list<MapFile> files) {
  const auto is_given = [](const MapFile& file) { return !file.map.empty(); };
  if (part.empty() || part == kNoPart || std::ranges::any_of(files, is_given)) return;
  for (const auto& [image, map] : files) {
    intake_.own_files.insert(image);
    if (find_part(image, part)) map = image;
  }
  if (std::ranges::none_of(files, is_given)) {
    files.begin()->map = files.begin()->image;
    return;
  }
  for (const auto& [image, map] : files) {
    if (map.empty()) note(fmt::format("{} has no HDU {}, and is taken without", image, part));
  }
}

const Source* Session::as_variance(const ImageFile* map) {
  if (!map) return nullptr;
  const std::string part = map->part();
  std::string kind = io::word_of(map->header(), "UTYPE");  // CCDData's.
  if (kind.empty()) kind = lower_case(part.substr(0, part.find(',')));
  const bool deviations = is_among(kind, "err error sigma rms uncert stddevuncertainty");
  const bool inverse = is_among(kind, "ivar invvar wht weight inversevariance");
  const double ratio = io::sum_ratio_of(map->header());
  if (!deviations && !inverse && ratio == 1) return map;
  if (deviations || inverse) {
    note(fmt::format("the HDU {} is taken to hold {}", part,
                     deviations ? "standard deviations" : "inverse variances"));
  }
  const auto convert = [=](double x) {
    return (deviations ? x * std::abs(x) : inverse ? 1 / x : x) / ratio;
  };
  return keep(each_pixel<double>(*map, convert));
}

std::string Session::output_path(std::string_view extension) const {
  if (!flags_.output.empty()) return flags_.output;
  if (held_) return HeldFiles::name_for("output");
  return fmt::format("{}_{}{}", io::bare_stem(files_.first_input()), command_, extension);
}

std::unique_ptr<OutputFile> Session::create_output(std::string_view extension) {
  const std::string path = output_path(extension);
  if (previews_now() && fs::weakly_canonical(fs::absolute(path)) ==
                            fs::weakly_canonical(fs::absolute(flags_.preview))) {
    throw ArgumentError("the output and the preview need different names");
  }
  auto output = create(path);
  start_preview();
  return output;
}

std::unique_ptr<OutputFile> Session::create(const std::string& name) {
  if (chip_) return chip_->create(name);
  if (stays_in_memory(name)) return held_->create(name);
  return etendue::create_output(name, if_exists());
}

Session::Written Session::written_to(const Sink& sink) const {
  const auto place = held_ ? held_->place_of(sink) : std::nullopt;
  if (!place) return {};
  return [place = *place](Session& session) -> const Source& {
    return session.held()->pixels_at(place);
  };
}

void Session::start_preview() {
  if (!previews_now() || preview_) return;
  preview_ = std::make_unique<io::Draft>(flags_.preview, if_exists());
}

Index Session::preview_side(Index panels) const {
  return io::Thumbnail::side_for(execution_.memory > 0 ? execution_.memory : machine_memory() / 2,
                                 panels);
}

Session::Miniature Session::miniature(Sink*& sink, const Shape& shape, Index side,
                                      io::Thumbnail::Reduce reduce) {
  if (auto source = written_to(*sink)) {
    return [source = std::move(source), side, reduce](Session& session) {
      return io::Thumbnail::of(Job(session.execution()), source(session), side, reduce);
    };
  }
  if (!previews_now()) return {};
  const auto thumbnail = std::make_shared<io::Thumbnail>(shape, side, sink, reduce);
  sink = thumbnail.get();
  return [thumbnail](Session& /*session*/) { return thumbnail->pixels(); };
}

std::string Session::lasting_name(const std::string& name) const {
  return previews_now() || name.empty() || is_held(name) ? name : fs::absolute(name).string();
}

void Session::draw(Drawing drawing) {
  if (chip_) return;
  if (previews_now()) {
    start_preview();
    drawing_now_ = true;
    io::write_png(drawing(*this), preview_->file());
    drawing_now_ = false;
    preview_->commit();
  } else if (held_ && stays_in_memory(output_path())) {
    drawing_ = [drawing = std::move(drawing), intake = intake_](Session& now) {
      now.intake_ = intake;
      return drawing(now);
    };
  }
}

void Session::tell(Message kind, const std::string& text) {
  const std::string message = chip_ ? fmt::format("chip {}: {}", chip_->name, text) : text;
  const std::lock_guard lock(messages_mutex_);
  if (kind == Message::warning) {
    // A drawing opens inputs again, of which all has been said.
    if (drawing_now_ || std::ranges::count(warnings_, message) > 0) return;
    warnings_.push_back(message);
  }
  listener_.tell(kind, message);
}

void Session::finish(bool failed) {
  files_.publish(failed);
  for (const std::string& message : last_notes_) note(message);
}

double Session::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace etendue::jobs
