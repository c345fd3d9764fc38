// Every job, through the library's one interface to them. A new operation needs nothing here.
#include "etendue/jobs.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include <chrono>

#include "jobs/command.hpp"
#include "text.hpp"

namespace etendue::python {
namespace {

JobValue value_from(nb::handle given) {
  if (given.is_none()) return {};
  if (nb::isinstance<JobInput>(given)) return std::move(nb::cast<JobInput&>(given));
  if (nb::isinstance<nb::bytes>(given)) return name_from(nb::borrow<nb::bytes>(given));
  if (nb::isinstance<nb::list>(given) && nb::len(given) > 0) {
    if (nb::isinstance<JobInput>(given[0])) return nb::cast<std::vector<JobInput>>(given);
    if (std::vector<std::string> words; nb::try_cast(given, words)) return words;
    if (std::vector<nb::bytes> names; nb::try_cast(given, names)) {
      std::vector<std::string> paths(names.size());
      std::ranges::transform(names, paths.begin(), name_from);
      return paths;
    }
  }
  return std::visit([](auto&& value) -> JobValue { return value; }, parameter_from(given));
}

void make_request(JobRequest* place, const std::string& command, const nb::list& inputs,
                  const nb::dict& options, const Execution& execution, bool only_check) {
  JobRequest request{command, {}, {}, execution, {}, only_check};
  for (const nb::handle input : inputs) request.inputs.push_back(value_from(input));
  for (const auto [name, value] : options) {
    request.options.emplace(nb::cast<std::string>(name), value_from(value));
  }
  new (place) JobRequest(std::move(request));
}

// The array takes over the column's memory.
nb::object column_array(const Column& column, Index rows, std::vector<std::byte>&& values) {
  using Bytes = std::vector<std::byte>;
  auto* held = new Bytes(std::move(values));
  const nb::capsule owner(held, [](void* each) noexcept { delete static_cast<Bytes*>(each); });
  held->reserve(1);
  const nb::object bytes =
      nb::cast(nb::ndarray<nb::numpy, std::uint8_t>(held->data(), {held->size()}, owner));
  if (column.text) return bytes.attr("view")("S" + std::to_string(column.repeat));
  const nb::object array = bytes.attr("view")(std::string(name_of(column.type)));
  return column.repeat > 1 ? array.attr("reshape")(rows, column.repeat) : array;
}

using Arrays = std::map<const Source*, nb::object>;

// An image is (name, cards, array), and a table (name, cards, columns by name, units).
nb::list parts_of(MemoryFile& file, const Arrays& arrays) {
  nb::list parts;
  for (auto& part : file.parts) {
    if (const auto* image = std::get_if<ImagePart>(&part)) {
      const nb::object array =
          image->pixels ? arrays.at(image->pixels.get()).attr("reshape")(image->axes) : nb::none();
      parts.append(nb::make_tuple(image->name, cards_of(image->header), array));
      continue;
    }
    auto& table = std::get<TablePart>(part);
    nb::dict columns;
    nb::list units;
    for (std::size_t i = 0; i < table.columns.size(); ++i) {
      const Column& column = table.columns[i];
      columns[column.name.c_str()] = column_array(column, table.rows, std::move(table.values[i]));
      units.append(decoded(column.unit));
    }
    parts.append(nb::make_tuple(table.name, cards_of(table.header), columns, units));
  }
  return parts;
}

void draw(const JobResult& kept, const JobRequest& request, std::map<std::string, MemoryFile> files,
          const nb::bytes& name, bool overwrite) {
  const std::string path = name_from(name);
  const JobResult result{std::move(files), {}, {}, {}, {}, kept.drawing};
  const nb::gil_scoped_release released;
  result.preview(request, path, if_exists_for(overwrite));
}

// `allocate(shape, dtype)` gives an array twice: for this module, and for the user. `told` gets
// the warnings, even if the job fails. Returns the members of the `JobResult`, less those.
nb::tuple run(JobRequest& request, const nb::callable& allocate, nb::list told,
              const nb::callable& progress) {
  Arrays arrays;
  request.allocate = [&](const Shape& shape, PixelType type) {
    const nb::gil_scoped_acquire gil;
    const nb::object made = allocate(nb::make_tuple(shape.frames, shape.height, shape.width),
                                     std::string(name_of(type)));
    const auto array = nb::cast<OutputArray>(made[0]);
    ImageStore store{sink_of(array),
                     shared_source_of({InputArray::Plain(array), false, array.stream})};
    arrays[store.source.get()] = made[1];
    return store;
  };
  request.execution.warn = [&](const std::string& message) {
    const nb::gil_scoped_acquire gil;
    told.append(decoded(message));
  };
  // A short call has no time for Python's signals, nor need of them.
  const auto first_report = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  request.execution.progress = [&](double fraction) {
    if (std::chrono::steady_clock::now() < first_report) return;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    progress(fraction);
  };
  JobResult result;
  {
    const nb::gil_scoped_release released;
    result = run_job(request);
  }
  nb::dict files;
  for (auto& [flag, file] : result.files) files[flag.c_str()] = parts_of(file, arrays);
  const nb::object drawing =
      result.drawing ? nb::cast(JobResult{{}, {}, {}, {}, {}, result.drawing}) : nb::none();
  nb::list read;
  for (const auto& path : result.read) read.append(nb::bytes(path.c_str()));
  return nb::make_tuple(files, result.summary, result.details, read, drawing);
}

nb::list parameters_of_job(const std::string& name) {
  nb::list entries;
  const auto command = jobs::job_called(name).make();
  jobs::for_each_table(*command, [&](const Parameters& table) { entries.extend(describe(table)); });
  return entries;
}

const Registration kJobs([](nb::module_& module) {
  nb::class_<JobInput>(module, "JobInput")
      .def("__init__",
           [](JobInput* place, const nb::bytes& path, const std::string& part) {
             new (place) JobInput{std::filesystem::path(name_from(path)), part};
           })
      .def("__init__", [](JobInput* place, const MemoryFile& file, const std::string& part,
                          const std::string& label) {
        new (place) JobInput{file, part, label};
      });
  nb::class_<JobRequest>(module, "JobRequest").def("__init__", &make_request);
  nb::class_<JobResult>(module, "Drawing").def("__call__", &draw);
  module.def("run_job", &run);
  module.def("parameters", &parameters_of_job);
});

}  // namespace
}  // namespace etendue::python
