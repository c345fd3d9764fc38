// What the tests and benchmarks need to see of the library's insides.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <chrono>

#include "binding.hpp"
#include "core/simd.hpp"
#include "gpu/nvrtc.hpp"
#include "gpu/queue.hpp"

namespace etendue::python {
namespace {

using Macros = std::map<std::string, std::string>;

// Seconds to copy `array` to the device, and seconds to copy it back into `echo`.
std::pair<double, double> time_round_trip(
    const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>& array,
    const nb::ndarray<nb::c_contig, nb::device::cpu>& echo, const Execution& execution) {
  using Clock = std::chrono::steady_clock;
  const auto bytes = static_cast<Index>(std::min(array.nbytes(), echo.nbytes()));
  const Job job(execution);
  gpu::Queue queue(gpu::Context::open(job.device()), job);
  const gpu::Buffer buffer = queue.allocate<std::byte>(bytes);
  queue.fill(buffer, 0);
  queue.finish();
  const auto start = Clock::now();
  queue.upload(buffer, array.data(), bytes);
  const auto turn = Clock::now();
  queue.download(echo.data(), buffer, bytes);
  return {std::chrono::duration<double>(turn - start).count(),
          std::chrono::duration<double>(Clock::now() - turn).count()};
}

const Registration kDiagnostics([](nb::module_& module) {
  module.def("simd_targets", &simd_targets);
  module.def("force_simd_target", [](const std::string& name) { force_simd_target(name); });
  module.def("bytes_moved", &gpu::bytes_moved);
  module.def("limit_allocations", &gpu::limit_allocations, nb::arg("bytes").none());
  module.def("start_timing_kernels", &gpu::start_timing_kernels);
  module.def("stop_timing_kernels", &gpu::stop_timing_kernels);
  module.def("time_round_trip", &time_round_trip, nb::call_guard<nb::gil_scoped_release>());
  module.def("kernel_files",
             [] { return Macros(gpu::kernel_files().begin(), gpu::kernel_files().end()); });
  module.def("programs_built", [] {
    std::vector<std::pair<std::string, Macros>> programs;
    for (const gpu::Program& program : gpu::Context::programs_built()) {
      programs.emplace_back(program.file, program.macros);
    }
    return programs;
  });
  module.def("nvrtc_version", &gpu::nvrtc_version);
  module.def("nvrtc_report", [](const std::string& file, const Macros& macros, int architecture) {
    return gpu::compile_with_nvrtc(gpu::assemble({file, macros}, Backend::cuda), architecture)
        .report;
  });
});

}  // namespace
}  // namespace etendue::python
