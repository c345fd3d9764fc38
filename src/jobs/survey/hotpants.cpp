// `subtract` behind HOTPANTS's flags, files and cards.
#include <fmt/format.h>

#include <cmath>

#include "engine/scratch.hpp"
#include "etendue/star_field.hpp"
#include "filters/convolution/kernel_shape.hpp"
#include "filters/exposure/pair.hpp"
#include "filters/resampling/warp.hpp"
#include "hotpants/layers.hpp"
#include "io/formats.hpp"
#include "io/observation/exposure_cards.hpp"
#include "io/provenance.hpp"
#include "jobs/subtract/catalog.hpp"
#include "jobs/subtract/kernel_file.hpp"
#include "jobs/survey/hotpants_flags.hpp"
#include "subtract/copies.hpp"

namespace etendue::jobs {
namespace {

constexpr double kUsualUpperCount = 25000;
constexpr double kUsualFill = 1e-30;
constexpr int kMostRegions = 100;  // Their cards have two digits.
constexpr Index kScratchParts = 10;

// cfitsio's "a.fits[1]" and "a.fits[SCI,2]".
const ImageFile& open_bracketed(Session& session, const std::string& name) {
  const std::size_t bracket = name.rfind('[');
  std::error_code ignored;
  if (!name.ends_with(']') || bracket == name.npos || fs::exists(name, ignored))
    return session.open(name);
  return session.open(name.substr(0, bracket), name.substr(bracket + 1, name.size() - bracket - 2));
}

// The image's flags begin with i, and the template's with t.
class HotpantsInput {
 public:
  HotpantsInput(Session& session, const Job& job, const HotpantsFlags& flags, const char* file,
                const std::string& letter)
      : image(open_bracketed(session, flags.text(file))),
        upper(flags.number(letter + "u").value_or(kUsualUpperCount)),
        upper_in_fit(std::min(flags.number(letter + "uk").value_or(upper), upper)),
        mask_(image.shape(), PixelType::uint8, engine::Room::part_of(job, nullptr, kScratchParts),
              "a mask") {
    const auto companion = [&](const std::string& flag) -> const Source* {
      if (flags.text(flag).empty()) return nullptr;
      const ImageFile& map = open_bracketed(session, flags.text(flag));
      require_matching_shape(image, map, "-" + flag);
      return &map;
    };
    const Shape shape = image.shape();
    if (shape.frames != 1) throw DataError(fmt::format("-{} must be a single image", file));
    const double lower = flags.number(letter + "l").value_or(0);
    if (lower >= upper) throw ArgumentError(fmt::format("-{0}l must be below -{0}u", letter));
    const auto [columns, rows] = flags.section(shape);
    hotpants::mark_invalid(job, image, companion(letter + "mi"), {lower, columns, rows}, mask_);
    if (const Source* noise = companion(letter + "ni")) {
      variance_.emplace(shape,
                        noise->type() == PixelType::float64 ? noise->type() : PixelType::float32,
                        engine::Room::part_of(job, nullptr, kScratchParts), "a variance");
      hotpants::square(job, *noise, *variance_);
    }
  }

  Exposure exposure() const { return {image, &mask_, variance_ ? &*variance_ : nullptr}; }

  // The upper count itself is valid.
  static double saturation_above(double count) {
    return std::nextafter(static_cast<float>(std::min(count, 3e38)), INFINITY);
  }

  const ImageFile& image;
  double upper;
  double upper_in_fit;

 private:
  engine::Scratch mask_;
  std::optional<engine::Scratch> variance_;
};

// Wrappers expect a table here. It has a row for each pixel of the kernel.
void write_kernel_table(OutputFile& file, const VaryingKernel& kernel) {
  const int side = 2 * kernel.radius + 1;
  const Index rows = Index{side} * side;
  std::vector<std::int32_t> offsets;
  for (int i = 0; i < rows; ++i)
    offsets.insert(offsets.end(), {i % side - kernel.radius, i / side - kernel.radius});
  std::vector<Column> columns = {{"u", PixelType::int32, 1, "pixel"},
                                 {"v", PixelType::int32, 1, "pixel"}};
  const View<const std::int32_t> both{offsets.data(), 2, rows};
  std::vector<ConstAnyView> values = {both.columns(0, 1), both.columns(1, 1)};
  for (int term = 0; term < filters::terms_of(kernel.order); ++term) {
    columns.push_back({fmt::format("term{}", term), PixelType::float64, 1, ""});
    values.emplace_back(View<const double>{&kernel.coefficients[term * rows], 1, rows});
  }
  Header header;
  describe_kernel(kernel, header);
  file.add_table("KERNEL", columns, header).append(values);
}

class HotpantsCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    flags_.declare(arguments);
    arguments.reads_images();
    arguments.uses_device();
    arguments.writes_own_files();
  }

