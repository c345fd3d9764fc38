// The fixture of tests that need a device. They are skipped where it is absent.
#pragma once

#include <gtest/gtest.h>

#include "gpu/context.hpp"

namespace etendue {

template <class Parameter = Backend>
class GpuTest : public testing::TestWithParam<Parameter> {
 protected:
  void SetUp() override {
    execution_.device = {static_cast<Backend>(this->GetParam())};
    if (execution_.device.backend == Backend::cpu) return;
    try {
      context_ = &gpu::Context::open(execution_.device);
    } catch (const DeviceError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  Execution execution_;
  gpu::Context* context_ = nullptr;
};

inline auto each_gpu_backend() {
  return testing::Values(Backend::cuda, Backend::opencl);
}

}  // namespace etendue
