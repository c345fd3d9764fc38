#include <fmt/ranges.h>

#include "coadd/options.hpp"
#include "core/text.hpp"
#include "io/pictures/sheet.hpp"
#include "io/provenance.hpp"
#include "jobs/survey/templates.hpp"

namespace etendue::jobs {
namespace {

struct CoaddViews {
  Session::Miniature image;
  Session::Miniature count;
  Index frames;
  Index side;
  bool rows_run_upward;
};

io::Picture draw_coadd(const CoaddViews& views, Session& session) {
  const Image<float> image = views.image(session);
  const Image<float> counts = views.count(session);
  io::Picture depth(counts.width(), counts.height());
  std::transform(counts.data(), counts.data() + counts.size(), depth.data(), [&](float count) {
    return io::mix({}, {1, 1, 1}, count / static_cast<float>(views.frames));
  });
  const Index zoom = io::zoom_for(image.width(), image.height(), views.side);
  const auto shown = [&](const io::Picture& panel) {
    return io::displayed(panel, zoom, views.rows_run_upward);
  };
  const std::array<io::TitledPicture, 2> panels = {
      {{"coadd", shown(io::grey_picture(image.view()))},
       {fmt::format("frames kept, 0 to {}", views.frames), shown(depth)}}};
  return io::sheet_of(panels, 2);
}

class CoaddCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.inputs("IN", flags_.inputs, "Exposures of one field: files, folders or patterns");
    arguments.option("--grid", "FILE", flags_.grid,
                     "The image whose grid and flux scale to take (default: the sharpest frame)");
    arguments.parameters(parameters_of(options_));
    arguments.writes_output("The coadd, VARIANCE and COUNT (default: IN's name with _coadd.fits)");
    arguments.draws_preview("The coadd, and the frames that were kept at each pixel");
    flags_.declare(arguments);
  }

  Outcome run(Session& session) override {
    constexpr double kSecondsPerPixel = 1.5e-8;
    FrameList list(session, flags_, kSecondsPerPixel);
    require_one_filter(list);
    Frame* grid = flags_.grid.empty() ? nullptr : &list.single(flags_.grid, {});
    const auto file = session.create_output();

    const auto count = static_cast<double>(list.usable().size());
    list.expect(count * (kCostOfStacking + (grid ? 0 : kCostOfMeasuring)));
    leave_out_copies(list);
    if (!grid) {
      measure_frames(list, list.usable());
      const std::vector<Frame*> sharpest = by_seeing(list.usable());
      grid = &first_that_matches(list, sharpest, sharpest);
    }
    const auto coadder = stack_frames(list, *grid, list.usable(), options_);
    const CoaddSummary summary = coadder->summary();
    CoaddOutputs outputs = add_maps(*file, coadd_header(list, *grid, summary), *grid, summary);
    const Index side = session.preview_side(2);
    CoaddViews views{session.miniature(outputs.image, grid->shape, side),
                     session.miniature(outputs.count, grid->shape, side),
                     std::ssize(summary.frames), side, grid->rows_run_upward};
    const Device device = coadder->write(outputs, list.execution());
    file->commit();
    session.draw(std::bind_front(draw_coadd, std::move(views)));
    return {report(session, list, *grid, summary, device)};
  }

 private:
  static void require_one_filter(const FrameList& list) {
    std::vector<std::string> filters = list.filters();
    std::erase(filters, "");
    if (filters.size() < 2) return;
    throw DataError(fmt::format(
        "the frames have the filters '{}': choose one with --filter, or mix them with --filter any",
        fmt::join(filters, "', '")));
  }

  CoaddOutputs add_maps(OutputFile& file, Header header, const Frame& grid,
                        const CoaddSummary& summary) {
    const Axes axes = {grid.shape.height, grid.shape.width};
    io::record(header, "coadd", parameters_of(options_));
    CoaddOutputs outputs{&file.add_image({}, axes, PixelType::float32, header)};
    io::forget_calibration(header);
    if (const auto unit = header.text("BUNIT"); unit && !unit->empty())
      header.set("BUNIT", fmt::format("({})**2", *unit));
    outputs.variance = &file.add_image("VARIANCE", axes, summary.variance_type, header);
    io::forget_unit(header);
    outputs.count = &file.add_image("COUNT", axes, PixelType::int16, header);
    return outputs;
  }

  static Json report(Session& session, const FrameList& list, const Frame& grid,
                     const CoaddSummary& summary, const Device& device) {
    Json frames = Json::array();
    for (const auto& [number, frame] : summary.frames) {
      frames.push_back({{"file", list.frames()[number].name},
                        {"weight", frame.weight},
                        {"scale", frame.scale},
                        {"fwhm", frame.fwhm},
                        {"noise", frame.noise},
                        {"stars", frame.alignment.stars},
                        {"rms", frame.alignment.rms},
                        {"overlap", frame.alignment.overlap}});
    }
    const Json left_out = list.report("is left out");
    if (std::isinf(summary.model.gain)) {
      session.warn("the frames state no gain, so VARIANCE is their sky's, without their stars'");
    }
    session.note_at_end(fmt::format(
        "wrote {}: {} of {}, on the grid of {}; FWHM {:.2f}, noise {:.4g} ({}, {:.2f} s)",
        session.output_path(), frames.size(), count_of(std::ssize(list.frames()), "frame"),
        grid.name, summary.model.fwhm, summary.model.noise, device.to_string(), session.seconds()));
    return {{"output", session.output_path()},
            {"grid", grid.name},
            {"fwhm", summary.model.fwhm},
            {"noise", summary.model.noise},
            {"frames", frames},
            {"left_out", left_out},
            {"device", device.to_string()},
            {"seconds", session.seconds()}};
  }

  FrameFlags flags_;
  CoaddOptions options_;
};

const Registration<CoaddCommand> kCoadd("coadd",
                                        "Align, scale and average exposures into a deep template",
                                        "etendue coadd before/ -o deep.fits --preview deep.png");

}  // namespace
}  // namespace etendue::jobs