  void respell(std::vector<std::string>& words) override { flags_.respell(words); }

  Outcome run(Session& session) override {
    for (const char* flag : {"inim", "tmplim", "outim"}) {
      if (flags_.text(flag).empty()) throw ArgumentError(fmt::format("-{} is required", flag));
    }
    SubtractOptions options = options_from_flags();
    const char system = flags_.choice("n", "tiu").value_or('t');
    const Execution& execution = session.execution();
    const Job job(execution);
    const HotpantsInput image(session, job, flags_, "inim", "i");
    const HotpantsInput model(session, job, flags_, "tmplim", "t");
    const Shape shape = image.image.shape();
    if (model.image.shape() != shape) {
      throw DataError(
          fmt::format("the image is {} pixels and the template {}: `etendue align` "
                      "brings them to one grid",
                      describe(shape), describe(model.image.shape())));
    }
    options.science_saturation = HotpantsInput::saturation_above(image.upper_in_fit);
    options.reference_saturation = HotpantsInput::saturation_above(model.upper_in_fit);
    io::read_exposure_cards(image.image.header(), model.image.header(), options);
    start_outputs();

    subtraction::ExposureCopies copies(job, image.image);
    const Exposure science = copies.of(image.exposure());
    const Exposure reference = copies.of(model.exposure());
    const std::vector<Point> stamps = listed_stamps(session, reference, options);
    KernelFit fit = fit_kernel(science, reference, options, execution, stamps);
    if (fit.blur) {  // Wrappers count on one image being left as it is.
      options.convolve = fit.convolved;
      fit = fit_kernel(science, reference, options, execution, stamps);
    }
    fit.science.saturation = HotpantsInput::saturation_above(image.upper);
    fit.reference.saturation = HotpantsInput::saturation_above(model.upper);
    const auto room = engine::Room::part_of(job, nullptr, kScratchParts);
    engine::Scratch difference(shape, PixelType::float32, room, "the difference");
    engine::Scratch variance(shape, fit.variance_type(), room, "its variance");
    engine::Scratch mask(shape, PixelType::uint8, room, "its mask");
    const SubtractSummary done =
        subtract(science, reference, fit, {&difference, &variance, &mask}, execution);
    warn_if_mostly_masked(session, done, shape);

    const hotpants::Subtraction result{
        image.image,
        model.image,
        difference,
        variance,
        mask,
        fit,
        system == 't' || (system == 'u' && fit.convolved == Convolved::science),
        static_cast<float>(flags_.number("fi").value_or(kUsualFill)),
        static_cast<float>(flags_.number("fin").value_or(0))};
    write_outputs(job, result, header_for(job, result, image.image, system));
    if (flags_.number("v").value_or(1) > 0) {
      session.note_at_end(fmt::format("wrote {}: {} convolved, kernel sum {:.4g}, {} stamps",
                                      flags_.text("outim"), convolved_name(fit), fit.kernel_sum,
                                      fit.stamps.size()));
    }
    return {{{"output", flags_.text("outim")},
             {"convolved", convolved_name(fit)},
             {"kernel_sum", fit.kernel_sum},
             {"stamps_used", fit.stamps.size()},
             {"quality", fit.quality},
             {"device", done.device.to_string()},
             {"seconds", session.seconds()}}};
  }

 private:
  static const char* convolved_name(const KernelFit& fit) {
    return fit.convolved == Convolved::reference ? "TEMPLATE" : "IMAGE";
  }

  int regions(const char* flag) const { return flags_.count(flag, 1, kMostRegions).value_or(1); }

  // Regions let HOTPANTS's kernel, its sum and the background vary more. Here higher orders do.
  SubtractOptions options_from_flags() const {
    if (flags_.number("mous").value_or(0) < 0)
      throw ArgumentError("-mous below 0 cannot be obeyed: what cannot be subtracted is masked");
    if (regions("nrx") * regions("nry") > kMostRegions)
      throw ArgumentError(fmt::format("-nrx and -nry may give at most {} regions", kMostRegions));
    const int more = std::max(regions("nrx"), regions("nry")) - 1;
    const auto order = [&](const char* flag, int usual) {
      return std::min(flags_.count(flag, 0, filters::kMaxOrder).value_or(usual) + more,
                      filters::kMaxOrder);
    };
    SubtractOptions options;
    options.kernel_radius = flags_.count("r", 1, filters::kMaxRadius);
    options.kernel_order = order("ko", 2);
    options.background_order = order("bgo", 1);
    if (more == 0) options.scale_order = 0;
    if (const auto which = flags_.choice("c", "ti"))
      options.convolve = which == 't' ? Convolved::reference : Convolved::science;
    options.science_gain = flags_.number("ig");
    options.reference_gain = flags_.number("tg");
    options.science_read_noise = flags_.number("ir");
    options.reference_read_noise = flags_.number("tr");
    options.fill = 0;
    return options;
  }

