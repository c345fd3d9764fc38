// The extension module: errors, devices and the settings of a call.
#include <set>

#include "binding.hpp"
#include "core/job.hpp"
#include "etendue/error.hpp"

namespace etendue::python {
namespace {

void bind_errors(nb::module_& module) {
  const auto publish = [](nb::handle type, const char* meaning) {
    type.attr("__module__") = "etendue";
    type.attr("__doc__") = meaning;
  };
  publish(nb::exception<DataError>(module, "DataError", PyExc_ValueError),
          "The pixels cannot give a result.");
  publish(nb::exception<DeviceError>(module, "DeviceError", PyExc_RuntimeError),
          "A GPU is absent, or has failed.");
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const ArgumentError& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    } catch (const FileError& error) {
      PyErr_SetObject(PyExc_OSError, nb::steal(PyUnicode_DecodeFSDefault(error.what())).ptr());
    }
  });
}

// The tasks of one Dask call would each say the same, but for the figures.
bool is_news(const std::string& call, std::string message) {
  static std::set<std::string> told;
  std::erase_if(message, [](char c) { return c >= '0' && c <= '9'; });
  return call.empty() || told.insert(call + message).second;
}

// Operations run without the GIL, and take it back only for these two calls.
Execution make_execution(const std::string& device, int threads, const std::string& memory,
                         const std::string& call) {
  Execution execution;
  execution.device = Device::parse(device);
  execution.threads = threads;
  execution.memory = memory.empty() ? 0 : parse_memory(memory);
  execution.progress = [](double /*fraction*/) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  execution.warn = [call](const std::string& message) {
    const nb::gil_scoped_acquire gil;
    if (!is_news(call, message)) return;
    if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 3) != 0) throw nb::python_error();
  };
  return execution;
}

nb::list list_devices() {
  nb::list found;
  for (const DeviceInfo& info : devices()) {
    found.append(
        nb::make_tuple(info.device.to_string(), info.available, info.description, info.memory));
  }
  return found;
}

}  // namespace
}  // namespace etendue::python

NB_MODULE(_native, module) {
  using namespace etendue::python;
  nb::set_leak_warnings(false);  // Other packages may hold our objects until Python exits.
  bind_errors(module);
  nb::class_<etendue::Execution>(module, "Execution").def_ro("memory", &etendue::Execution::memory);
  module.def("execution", &make_execution, nb::arg(), nb::arg(), nb::arg(), nb::arg() = "");
  module.def("devices", &list_devices);
  module.attr("version") = std::string(etendue::version());
  for (const auto bind : Registration::all()) bind(module);
}
