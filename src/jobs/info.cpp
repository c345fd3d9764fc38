#include "core/pixels.hpp"
#include "filters/summary.hpp"
#include "jobs/command.hpp"

namespace etendue::jobs {
namespace {

class InfoCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("IN", input_, "An image, stack or cube");
    arguments.reads_images();
  }

  Outcome run(Session& session) override {
    session.take_inputs_as_stored();
    const ImageFile& image = session.open(input_);
    const filters::PixelSummary pixels = filters::summarise(Job(session.execution()), image);
    const auto value = [&](double number) {
      const bool whole = !is_float(image.type()) && std::abs(number) < 0x1p53;
      return whole ? Json(static_cast<Index>(number)) : Json(number);
    };
    return {{{"shape", image.axes()},
             {"dtype", name_of(image.type())},
             {"min", value(pixels.min)},
             {"max", value(pixels.max)},
             {"sum", value(pixels.sum)},
             {"nan_count", pixels.nan_count}}};
  }

 private:
  std::string input_;
};

const Registration<InfoCommand> kInfo("info", "Print an image's shape, type and range as JSON",
                                      "etendue info map.fits");

}  // namespace
}  // namespace etendue::jobs