  // The brightest first, which a wrapper's catalogue seldom is.
  std::vector<Point> listed_stamps(Session& session, const Exposure& reference,
                                   const SubtractOptions& options) const {
    constexpr Index kEnoughListed = 50;
    constexpr double kSameStar = 8;
    const bool tops_up = flags_.count("afssc", 0, 1).value_or(1) == 1;
    const std::string& path = flags_.text("ssf");
    if (path.empty() || (tops_up && File(path).size() == 0)) return {};
    std::vector<Point> stars = read_position_list(session, path, io::OtherColumns::ignored).pixels;
    for (Point& star : stars) star = {star.x - 1, star.y - 1};
    std::erase_if(stars,
                  [&](Point star) { return !filters::is_inside(star, reference.image.shape()); });
    if (tops_up && std::ssize(stars) < kEnoughListed) {
      for (const Star& found : measure_stars(reference, {}, session.execution()).stars) {
        const auto is_same = [&](Point star) {
          return std::hypot(star.x - found.at.x, star.y - found.at.y) < kSameStar;
        };
        if (std::ranges::none_of(stars, is_same)) stars.push_back(found.at);
      }
    }
    if (stars.empty()) throw DataError(fmt::format("{} has no x and y on the frame", path));
    std::vector<filters::Pixel> centres(stars.size());
    std::ranges::transform(stars, centres.begin(), [](Point star) {
      return filters::Pixel{std::lround(star.x), std::lround(star.y)};
    });
    const auto peaks = filters::cut(Job(session.execution()), reference, centres, 0);
    std::vector<std::pair<double, Point>> ranked;
    for (std::size_t i = 0; i < stars.size(); ++i) {
      if (peaks[i].about(0, 0) < *options.reference_saturation)
        ranked.emplace_back(peaks[i].about(0, 0), stars[i]);
    }
    if (ranked.empty()) throw DataError(fmt::format("every star of {} is masked", path));
    std::ranges::stable_sort(ranked, std::greater(), [](const auto& each) { return each.first; });
    stars.resize(std::min<std::size_t>(ranked.size(), options.max_stamps));
    for (std::size_t i = 0; i < stars.size(); ++i) stars[i] = ranked[i].second;
    return stars;
  }

  static void warn_if_mostly_masked(Session& session, const SubtractSummary& done, Shape shape) {
    if (2 * done.masked <= shape.width * shape.height) return;
    session.warn(fmt::format("{}% of the difference is masked: check -il, -tl, -iu and -tu",
                             100 * done.masked / (shape.width * shape.height)));
  }

  // As HOTPANTS does, it replaces files unasked, and writes FITS whatever the name.
  void start_outputs() {
    const IfExists if_exists = flags_.is_on("nc") ? IfExists::fail : IfExists::replace;
    std::vector<fs::path> taken;
    for (const std::string flag : {"outim", "oci", "ond", "oni", "omi", "savexy"}) {
      std::string name = flags_.text(flag);
      if (name.starts_with('!')) name.erase(0, 1);
      if (name.empty()) continue;
      taken.push_back(fs::weakly_canonical(fs::absolute(name)));
      if (std::ranges::count(taken, taken.back()) > 1)
        throw ArgumentError(fmt::format("{} is the name of two outputs", name));
      if (flag == "savexy") {
        stamp_list_.emplace(name, if_exists);
      } else {
        files_[flag] = io::create_fits(name, if_exists, name.ends_with(".gz"));
      }
    }
  }

