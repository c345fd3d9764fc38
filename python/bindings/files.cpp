// Whole images from and to files. Paths arrive as bytes, so that any name works.
#include "binding.hpp"
#include "core/math.hpp"
#include "core/rows.hpp"
#include "etendue/io.hpp"

namespace etendue::python {
namespace {

std::filesystem::path path_from(const nb::bytes& name) {
  return std::string(name.c_str(), name.size());
}

void copy_pixels(const Source& from, Sink& to, const Execution& execution) {
  const Job job(execution);
  const Shape shape = from.shape();
  const Index step = std::max<Index>((2 << 20) / (shape.width * size_of(from.type())), 1);
  const Index per_frame = ceil_div(shape.height, step);
  job.expect(static_cast<double>(shape.frames * per_frame));
  job.parallel_for(shape.frames * per_frame, [&](Index i, int /*worker*/) {
    const Index frame = i / per_frame;
    const Index top = i % per_frame * step;
    const Index count = std::min(step, shape.height - top);
    if (const auto target = to.in_memory(frame)) {
      from.read(frame, top, target->rows(top, count));
    } else {
      to.write(frame, top, RowReader(from, from.type()).read(frame, {top, count}));
    }
    job.advance(1);
  });
}

nb::object read_image(const nb::bytes& name, const std::string& part, const Execution& execution) {
  const std::filesystem::path path = path_from(name);
  std::unique_ptr<ImageFile> file;
  {
    const nb::gil_scoped_release unlocked;
    file = open_image(path, part);
  }
  const Shape shape = file->shape();
  const nb::object array = nb::module_::import_("numpy").attr("empty")(
      nb::make_tuple(shape.frames, shape.height, shape.width), std::string(name_of(file->type())));
  const auto sink = sink_of(nb::cast<OutputArray>(array));
  {
    const nb::gil_scoped_release unlocked;
    copy_pixels(*file, *sink, execution);
  }
  return array.attr("reshape")(file->axes());
}

void write_image(const nb::bytes& name, const InputArray& frames, const Axes& axes, bool overwrite,
                 const Execution& execution) {
  const std::filesystem::path path = path_from(name);
  const auto source = source_of(frames);
  const nb::gil_scoped_release unlocked;
  const auto file = create_output(path, overwrite ? IfExists::replace : IfExists::fail);
  copy_pixels(*source, file->add_image({}, axes, source->type(), {}), execution);
  file->commit();
}

const Registration kFiles([](nb::module_& module) {
  module.def("read_image", &read_image);
  module.def("write_image", &write_image);
});

}  // namespace
}  // namespace etendue::python
