#include "jobs/mosaic/joined_chips.hpp"

#include "filters/robust.hpp"
#include "sky/grid.hpp"

namespace etendue::jobs {

JoinedChips::JoinedChips(const Job& job, std::list<MatchedChip>& chips,
                         std::optional<double> missing) {
  const Shape own = chips.front().exposure.image.shape();
  whole_ = {Extent{0, own.width}, Extent{0, own.height}};
  const MatchedChip& first = add(job, chips.front(), whole_, missing).chip;
  chips.pop_front();
  for (auto chip = chips.begin(); chip != chips.end();) {
    const std::optional<Box> box = box_of(*chip);
    const Piece* neighbour = box ? neighbour_of(*box, chip->fwhm) : nullptr;
    if (!neighbour) {
      ++chip;
      continue;
    }
    Piece& piece = add(job, *chip, *box, missing);
    piece.scale = piece.chip.flux_scale / first.flux_scale;
    piece.offset = neighbour->level_beside(*box) - piece.level_beside(neighbour->box);
    if (std::isnan(piece.offset)) pieces_.pop_back();  // Their margins are blank.
    chips.erase(chip);
    chip = chips.begin();
  }
  const Shape shape{whole_[0].end - whole_[0].first, whole_[1].end - whole_[1].first};
  const auto filler = [this](bool of_variance) {
    return [this, of_variance](Index /*frame*/, Rows rows, std::span<double> pixels) {
      fill(rows, of_variance, pixels);
    };
  };
  image_.emplace(shape, filler(false));
  if (std::ranges::all_of(pieces_, [](const Piece& each) { return each.chip.exposure.variance; }))
    variance_.emplace(shape, filler(true));
}

std::vector<std::string> JoinedChips::names() const {
  std::vector<std::string> names;
  for (const Piece& piece : pieces_) names.push_back(piece.chip.name);
  return names;
}

Point JoinedChips::origin() const {
  return {static_cast<double>(-whole_[0].first), static_cast<double>(-whole_[1].first)};
}

std::optional<double> JoinedChips::saturation() const {
  double lowest = INFINITY;
  for (const Piece& piece : pieces_)
    lowest = std::min(lowest, piece.scale * piece.chip.saturation + piece.offset);
  return std::isfinite(lowest) ? std::optional(lowest) : std::nullopt;
}

// Empty unless its pixels are those of the first chip's grid. Amplifiers read them in either order.
std::optional<JoinedChips::Box> JoinedChips::box_of(const MatchedChip& chip) const {
  constexpr double kSamePlace = 0.05;
  const PixelMap map =
      sky::map_between(chip.header, pieces_.front().chip.header, [](const std::string&) {});
  if (!map) return std::nullopt;
  const Shape shape = chip.exposure.image.shape();
  const auto right = static_cast<double>(shape.width - 1);
  const auto bottom = static_cast<double>(shape.height - 1);
  const std::array<Point, 4> corners = {{{0, 0}, {right, 0}, {0, bottom}, {right, bottom}}};
  std::array places = corners;
  map(places);
  const Point start{std::round(places[0].x), std::round(places[0].y)};
  const Point step{places[3].x < start.x ? -1.0 : 1.0, places[3].y < start.y ? -1.0 : 1.0};
  for (std::size_t i = 0; i < corners.size(); ++i) {
    const double miss = std::hypot(start.x + step.x * corners.at(i).x - places.at(i).x,
                                   start.y + step.y * corners.at(i).y - places.at(i).y);
    if (!(miss < kSamePlace)) return std::nullopt;
  }
  const auto extent = [](double from, double direction, Index length) {
    const Index first = std::lround(from) - (direction < 0 ? length - 1 : 0);
    return Extent{first, first + length, direction < 0};
  };
  return Box{extent(start.x, step.x, shape.width), extent(start.y, step.y, shape.height)};
}

const JoinedChips::Piece* JoinedChips::neighbour_of(const Box& box, double fwhm) const {
  constexpr Index kAmpleOverlap = 128;  // It leaves no seam under the largest kernel.
  constexpr double kMostStepInSeeing = 0.12;
  const auto abuts = [&](const Piece& piece) {
    const auto shared = [&](int axis) {
      return std::min(box.at(axis).end, piece.box.at(axis).end) -
             std::max(box.at(axis).first, piece.box.at(axis).first);
    };
    const auto [depth, length] = std::minmax({shared(0), shared(1)});
    return depth >= 0 && depth < kAmpleOverlap && length > 0;
  };
  const auto makes_step = [&](const Piece& piece) {
    return abuts(piece) && std::abs(std::log(piece.chip.fwhm / fwhm)) > kMostStepInSeeing;
  };
  const auto found = std::ranges::find_if(pieces_, abuts);
  return found == pieces_.end() || std::ranges::any_of(pieces_, makes_step) ? nullptr : &*found;
}

JoinedChips::Piece& JoinedChips::add(const Job& job, const MatchedChip& chip, const Box& box,
                                     std::optional<double> missing) {
  for (const int axis : {0, 1}) {
    whole_.at(axis) = {std::min(whole_.at(axis).first, box.at(axis).first),
                       std::max(whole_.at(axis).end, box.at(axis).end)};
  }
  auto mended =
      std::make_unique<filters::Mended>(job, chip.exposure.image, filters::MissingRule{missing});
  const Source& image = mended->source_for_cutouts();
  return pieces_.emplace_back(Piece{chip, box, std::move(mended), image});
}

void JoinedChips::fill(Rows rows, bool of_variance, std::span<double> pixels) const {
  const Index width = whole_[0].end - whole_[0].first;
  std::ranges::fill(pixels, NAN);
  for (const Piece& piece : pieces_) {
    for (Index i = 0; i < rows.count; ++i) {
      const Index y = whole_[1].first + rows.first + i;
      if (y < piece.box[1].first || y >= piece.box[1].end) continue;
      double* pixel = &pixels[i * width + piece.box[0].first - whole_[0].first];
      for (const double value : piece.row(y, of_variance)) {
        if (std::isnan(*pixel)) *pixel = value;
        ++pixel;
      }
    }
  }
}

std::vector<double> JoinedChips::Piece::row(Index y, bool of_variance) const {
  const auto read = [&](const Source& map) { return rows_as<double>(map, 0, {box[1].own(y), 1}); };
  const Image<double> own = read(of_variance ? *chip.exposure.variance : image);
  const Image<double> mask = chip.exposure.mask ? read(*chip.exposure.mask) : Image<double>();
  std::vector<double> values(own.size());
  for (Index x = 0; x < own.size(); ++x) {
    const bool masked = chip.exposure.mask && mask.data()[x] != 0;
    const double value = scale * own.data()[x];
    values[x] = masked ? NAN : of_variance ? scale * value : value + offset;
  }
  if (box[0].reversed) std::ranges::reverse(values);
  return values;
}

double JoinedChips::Piece::level_beside(const Box& other) const {
  constexpr Index kDepth = 4;
  constexpr Index kMostRows = 1024;
  const auto beside = [&](int axis) {
    return std::pair{std::max(box.at(axis).first, other.at(axis).first - kDepth),
                     std::min(box.at(axis).end, other.at(axis).end + kDepth)};
  };
  const auto [left, right] = beside(0);
  const auto [top, bottom] = beside(1);
  std::vector<double> strip;
  for (Index y = top; y < bottom; y += (bottom - top) / kMostRows + 1) {
    const std::vector<double> values = row(y, false);
    strip.insert(strip.end(), values.begin() + (left - box[0].first),
                 values.begin() + (right - box[0].first));
  }
  return filters::median(std::move(strip));
}

}  // namespace etendue::jobs
