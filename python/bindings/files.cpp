// Files, files in memory, and headers.
#include <fmt/format.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "etendue/jobs.hpp"
#include "io/copy.hpp"
#include "io/fits/metadata.hpp"
#include "io/foreign_headers.hpp"
#include "io/raster.hpp"
#include "io/stacks/stack.hpp"
#include "jobs/files.hpp"
#include "jobs/subtract/kernel_file.hpp"
#include "text.hpp"

namespace etendue::python {
namespace {

std::unique_ptr<ImageFile> open_unlocked(const nb::bytes& name, const std::string& part,
                                         bool ignore_checksums, const Execution& execution) {
  const std::string path = name_from(name);
  const nb::gil_scoped_release unlocked;
  OpenOptions options;
  options.planes_are_frames = true;
  options.ignore_checksums = ignore_checksums;
  options.warn = execution.warn;
  return open_image(path, part, options);
}

nb::object read_image(const nb::bytes& name, const std::string& part, bool ignore_checksums,
                      const Execution& execution) {
  const auto file = open_unlocked(name, part, ignore_checksums, execution);
  const Shape shape = file->shape();
  const nb::object array = nb::module_::import_("numpy").attr("empty")(
      nb::make_tuple(shape.frames, shape.height, shape.width), std::string(name_of(file->type())));
  const auto sink = sink_of(nb::cast<OutputArray>(array));
  {
    const nb::gil_scoped_release unlocked;
    io::copy_pixels(*file, *sink, execution);
  }
  return array.attr("reshape")(file->axes());
}

// Its axes, its type and its keywords. Whoever reads its pixels is told of any doubts.
nb::tuple inspect_image(const nb::bytes& name, const std::string& part) {
  Execution silent;
  silent.warn = [](const std::string& /*message*/) {};
  const auto file = open_unlocked(name, part, false, silent);
  nb::dict header;
  for (const io::Attribute& each : io::attributes_of(file->header())) {
    const auto* text = std::get_if<std::string>(&each.value);
    header[decoded(each.name)] = text ? decoded(*text) : nb::cast(each.value);
  }
  return nb::make_tuple(file->axes(), std::string(name_of(file->type())), header);
}

void add_array(MemoryFile& file, const std::string& name, const std::string& cards,
               const Axes& axes, const InputArray& frames) {
  file.parts.emplace_back(ImagePart{name, axes, header_from(cards), shared_source_of(frames)});
}

// Pixels that Python fetches: `fetch(frame, first_row, rows)` gives them as one frame.
class FetchedSource final : public Source {
 public:
  FetchedSource(const Shape& shape, PixelType type, nb::callable fetch)
      : shape_(shape), type_(type), fetch_(std::move(fetch)) {}
  ~FetchedSource() override {
    const nb::gil_scoped_acquire gil;
    fetch_.reset();
  }

  Shape shape() const override { return shape_; }
  PixelType type() const override { return type_; }

  void read(Index frame, Index first_row, AnyView rows) const override {
    const nb::gil_scoped_acquire gil;
    const nb::object fetched = fetch_(frame, first_row, rows.height);
    source_of(nb::cast<InputArray>(fetched))->read(0, 0, rows);
  }