  Header header_for(const Job& job, const hotpants::Subtraction& result, const ImageFile& science,
                    char system) const {
    Header header = io::result_header(science);
    if (result.in_reference_units) {
      io::forget_calibration(header);
      io::forget_unit(header);
    }
    io::record(header, "hotpants", {});
    header.set("DIFFCMD", flags_.command_line());
    header.set("TARGET", flags_.text("inim"));
    header.set("TEMPLATE", flags_.text("tmplim"));
    header.set("DIFFIM", flags_.text("outim"));
    header.set("PHOTNORM", std::string(1, system), "Units: of template, image or unconvolved");
    if (std::isfinite(result.fill))
      header.set("MASKVAL", flags_.number("fi").value_or(kUsualFill), "Value of masked pixels");
    const Index across = regions("nrx");
    const Index down = regions("nry");
    header.set("NREGION", across * down, "Regions, which share one smooth kernel");
    const auto [columns, rows] = flags_.section(science.shape());
    const auto piece = [](Rows all, Index i, Index count) {
      return Rows{all.first + all.count * i / count,
                  all.count * (i + 1) / count - all.count * i / count};
    };
    for (Index i = 0; i < across * down; ++i) {
      describe_region(job, result, i, piece(columns, i % across, across),
                      piece(rows, i / across, down), header);
    }
    return header;
  }

  static void describe_region(const Job& job, const hotpants::Subtraction& result, Index number,
                              Rows columns, Rows rows, Header& header) {
    const auto set = [&](const char* stem, const Header::Value& value, const char* comment) {
      header.set(fmt::format("{}{:02}", stem, number), value, comment);
    };
    const Shape shape = result.science.shape();
    const auto middle =
        filters::terms_at(filters::UnitAxis(shape.width)(columns.first + columns.count / 2),
                          filters::UnitAxis(shape.height)(rows.first + rows.count / 2));
    const hotpants::Figures figures = hotpants::figures_of(job, result, columns, rows);
    set("REGION",
        fmt::format("[{}:{},{}:{}]", columns.first + 1, columns.end(), rows.first + 1, rows.end()),
        "");
    set("CONVOL", convolved_name(result.fit), "Which was convolved");
    set("KSUM", filters::evaluate(filters::sum_polynomial(result.fit.kernel), middle),
        "Kernel sum");
    set("SSSIG", figures.on_stamps, "Mean chi2 on the stamps");
    set("SSSCAT", figures.stamp_scatter, "Its scatter");
    set("FSIG", figures.on_stamps, "The same");
    set("FSCAT", figures.stamp_scatter, "The same");
    set("X2NRM", figures.chi_squared, "Mean of (difference / noise)**2");
    set("NX2NRM", figures.pixels, "Good pixels");
    set("DMEAN", figures.mean, "Mean of the difference");
    set("DSIG", figures.deviation, "Its deviation");
    set("DSIGE", figures.noise, "Mean of the noise");
  }

  void write_outputs(const Job& job, const hotpants::Subtraction& result, const Header& header) {
    const Shape shape = result.science.shape();
    const Axes axes = {shape.height, shape.width};
    OutputFile& main = *files_.at("outim");
    const auto layer = [&](const char* name, const char* own_file, bool as_extension,
                           PixelType type) {
      std::vector<Sink*> sinks;
      if (files_.contains(own_file))
        sinks.push_back(&files_.at(own_file)->add_image({}, axes, type, header));
      if (as_extension) sinks.push_back(&main.add_image(name, axes, type, header));
      return sinks;
    };
    const bool all = flags_.is_on("allm");
    constexpr PixelType kFloat = PixelType::float32;
    hotpants::write_layers(job, result,
                           {layer("", "outim", false, kFloat),
                            layer("CONVOLVED", "oci", all || flags_.is_on("cim"), kFloat),
                            layer("SCALED", "ond", all || flags_.is_on("ndm"), kFloat),
                            layer("NOISE", "oni", all || flags_.is_on("nim"), kFloat),
                            layer("MASK", "omi", false, PixelType::uint16)});
    if (flags_.is_on("hki")) write_kernel_table(main, result.fit.kernel);
    for (const auto& [flag, file] : files_) file->commit();
    if (!stamp_list_) return;
    std::string text;
    for (const auto [x, y] : result.fit.stamps)
      text += fmt::format("{:.0f} {:.0f}\n", x + 1, y + 1);
    stamp_list_->file().write(0, text.data(), std::ssize(text));
    stamp_list_->commit();
  }

  HotpantsFlags flags_;
  std::map<std::string, std::unique_ptr<OutputFile>> files_;
  std::optional<io::Draft> stamp_list_;
};

const Registration<HotpantsCommand> kHotpants(
    "hotpants", "Subtract with HOTPANTS's flags, with one dash or two, and write its files",
    "etendue hotpants -inim sci.fits -tmplim ref.fits -outim diff.fits -iu 60000 -tu 60000 -n i");

}  // namespace
}  // namespace etendue::jobs
