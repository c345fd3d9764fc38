// The Runtime over OpenCL 1.2.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "gpu/runtime.hpp"
#include "gpu/shared_library.hpp"

namespace etendue::gpu {
namespace {

constexpr std::string_view kRemedy =
    "install your GPU's OpenCL driver, or pocl-opencl-icd to run on the CPU";

struct Api {
  SharedLibrary library{{"libOpenCL.so.1"},
                        fmt::format("libOpenCL.so.1 was not found: {}", kRemedy)};
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name being declared.
#define ETENDUE_LOAD(name) decltype(&::name) name = library[#name]
  ETENDUE_LOAD(clGetPlatformIDs);
  ETENDUE_LOAD(clGetDeviceIDs);
  ETENDUE_LOAD(clGetDeviceInfo);
  ETENDUE_LOAD(clCreateContext);
  ETENDUE_LOAD(clCreateCommandQueue);
  ETENDUE_LOAD(clCreateBuffer);
  ETENDUE_LOAD(clReleaseMemObject);
  ETENDUE_LOAD(clEnqueueMapBuffer);
  ETENDUE_LOAD(clEnqueueWriteBuffer);
  ETENDUE_LOAD(clEnqueueReadBuffer);
  ETENDUE_LOAD(clEnqueueFillBuffer);
  ETENDUE_LOAD(clEnqueueNDRangeKernel);
  ETENDUE_LOAD(clEnqueueMarkerWithWaitList);
  ETENDUE_LOAD(clEnqueueBarrierWithWaitList);
  ETENDUE_LOAD(clFlush);
  ETENDUE_LOAD(clFinish);
  ETENDUE_LOAD(clWaitForEvents);
  ETENDUE_LOAD(clCreateProgramWithSource);
  ETENDUE_LOAD(clCreateProgramWithBinary);
  ETENDUE_LOAD(clBuildProgram);
  ETENDUE_LOAD(clGetProgramBuildInfo);
  ETENDUE_LOAD(clGetProgramInfo);
  ETENDUE_LOAD(clReleaseProgram);
  ETENDUE_LOAD(clCreateKernel);
  ETENDUE_LOAD(clGetKernelWorkGroupInfo);
  ETENDUE_LOAD(clSetKernelArg);
  ETENDUE_LOAD(clGetEventProfilingInfo);
  ETENDUE_LOAD(clReleaseEvent);
#undef ETENDUE_LOAD
};

const Api& cl() {
  static const Api api;
  return api;
}

void check_opencl(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  const std::string message = fmt::format("OpenCL cannot {} (error {})", action, status);
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_INVALID_BUFFER_SIZE) {
    throw OutOfMemory(message + ": out of device memory");
  }
  throw DeviceError(message);
}

template <class T>
T device_value(cl_device_id device, cl_device_info which) {
  T value{};
  check_opencl(cl().clGetDeviceInfo(device, which, sizeof value, &value, nullptr),
               "query the device");
  return value;
}

std::string device_text(cl_device_id device, cl_device_info which) {
  return device_value<std::array<char, 1024>>(device, which).data();
}

bool is_cpu(cl_device_id device) {
  return (device_value<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
}

Index shared_bytes_of(cl_device_id device) {
  return std::min(device_value<Index>(device, CL_DEVICE_LOCAL_MEM_SIZE), Properties{}.shared_bytes);
}

// GPUs come first, so that plain "opencl" means a GPU if there is one.
std::vector<cl_device_id> usable_devices() {
  std::array<cl_platform_id, 64> platforms{};
  cl_uint platform_count = 0;
  cl().clGetPlatformIDs(platforms.size(), platforms.data(), &platform_count);
  std::vector<cl_device_id> found;
  for (std::size_t p = 0; p < std::min<std::size_t>(platform_count, platforms.size()); ++p) {
    std::array<cl_device_id, 64> devices{};
    cl_uint count = 0;
    cl().clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, devices.size(), devices.data(), &count);
    found.insert(found.end(), devices.begin(),
                 devices.begin() + std::min<std::size_t>(count, devices.size()));
  }
  if (found.empty()) throw DeviceError(fmt::format("no OpenCL device was found: {}", kRemedy));
  std::erase_if(found, [](cl_device_id device) {
    return device_value<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) == 0;
  });
  if (found.empty()) throw DeviceError("no OpenCL device here has double precision");
  std::stable_partition(found.begin(), found.end(), [](cl_device_id d) { return !is_cpu(d); });
  return found;
}

