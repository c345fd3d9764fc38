// An open GPU, and the choice of one.
#pragma once

#include <limits>
#include <map>
#include <memory>
#include <mutex>

#include "core/job.hpp"
#include "gpu/caller_streams.hpp"
#include "gpu/kernel_source.hpp"
#include "gpu/memory_pool.hpp"
#include "gpu/runtime.hpp"

namespace etendue::gpu {

struct Kernel {
  std::string name;
  Handle function = nullptr;
  std::vector<KernelParameter> parameters;
};

/// Shared by every job and thread, and open until the process ends: opening is the slow part.
class Context {
 public:
  /// `device` names CUDA or OpenCL. Throws `DeviceError` if it is absent.
  static Context& open(const Device& device);

  /// Every program that any context has built.
  static std::vector<Program> programs_built();

  /// `MemoryPool::release_idle` on every open device.
  static Index release_idle_memory();

  const Properties& properties() const { return properties_; }
  Runtime& runtime() const { return *runtime_; }
  MemoryPool& pool() { return pool_; }
  CallerStreams& caller_streams() { return caller_streams_; }

  /// Compiles the program at its first use.
  const Kernel& kernel(const Program& program, const std::string& name);

  /// A stream, and pinned memory for its transfers.
  struct Conduit {
    Handle stream = nullptr;
    std::byte* staging = nullptr;
    Index staging_bytes = 0;
  };

  /// A conduit for the holder's sole use. It goes back to the context when dropped, and must have
  /// finished by then.
  std::shared_ptr<Conduit> borrow_conduit(Index staging_bytes);

 private:
  struct Module {
    std::string source;
    Handle handle = nullptr;
    std::map<std::string, Kernel> kernels = {};
  };

  explicit Context(Properties properties);

  Properties properties_;
  std::unique_ptr<Runtime> runtime_;
  MemoryPool pool_{*runtime_, properties_};
  CallerStreams caller_streams_{*runtime_};
  std::mutex modules_mutex_;
  std::map<Program, Module> modules_;
  std::mutex conduits_mutex_;
  std::vector<Conduit> idle_conduits_;
};

/// A rough size of a job, from which `auto` chooses.
struct Cost {
  double cpu_seconds = 0;  ///< On one thread.
  double bytes_moved = 0;  ///< To the device and back.
};

/// The GPU that the job names first or that should finish first; null means the CPU.
Context* choose(const Job& job, const Cost& cost);

/// What a list or `all` stands for here. Throws `DeviceError` if a device is absent.
std::vector<Device> devices_in(const Device& list);

/// The same, or nothing if there is too little work for more than one.
std::vector<Device> worth_sharing(const Device& list, const Cost& cost);

/// Of CUDA's devices, or OpenCL's.
std::vector<std::string> names_of_all(Backend api);

/// What `auto` should know of a process that runs many jobs. Set it before the first.
struct Workload {
  Index jobs = 1;  ///< They share the cost of opening a GPU.
  double cores_per_job = std::numeric_limits<double>::infinity();
  int rank_on_node = 0;  ///< Neighbouring ranks take different GPUs.
};
void set_workload(const Workload& workload);

/// What `choose` chose, to report to the caller.
inline Device device_of(const Context* context) {
  return context ? context->properties().device : Device{Backend::cpu};
}

}  // namespace etendue::gpu
