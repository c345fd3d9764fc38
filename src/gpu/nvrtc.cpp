#include "gpu/nvrtc.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <mutex>

#include "gpu/runtime.hpp"
#include "gpu/shared_library.hpp"

namespace etendue::gpu {
namespace {

// The CUDA release that the driver serves, as in 12. With no driver, any compiler will do.
int driver_release() {
  int version = 13000;
  if (void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
    reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"))(&version);
  }
  return version / 1000;
}

struct Nvrtc {
  SharedLibrary library;
  int (*version)(int*, int*) = library["nvrtcVersion"];
  int (*create)(Handle*, const char*, const char*, int, const char* const*,
                const char* const*) = library["nvrtcCreateProgram"];
  int (*destroy)(Handle*) = library["nvrtcDestroyProgram"];
  int (*compile)(Handle, int, const char* const*) = library["nvrtcCompileProgram"];
  int (*log_size)(Handle, std::size_t*) = library["nvrtcGetProgramLogSize"];
  int (*log)(Handle, char*) = library["nvrtcGetProgramLog"];
  int (*code_size)(Handle, std::size_t*) = library["nvrtcGetCUBINSize"];
  int (*code)(Handle, char*) = library["nvrtcGetCUBIN"];
  int (*ptx_size)(Handle, std::size_t*) = library["nvrtcGetPTXSize"];
  int (*ptx)(Handle, char*) = library["nvrtcGetPTX"];
  int (*target_count)(int*) = library["nvrtcGetNumSupportedArchs"];
  int (*targets)(int*) = library["nvrtcGetSupportedArchs"];
  const char* (*describe)(int) = library["nvrtcGetErrorString"];
};

void check_nvrtc(const Nvrtc& api, int status) {
  if (status != 0) throw DeviceError(fmt::format("NVRTC failed: {}", api.describe(status)));
}

// The newest first. A driver cannot load what a later release's compiler makes. Each is large, so
// it is loaded only when those before it would not do.
const Nvrtc* compiler_number(std::size_t number) {
  static constexpr std::array kNames = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"};
  static std::size_t next = 13 - std::clamp(driver_release(), 11, 13);
  static std::deque<Nvrtc> loaded;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  while (loaded.size() <= number && next < kNames.size()) {
    const char* name = kNames.at(next++);
    if (dlopen(name, RTLD_NOW | RTLD_LOCAL)) loaded.push_back({{{name}, name}});
  }
  return number < loaded.size() ? &loaded[number] : nullptr;
}

std::string how_to_get_nvrtc() {
  return fmt::format(
      "put the CUDA toolkit's lib64 in LD_LIBRARY_PATH or, if pip installed Etendue, pip install "
      "nvidia-cuda-nvrtc-cu{}",
      std::clamp(driver_release(), 11, 12));
}

const Nvrtc& newest_compiler() {
  if (const Nvrtc* api = compiler_number(0)) return *api;
  throw DeviceError(fmt::format("NVRTC for CUDA {} or earlier was not found: {}",
                                std::clamp(driver_release(), 11, 13), how_to_get_nvrtc()));
}

std::string version_of(const Nvrtc& api) {
  int major = 0;
  int minor = 0;
  check_nvrtc(api, api.version(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

// The latest of its targets that is not later than `architecture`, or 0.
int nearest_target(const Nvrtc& api, int architecture) {
  int count = 0;
  check_nvrtc(api, api.target_count(&count));
  std::vector<int> targets(count);
  check_nvrtc(api, api.targets(targets.data()));
  std::erase_if(targets, [&](int target) { return target > architecture; });
  return targets.empty() ? 0 : std::ranges::max(targets);
}

// A GPU that is newer than the compiler gets PTX for an older one, which its driver finishes.
std::pair<const Nvrtc&, int> compiler_for(int architecture) {
  const Nvrtc& newest = newest_compiler();
  for (std::size_t i = 0; const Nvrtc* api = compiler_number(i); ++i) {
    if (const int target = nearest_target(*api, architecture)) return {*api, target};
  }
  throw DeviceError(
      fmt::format("NVRTC {} no longer serves this card (sm_{}), but CUDA 12's may: {}",
                  version_of(newest), architecture, how_to_get_nvrtc()));
}

}  // namespace

std::string nvrtc_version() {
  return version_of(newest_compiler());
}

std::string nvrtc_version_for(int architecture) {
  return version_of(compiler_for(architecture).first);
}

CudaBinary compile_with_nvrtc(const std::string& source, int architecture) {
  const auto chosen = compiler_for(architecture);
  const Nvrtc& api = chosen.first;
  const bool native = chosen.second == architecture;
  Handle program = nullptr;
  check_nvrtc(api, api.create(&program, source.c_str(), "etendue.cu", 0, nullptr, nullptr));
  const std::unique_ptr<Handle, int (*)(Handle*)> owner(&program, api.destroy);
  const auto fetch = [&](auto size_of, auto get) {
    std::size_t size = 0;
    check_nvrtc(api, size_of(program, &size));
    std::string bytes(size, '\0');
    check_nvrtc(api, get(program, bytes.data()));
    return bytes;
  };

  const std::string target =
      fmt::format("--gpu-architecture={}_{}", native ? "sm" : "compute", chosen.second);
  const std::array options = {target.c_str(), "--fmad=false", "--ptxas-options=-v",
                              "--generate-line-info"};
  const int status = api.compile(program, options.size(), options.data());
  std::string log = fetch(api.log_size, api.log);
  if (log.ends_with('\0')) log.pop_back();
  if (status != 0) {
    throw DeviceError(fmt::format("NVRTC {} cannot compile a kernel for sm_{}: {}", version_of(api),
                                  architecture, log));
  }
  return {native ? fetch(api.code_size, api.code) : fetch(api.ptx_size, api.ptx), log};
}

}  // namespace etendue::gpu
