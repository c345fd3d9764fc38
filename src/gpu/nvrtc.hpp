// NVIDIA's run-time compiler. It needs no GPU and no driver.
#pragma once

#include <string>

namespace etendue::gpu {

/// Throws `DeviceError`, saying what to install, if NVRTC is absent.
std::string nvrtc_version();

/// That of the newest one that can serve a GPU of this compute capability. Throws if none can.
std::string nvrtc_version_for(int architecture);

struct CudaBinary {
  std::string code;
  std::string report;  ///< Registers, spills and shared memory of each kernel.
};

/// `architecture` is the compute capability, as in 90.
CudaBinary compile_with_nvrtc(const std::string& source, int architecture);

}  // namespace etendue::gpu
