// The few calls in which CUDA and OpenCL differ. Families use Queue instead.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "etendue/error.hpp"
#include "etendue/execution.hpp"

namespace etendue::gpu {

/// A buffer, stream, module or function of the API in use.
using Handle = void*;

class OutOfMemory : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// What OpenCL promises to a group of threads.
inline constexpr Index kLeastSharedBytes = 32 << 10;

struct Properties {
  Device device;
  std::string name;
  Index memory = 0;
  Index largest_buffer = 0;
  int compute_units = 1;
  bool is_cpu = false;
  Index shared_bytes = 48 << 10;  ///< That a group of threads may use; never more.
};

struct Extent {
  Index x = 1;
  Index y = 1;
  Index z = 1;
};

/// Work-groups (blocks) in each dimension, and threads in each group. Only the first dimension
/// may have more than 65535 groups.
struct Grid {
  Extent groups;
  Extent threads;
};

struct RawArgument {
  const void* value;
  std::size_t size;
};

/// One open device. Any thread may call; copies and launches return before they finish.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual Index free_memory() = 0;
  virtual Handle allocate(Index bytes) = 0;
  virtual void release(Handle buffer) noexcept = 0;

  // These three last as long as the process.
  virtual std::byte* allocate_pinned(Index bytes) = 0;
  virtual Handle create_stream() = 0;
  virtual Handle create_event() = 0;

  /// Work that a stream is given after `wait_for` follows what the other held at `record`.
  virtual void record(Handle event, Handle stream) = 0;
  virtual void wait_for(Handle event, Handle stream) = 0;

  virtual void copy_in(Handle stream, Handle to, Index offset, const void* from, Index bytes) = 0;
  virtual void copy_out(Handle stream, void* to, Handle from, Index offset, Index bytes) = 0;
  virtual void fill(Handle stream, Handle buffer, Index bytes, std::uint8_t value) = 0;
  virtual void finish(Handle stream) = 0;

  /// Several threads may do this on one stream at once.
  virtual void copy_in_and_wait(Handle stream, Handle to, Index offset, const void* from,
                                Index bytes) {
    copy_in(stream, to, offset, from, bytes);
    finish(stream);
  }

  /// Text that differs whenever a binary from `compile` might not be fit to load.
  virtual std::string binary_format() = 0;
  virtual std::string compile(const std::string& source) = 0;
  virtual Handle load(const std::string& binary) = 0;
  virtual Handle function(Handle module, const std::string& name) = 0;

  /// If `milliseconds` is given, waits for the kernel and stores its time on the device.
  virtual void launch(Handle stream, Handle function, const Grid& grid,
                      std::span<const RawArgument> arguments, double* milliseconds) = 0;
};

// The lists throw `DeviceError`, saying what to install, rather than come back empty.
std::vector<Properties> cuda_devices();
std::vector<Properties> opencl_devices();
std::unique_ptr<Runtime> open_cuda(int index);
std::unique_ptr<Runtime> open_opencl(int index);

}  // namespace etendue::gpu