class OpenClRuntime final : public Runtime {
 public:
  explicit OpenClRuntime(cl_device_id device) : device_(device) {
    cl_int status = CL_SUCCESS;
    context_ = cl().clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
    check_opencl(status, "open the device");
    mapping_queue_ = queue(create_stream());
    const auto floats = device_value<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
    if (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) {
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    }
    constexpr cl_uint kNvidia = 0x10de;
    constexpr cl_device_info kNvidiaComputeCapability = 0x4000;
    cl_uint major = 0;
    if (device_value<cl_uint>(device, CL_DEVICE_VENDOR_ID) == kNvidia) {
      cl().clGetDeviceInfo(device, kNvidiaComputeCapability, sizeof major, &major, nullptr);
    }
    options_ += fmt::format(" -DNVIDIA_MAJOR={} -DSHARED_BYTES={}", major, shared_bytes_of(device));
  }

  Index free_memory() override {
    return static_cast<Index>(device_value<cl_ulong>(device_, CL_DEVICE_GLOBAL_MEM_SIZE));
  }

  // Drivers find the memory only at a buffer's first use, when it is too late to take smaller
  // tiles. So a large one is used here.
  Handle allocate(Index bytes) override {
    cl_mem buffer = create_buffer(CL_MEM_READ_WRITE, bytes);
    if (bytes < 1 << 20) return buffer;
    const std::uint8_t zero = 0;
    const cl_int status = cl().clEnqueueWriteBuffer(mapping_queue_, buffer, CL_TRUE, 0, 1, &zero, 0,
                                                    nullptr, nullptr);
    if (status != CL_SUCCESS) release(buffer);
    check_opencl(status == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status,
                 "allocate memory");
    return buffer;
  }

  void release(Handle buffer) noexcept override { cl().clReleaseMemObject(memory(buffer)); }

