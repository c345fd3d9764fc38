// Where and how an operation runs. None of this changes what it computes.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "etendue/image.hpp"

namespace etendue {

enum class Backend {
  automatic,  ///< Whichever should finish the job first; never OpenCL on a CPU.
  cpu,
  cuda,
  opencl,
  all,  ///< Every GPU here, or the CPU if there is none.
};

struct Device {
  Backend backend = Backend::automatic;
  int index = 0;

  /// More devices, to share large work with. An operation that cannot share uses the first alone.
  std::vector<Device> others = {};

  /// From "auto", "all", "cpu", "cuda[:N]" or "opencl[:N]", or a list such as "cuda:0,cuda:1".
  static Device parse(std::string_view text);
  std::string to_string() const;
};

struct Execution {
  /// A device that is named here and is absent is a `DeviceError`, not a fallback.
  Device device;

  /// CPU threads. 0 takes OMP_NUM_THREADS if it is set, or else the cores this process may use.
  int threads = 0;

  /// Bytes of working memory, the caller's own arrays aside. 0 takes half of the machine's.
  Index memory = 0;

  /// Called now and then, on the calling thread, with the fraction done. An exception thrown
  /// here cancels the operation and reaches its caller.
  std::function<void(double)> progress;

  /// Told of anything that makes a result less than fully trustworthy. If empty, such lines go
  /// to standard error.
  std::function<void(const std::string&)> warn;
};

struct DeviceInfo {
  Device device;
  bool available = false;
  std::string description;  ///< What it is, or why it is unavailable and how to get it.
  Index memory = 0;         ///< Bytes.
};

/// Every device here, and an unavailable entry for each back end that has none.
std::vector<DeviceInfo> devices();

/// This library's version, as "major.minor.patch".
std::string_view version();

}  // namespace etendue