 private:
  Shape shape_;
  PixelType type_;
  nb::callable fetch_;
};

// `like` has the shape and the type of the frames.
void add_fetched(MemoryFile& file, const std::string& name, const std::string& cards,
                 const Axes& axes, const InputArray& like, nb::callable fetch) {
  const auto form = source_of(like);
  file.parts.emplace_back(
      ImagePart{name, axes, header_from(cards),
                std::make_shared<FetchedSource>(form->shape(), form->type(), std::move(fetch))});
}

// A column is an array [row, value], of bytes if it is text.
void add_columns(
    MemoryFile& file, const std::string& name, const std::string& cards,
    const std::vector<std::tuple<std::string, std::string, bool,
                                 nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig>>>& columns) {
  TablePart table{name, {}, header_from(cards), 0, {}};
  for (const auto& [title, unit, text, array] : columns) {
    table.columns.push_back(
        {title, pixel_type_from(array.dtype()), static_cast<Index>(array.shape(1)), unit, text});
    table.rows = static_cast<Index>(array.shape(0));
    const auto* bytes = static_cast<const std::byte*>(array.data());
    table.values.emplace_back(bytes, bytes + array.nbytes());
  }
  file.parts.emplace_back(std::move(table));
}

void write_file(const MemoryFile& file, const nb::bytes& name, bool overwrite,
                const Execution& execution) {
  const std::string path = name_from(name);
  const nb::gil_scoped_release unlocked;
  file.write(path, if_exists_for(overwrite), execution);
}

std::vector<nb::bytes> list_files(const std::vector<nb::bytes>& arguments) {
  std::vector<std::string> names(arguments.size());
  std::ranges::transform(arguments, names.begin(), name_from);
  std::vector<nb::bytes> paths;
  for (const std::string& path : io::list_images(names))
    paths.emplace_back(path.data(), path.size());
  return paths;
}

void refuse_if_input(const nb::bytes& output, const std::vector<nb::bytes>& inputs) {
  jobs::RunFiles files;
  for (const nb::bytes& name : inputs) files.add_input(name_from(name));
  files.admit(name_from(output), IfExists::replace);
}

using LabelTuple = std::tuple<std::string, Index, std::optional<double>, double, std::string>;

void bind_headers(nb::module_& module) {
  module.def("cards_of", [](const std::vector<std::pair<std::string, Header::Value>>& keywords) {
    Header header;
    for (const auto& [name, value] : keywords) io::add_attribute(header, {name, value});
    return cards_of(header);
  });
  module.def("unit_in_cards",
             [](const std::string& cards) { return describe(header_from(cards), {}).unit; });
  module.def("scale_in_cards", [](const std::string& cards, const Axes& axes) {
    const Description description = describe(header_from(cards), axes);
    std::string text = description.unit;
    for (const Axis& axis : description.axes)
      text += fmt::format(", {:.3g} {}", axis.step.value_or(0), axis.unit);
    return decoded(text);
  });
  module.def("fits_metadata", [](const std::string& own, const std::string& primary) {
    return cards_of(io::metadata_of(header_from(own), header_from(primary)));
  });
  module.def(
      "labels_as_cards",
      [](const std::vector<LabelTuple>& given, const std::string& unit,
         std::optional<double> white) {
        std::vector<io::AxisLabel> axes;
        axes.reserve(given.size());
        for (const auto& [name, length, first, step, axis_unit] : given)
          axes.push_back({name, length, first, step, axis_unit});
        return cards_of(io::header_of_labels(axes, unit, white));
      },
      nb::arg(), nb::arg(), nb::arg().none());
  module.def("kernel_header", [](const std::vector<double>& background, Index height, Index width) {
    Header header;
    jobs::describe_kernel({1, 0, {}, background, width, height}, header);
    return cards_of(header);
  });
}

const Registration kFiles([](nb::module_& module) {
  module.def("read_image", &read_image);
  module.def("inspect_image", &inspect_image);
  module.def("list_images", &list_files);
  module.def("refuse_if_input", &refuse_if_input);
  for (const auto& [name, rule] :
       {std::pair{"frame_shape", &io::shape_of}, {"stack_shape", &io::stack_shape_of}}) {
    module.def(name, [rule = rule](const Axes& axes) {
      const Shape shape = rule(axes);
      return nb::make_tuple(shape.frames, shape.height, shape.width);
    });
  }
  nb::class_<MemoryFile>(module, "MemoryFile")
      .def(nb::init<>())
      .def("add_image", &add_array)
      .def("add_fetched", &add_fetched)
      .def("add_table", &add_columns)
      .def("write", &write_file);
  bind_headers(module);
});

}  // namespace
}  // namespace etendue::python