  std::byte* allocate_pinned(Index bytes) override {
    cl_int status = CL_SUCCESS;
    void* mapped = cl().clEnqueueMapBuffer(
        mapping_queue_, create_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes), CL_TRUE,
        CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr, &status);
    check_opencl(status, "pin host memory");
    return static_cast<std::byte*>(mapped);
  }

  Handle create_stream() override {
    cl_int status = CL_SUCCESS;
    Handle stream =
        cl().clCreateCommandQueue(context_, device_, CL_QUEUE_PROFILING_ENABLE, &status);
    check_opencl(status, "create a queue");
    return stream;
  }

  // OpenCL makes a new event for each mark, so ours is a place for the latest.
  Handle create_event() override {
    const std::lock_guard lock(events_mutex_);
    return &events_.emplace_back();
  }

  void record(Handle event, Handle stream) override {
    cl_event mark = nullptr;
    check_opencl(cl().clEnqueueMarkerWithWaitList(queue(stream), 0, nullptr, &mark),
                 "mark a queue");
    cl_event old = std::exchange(*static_cast<cl_event*>(event), mark);
    if (old) cl().clReleaseEvent(old);
    check_opencl(cl().clFlush(queue(stream)), "mark a queue");
  }

  void wait_for(Handle event, Handle stream) override {
    check_opencl(
        cl().clEnqueueBarrierWithWaitList(queue(stream), 1, static_cast<cl_event*>(event), nullptr),
        "order two queues");
  }

  void copy_in(Handle stream, Handle to, Index offset, const void* from, Index bytes) override {
    check_opencl(cl().clEnqueueWriteBuffer(queue(stream), memory(to), CL_FALSE, offset, bytes, from,
                                           0, nullptr, nullptr),
                 "copy to the device");
  }

  // With NVIDIA's driver, a queue that several threads finish at once can leave events incomplete.
  void copy_in_and_wait(Handle stream, Handle to, Index offset, const void* from,
                        Index bytes) override {
    cl_event event = nullptr;
    check_opencl(cl().clEnqueueWriteBuffer(queue(stream), memory(to), CL_FALSE, offset, bytes, from,
                                           0, nullptr, &event),
                 "copy to the device");
    completed(event);
  }

  void copy_out(Handle stream, void* to, Handle from, Index offset, Index bytes) override {
    check_opencl(cl().clEnqueueReadBuffer(queue(stream), memory(from), CL_FALSE, offset, bytes, to,
                                          0, nullptr, nullptr),
                 "copy to the host");
  }

  void fill(Handle stream, Handle buffer, Index bytes, std::uint8_t value) override {
    check_opencl(cl().clEnqueueFillBuffer(queue(stream), memory(buffer), &value, 1, 0, bytes, 0,
                                          nullptr, nullptr),
                 "fill memory");
  }

  void finish(Handle stream) override {
    check_opencl(cl().clFinish(queue(stream)), "finish its work");
  }

  std::string binary_format() override {
    return fmt::format("{} {} {} {}", device_text(device_, CL_DEVICE_NAME),
                       device_text(device_, CL_DEVICE_VERSION),
                       device_text(device_, CL_DRIVER_VERSION), options_);
  }

  std::string compile(const std::string& source) override {
    cl_int status = CL_SUCCESS;
    const char* text = source.c_str();
    const Program program(cl().clCreateProgramWithSource(context_, 1, &text, nullptr, &status),
                          cl().clReleaseProgram);
    check_opencl(status, "read a kernel");
    build(program.get());
    std::size_t size = 0;
    check_opencl(
        cl().clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
        "export a kernel");
    std::string binary(size, '\0');
    char* bytes = binary.data();
    check_opencl(
        cl().clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr),
        "export a kernel");
    return binary;
  }

  Handle load(const std::string& binary) override {
    cl_int status = CL_SUCCESS;
    const std::size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    Program program(
        cl().clCreateProgramWithBinary(context_, 1, &device_, &size, &bytes, nullptr, &status),
        cl().clReleaseProgram);
    check_opencl(status, "load a kernel");
    build(program.get());
    return program.release();
  }

  Handle function(Handle module, const std::string& name) override {
    cl_int status = CL_SUCCESS;
    cl_kernel kernel = cl().clCreateKernel(static_cast<cl_program>(module), name.c_str(), &status);
    check_opencl(status, "find kernel " + name);
    cl_ulong needed = 0;
    cl().clGetKernelWorkGroupInfo(kernel, device_, CL_KERNEL_LOCAL_MEM_SIZE, sizeof needed, &needed,
                                  nullptr);
    if (const auto local = device_value<cl_ulong>(device_, CL_DEVICE_LOCAL_MEM_SIZE);
        needed > local) {
      throw DeviceError(fmt::format(
          "kernel {} needs {} bytes of local memory, and this device has {}: use the CPU", name,
          needed, local));
    }
    return kernel;
  }

  void launch(Handle stream, Handle function, const Grid& grid,
              std::span<const RawArgument> arguments, double* milliseconds) override {
    const auto sizes = [](auto... n) { return std::array{static_cast<std::size_t>(n)...}; };
    const auto& [groups, threads] = grid;
    const auto local = sizes(threads.x, threads.y, threads.z);
    const auto global = sizes(groups.x * threads.x, groups.y * threads.y, groups.z * threads.z);
    auto* kernel = static_cast<cl_kernel>(function);
    cl_event event = nullptr;
    if (milliseconds) wake(stream);
    {
      const std::lock_guard lock(arguments_mutex_);
      for (cl_uint i = 0; i < arguments.size(); ++i) {
        check_opencl(cl().clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value),
                     "set a kernel's argument");
      }
      check_opencl(
          cl().clEnqueueNDRangeKernel(queue(stream), kernel, 3, nullptr, global.data(),
                                      local.data(), 0, nullptr, milliseconds ? &event : nullptr),
          "launch a kernel");
    }
    if (!milliseconds) return;
    const Event done = completed(event);
    const auto clock = [&](cl_profiling_info which) {
      cl_ulong nanoseconds = 0;
      check_opencl(
          cl().clGetEventProfilingInfo(event, which, sizeof nanoseconds, &nanoseconds, nullptr),
          "time a kernel");
      return nanoseconds;
    };
    *milliseconds =
        static_cast<double>(clock(CL_PROFILING_COMMAND_END) - clock(CL_PROFILING_COMMAND_START)) /
        1e6;
  }

 private:
  using Program = std::unique_ptr<_cl_program, decltype(Api::clReleaseProgram)>;
  using Event = std::unique_ptr<_cl_event, decltype(Api::clReleaseEvent)>;

  static Event completed(cl_event event) {
    Event owner(event, cl().clReleaseEvent);
    check_opencl(cl().clWaitForEvents(1, &event), "finish its work");
    return owner;
  }

  static cl_command_queue queue(Handle stream) { return static_cast<cl_command_queue>(stream); }
  static cl_mem memory(Handle buffer) { return static_cast<cl_mem>(buffer); }

  // The first kernel after a copy or a pause is stamped up to 40 us longer than it runs. Before one
  // that is timed, an empty kernel takes that place.
  void wake(Handle stream) {
    std::call_once(idle_built_,
                   [&] { idle_ = function(load(compile("kernel void idle() {}")), "idle"); });
    launch(stream, idle_, {}, {}, nullptr);
  }

  cl_mem create_buffer(cl_mem_flags flags, Index bytes) {
    cl_int status = CL_SUCCESS;
    cl_mem buffer = cl().clCreateBuffer(context_, flags, bytes, nullptr, &status);
    check_opencl(status, "allocate memory");
    return buffer;
  }

  void build(cl_program program) {
    const cl_int status =
        cl().clBuildProgram(program, 1, &device_, options_.c_str(), nullptr, nullptr);
    if (status == CL_SUCCESS) return;
    std::size_t size = 0;
    cl().clGetProgramBuildInfo(program, device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    std::vector<char> log(size + 1);
    cl().clGetProgramBuildInfo(program, device_, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
    check_opencl(status, fmt::format("compile a kernel: {}", log.data()));
  }

  cl_device_id device_;
  cl_context context_ = nullptr;
  cl_command_queue mapping_queue_ = nullptr;
  std::string options_ = "-w";
  std::once_flag idle_built_;
  Handle idle_ = nullptr;
  std::mutex events_mutex_;
  std::deque<cl_event> events_;
  std::mutex arguments_mutex_;  // A kernel object holds its arguments until it is enqueued.
};

}  // namespace

std::vector<Properties> opencl_devices() {
  std::vector<Properties> found;
  for (cl_device_id device : usable_devices()) {
    found.push_back({
        .device = {Backend::opencl, static_cast<int>(found.size())},
        .name = device_text(device, CL_DEVICE_NAME),
        .memory = device_value<Index>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
        .largest_buffer = device_value<Index>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .compute_units = device_value<int>(device, CL_DEVICE_MAX_COMPUTE_UNITS),
        .is_cpu = is_cpu(device),
        .shared_bytes = shared_bytes_of(device),
    });
  }
  return found;
}

std::unique_ptr<Runtime> open_opencl(int index) {
  return std::make_unique<OpenClRuntime>(usable_devices().at(index));
}

}  // namespace etendue::gpu
