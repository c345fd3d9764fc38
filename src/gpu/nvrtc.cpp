#include "gpu/nvrtc.hpp"

#include <algorithm>
#include <array>
#include <memory>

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

// A driver cannot load what a later release's compiler makes.
SharedLibrary load_nvrtc() {
  static constexpr std::array kNames = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"};
  const int release = std::clamp(driver_release(), 11, 13);
  const char* package = release > 11 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc-cu11";
  return {std::span(kNames).subspan(13 - release),
          fmt::format("NVRTC for CUDA {} or earlier was not found: put the CUDA toolkit's lib64 in "
                      "LD_LIBRARY_PATH or, if pip installed Etendue, pip install {}",
                      release, package)};
}

struct Nvrtc {
  SharedLibrary library = load_nvrtc();
  int (*version)(int*, int*) = library["nvrtcVersion"];
  int (*create)(Handle*, const char*, const char*, int, const char* const*,
                const char* const*) = library["nvrtcCreateProgram"];
  int (*destroy)(Handle*) = library["nvrtcDestroyProgram"];
  int (*compile)(Handle, int, const char* const*) = library["nvrtcCompileProgram"];
  int (*log_size)(Handle, std::size_t*) = library["nvrtcGetProgramLogSize"];
  int (*log)(Handle, char*) = library["nvrtcGetProgramLog"];
  int (*code_size)(Handle, std::size_t*) = library["nvrtcGetCUBINSize"];
  int (*code)(Handle, char*) = library["nvrtcGetCUBIN"];
  const char* (*describe)(int) = library["nvrtcGetErrorString"];
};

const Nvrtc& nvrtc() {
  static const Nvrtc api;
  return api;
}

void check_nvrtc(int status) {
  if (status != 0) throw DeviceError(fmt::format("NVRTC failed: {}", nvrtc().describe(status)));
}

std::string fetch(Handle program, int (*size_of)(Handle, std::size_t*), int (*get)(Handle, char*)) {
  std::size_t size = 0;
  check_nvrtc(size_of(program, &size));
  std::string bytes(size, '\0');
  check_nvrtc(get(program, bytes.data()));
  return bytes;
}

}  // namespace

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtc().version(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

CudaBinary compile_with_nvrtc(const std::string& source, int architecture) {
  const Nvrtc& api = nvrtc();
  Handle program = nullptr;
  check_nvrtc(api.create(&program, source.c_str(), "etendue.cu", 0, nullptr, nullptr));
  const std::unique_ptr<Handle, int (*)(Handle*)> owner(&program, api.destroy);

  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array options = {target.c_str(), "--fmad=false", "--ptxas-options=-v",
                              "--generate-line-info"};
  const int status = api.compile(program, options.size(), options.data());
  std::string log = fetch(program, api.log_size, api.log);
  if (log.ends_with('\0')) log.pop_back();
  if (status != 0) {
    throw DeviceError(fmt::format("NVRTC {} cannot compile a kernel for sm_{}: {}", nvrtc_version(),
                                  architecture, log));
  }
  return {fetch(program, api.code_size, api.code), log};
}

}  // namespace etendue::gpu
