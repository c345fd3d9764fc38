#include "gpu/context.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "core/simd.hpp"
#include "gpu/kernel_cache.hpp"

namespace etendue::gpu {
namespace {

// What `auto` assumes, from bench/sweep.py on an H100 and its 16 processors.
constexpr double kThreadScaling = 0.8;  // n threads are n to this power times as fast as one.
constexpr double kSecondsToOpen = 0.35;
constexpr double kSecondsPerJob = 1e-3;
constexpr double kBytesPerSecond = 15e9;
constexpr double kSpeedInCpuThreads = 200;

// With less work than this on one thread, handing out pieces takes as long as doing them.
constexpr double kLeastSecondsToShare = 0.01;

struct Registry {
  std::mutex mutex;
  std::map<std::pair<Backend, int>, Context*> contexts;
  std::atomic<bool> any_open = false;
  Workload workload;
};

Registry& registry() {
  static auto* instance = new Registry;  // Drivers may be gone by the time destructors run.
  return *instance;
}

// Neither API survives a fork: a child that calls a driver its parent started hangs or crashes.
void refuse_after_fork() {
  static bool forked = false;
  [[maybe_unused]] static const int watch = pthread_atfork(nullptr, nullptr, [] { forked = true; });
  if (forked) {
    throw DeviceError(
        "a forked process cannot use a GPU once its parent has: start it with 'spawn', or use "
        "the CPU");
  }
}

std::vector<Properties> list(Backend api) {
  refuse_after_fork();
  // Some OpenCL drivers report no devices to a second thread while the first starts them.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return api == Backend::cuda ? cuda_devices() : opencl_devices();
}

// Merely listing OpenCL's devices can take 60 MB, which is not worth it where there is no GPU.
bool machine_shows_a_gpu() {
  constexpr std::array kNodes = {"/dev/nvidiactl", "/dev/dri", "/dev/kfd", "/dev/dxg"};
  return std::any_of(kNodes.begin(), kNodes.end(),
                     [](const char* node) { return access(node, F_OK) == 0; });
}

Properties properties_of(const Device& device) {
  const std::vector<Properties> found = list(device.backend);
  if (device.index < 0 || device.index >= std::ssize(found)) {
    throw DeviceError(fmt::format("the last is {}", found.back().device.to_string()));
  }
  return found[device.index];
}

template <class Action>
auto naming_device(const Device& device, const Action& action) {
  try {
    return action();
  } catch (const DeviceError& error) {
    const std::string name = Device{device.backend, device.index}.to_string();
    throw DeviceError(fmt::format("device {} is unavailable: {}", name, error.what()));
  }
}

// CUDA's, or else OpenCL's, so that no GPU counts twice.
std::vector<Device> every_gpu() {
  std::vector<Device> gpus;
  if (!machine_shows_a_gpu()) return gpus;
  for (const Backend api : {Backend::cuda, Backend::opencl}) {
    try {
      for (const Properties& each : list(api)) {
        if (!each.is_cpu) gpus.push_back(each.device);
      }
    } catch (const DeviceError&) {
      // Nobody asked for these by name.
    }
    if (!gpus.empty()) break;
  }
  return gpus;
}

// CUDA's, or else OpenCL's. The user hears once why a GPU that is there goes unused.
Context* own_gpu(const Job& job) {
  if (!machine_shows_a_gpu()) return nullptr;
  const bool nvidia = access("/dev/nvidiactl", F_OK) == 0;
  std::string why;
  for (const Backend api : {Backend::cuda, Backend::opencl}) {
    try {
      std::vector<Properties> gpus = list(api);
      std::erase_if(gpus, std::mem_fn(&Properties::is_cpu));
      if (gpus.empty()) continue;
      return &Context::open(gpus[registry().workload.rank_on_node % gpus.size()].device);
    } catch (const DeviceError& error) {
      if (nvidia == (api == Backend::cuda)) why = error.what();
    }
  }
  // A display's chip needs no excuse, nor does a GPU that the user or the scheduler has hidden.
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool expected =
      nvidia ? !visible || (*visible != 0 && *visible != '-') : access("/dev/kfd", F_OK) == 0;
  static std::atomic_flag told;
  if (expected && !why.empty() && !told.test_and_set()) job.warn("using the CPU, as " + why);
  return nullptr;
}

double seconds_to_start() {
  const auto jobs = static_cast<double>(registry().workload.jobs);
  return registry().any_open ? kSecondsPerJob : std::max(kSecondsToOpen / jobs, kSecondsPerJob);
}

double seconds_on_gpu(const Cost& cost) {
  return cost.bytes_moved / kBytesPerSecond + cost.cpu_seconds / kSpeedInCpuThreads;
}

}  // namespace

Context::Context(Properties properties)
    : properties_(std::move(properties)),
      runtime_(properties_.device.backend == Backend::cuda
                   ? open_cuda(properties_.device.index)
                   : open_opencl(properties_.device.index)) {}

Context& Context::open(const Device& device) {
  const std::pair name(device.backend, device.index);
  return *naming_device(device, [&] {
    refuse_after_fork();
    const std::lock_guard lock(registry().mutex);
    auto& contexts = registry().contexts;
    if (!contexts.contains(name)) {
      const Properties found = properties_of(device);
      contexts.emplace(name, new Context(found));
      if (!found.is_cpu) registry().any_open = true;
    }
    return contexts.at(name);
  });
}

std::vector<Program> Context::programs_built() {
  std::vector<Program> programs;
  const std::lock_guard lock(registry().mutex);
  for (const auto& entry : registry().contexts) {
    const std::lock_guard modules_lock(entry.second->modules_mutex_);
    for (const auto& module : entry.second->modules_) programs.push_back(module.first);
  }
  return programs;
}

Index Context::release_idle_memory() {
  const std::lock_guard lock(registry().mutex);
  Index bytes = 0;
  for (const auto& entry : registry().contexts) {
    refuse_after_fork();
    bytes += entry.second->pool_.release_idle();
  }
  return bytes;
}

const Kernel& Context::kernel(const Program& program, const std::string& name) {
  const std::lock_guard lock(modules_mutex_);
  auto built = modules_.find(program);
  if (built == modules_.end()) {
    const std::string source = assemble(program, properties_.device.backend);
    built = modules_.emplace(program, Module{source, load_module(*runtime_, source)}).first;
  }
  Module& module = built->second;
  if (!module.kernels.contains(name)) {
    const auto parameters = parameters_of_kernel(module.source, name);
    module.kernels.emplace(name, Kernel{name, runtime_->function(module.handle, name), parameters});
  }
  return module.kernels.at(name);
}

std::shared_ptr<Context::Conduit> Context::borrow_conduit(Index staging_bytes) {
  Conduit conduit;
  {
    const std::lock_guard lock(conduits_mutex_);
    const auto idle = std::ranges::find(idle_conduits_, staging_bytes, &Conduit::staging_bytes);
    if (idle != idle_conduits_.end()) {
      conduit = *idle;
      idle_conduits_.erase(idle);
    }
  }
  if (!conduit.stream) {
    conduit = {runtime_->create_stream(), runtime_->allocate_pinned(staging_bytes), staging_bytes};
  }
  return {new Conduit(conduit), [this](Conduit* dropped) {
            const std::unique_ptr<Conduit> owner(dropped);
            const std::lock_guard lock(conduits_mutex_);
            idle_conduits_.push_back(*dropped);
          }};
}

Context* choose(const Job& job, const Cost& cost) {
  if (job.device().backend == Backend::automatic) {
    const double threads = std::min<double>(job.threads(), registry().workload.cores_per_job);
    const double on_cpu = cost.cpu_seconds / std::min(threads, std::pow(threads, kThreadScaling));
    return seconds_to_start() + seconds_on_gpu(cost) < on_cpu ? own_gpu(job) : nullptr;
  }
  const bool one = job.device().backend != Backend::all && job.device().others.empty();
  const Device first = one ? job.device() : devices_in(job.device()).front();
  return first.backend == Backend::cpu ? nullptr : &Context::open(first);
}

std::vector<Device> devices_in(const Device& list) {
  std::vector<Device> devices = list.backend == Backend::all ? every_gpu() : listed_in(list);
  if (devices.empty()) return {{Backend::cpu}};
  for (const Device& each : devices) {
    if (each.backend != Backend::cuda && each.backend != Backend::opencl) continue;
    naming_device(each, [&] { return properties_of(each); });
  }
  return devices;
}

std::vector<Device> worth_sharing(const Device& list, const Cost& cost) {
  const bool several = list.backend == Backend::all ? seconds_on_gpu(cost) > seconds_to_start()
                                                    : !list.others.empty();
  if (!several || cost.cpu_seconds < kLeastSecondsToShare) return {};
  return devices_in(list);
}

std::vector<std::string> names_of_all(Backend api) {
  const std::vector<Properties> found = list(api);
  const bool any_gpu = !std::all_of(found.begin(), found.end(), std::mem_fn(&Properties::is_cpu));
  std::vector<std::string> names;
  for (const Properties& each : found) {
    if (!any_gpu || !each.is_cpu) names.push_back(each.device.to_string());
  }
  return names;
}

void set_workload(const Workload& workload) {
  registry().workload = workload;
}

}  // namespace etendue::gpu

namespace etendue {

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> found = {
      {{Backend::cpu},
       true,
       fmt::format("{} threads, {}", default_threads(), simd_targets().front()),
       machine_memory()}};
  for (const Backend api : {Backend::cuda, Backend::opencl}) {
    try {
      for (const gpu::Properties& each : gpu::list(api)) {
        found.push_back({each.device, true, each.name, each.memory});
      }
    } catch (const DeviceError& error) {
      found.push_back({{api}, false, error.what()});
    }
  }
  return found;
}

}  // namespace etendue
