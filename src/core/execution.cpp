#include "etendue/execution.hpp"

#include <fmt/core.h>

#include <charconv>

#include "core/text.hpp"
#include "etendue/error.hpp"

namespace etendue {

Device Device::parse(std::string_view text) {
  const std::string name = lower_case(trim(text));
  if (name == "auto") return {Backend::automatic};
  if (name == "cpu") return {Backend::cpu};

  const auto colon = name.find(':');
  const std::string api = name.substr(0, colon);
  Device device{api == "cuda" ? Backend::cuda : Backend::opencl};
  bool valid = api == "cuda" || api == "opencl";
  if (valid && colon != std::string::npos) {
    const char* last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + colon + 1, last, device.index);
    valid = error == std::errc{} && end == last && device.index >= 0;
  }
  if (!valid) {
    throw ArgumentError(
        fmt::format("device must be auto, cpu, cuda[:N] or opencl[:N], not '{}'", text));
  }
  return device;
}

std::string Device::to_string() const {
  if (backend == Backend::automatic) return "auto";
  if (backend == Backend::cpu) return "cpu";
  return fmt::format("{}:{}", backend == Backend::cuda ? "cuda" : "opencl", index);
}

std::string_view version() {
  return ETENDUE_VERSION;
}

}  // namespace etendue
