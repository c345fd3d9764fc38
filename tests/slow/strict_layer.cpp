// A layer for the OpenCL loader. The device has 32 KB of local memory, and $LAYER_LOG gets a word
// for each upload: "clash" if another queue has yet to finish writing that buffer, or else "alone".
// Oclgrind runs one command at a time, and so cannot tell.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <vector>

namespace {

struct Upload {
  cl_mem buffer;
  cl_command_queue queue;
  cl_event event;
};

cl_icd_dispatch driver;
cl_icd_dispatch layer;
std::mutex mutex;
std::vector<Upload> pending;  // Those that nobody has waited for.

cl_int device_info(cl_device_id device, cl_device_info which, size_t size, void* value,
                   size_t* written) {
  const cl_int status = driver.clGetDeviceInfo(device, which, size, value, written);
  if (which == CL_DEVICE_LOCAL_MEM_SIZE && value) *static_cast<cl_ulong*>(value) = 32768;
  return status;
}

cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                    size_t size, const void* from, cl_uint count, const cl_event* after,
                    cl_event* event) {
  const std::lock_guard lock(mutex);
  const bool clash = std::ranges::any_of(
      pending, [&](const Upload& other) { return other.buffer == buffer && other.queue != queue; });
  std::ofstream(std::getenv("LAYER_LOG"), std::ios::app) << (clash ? "clash\n" : "alone\n");
  const cl_int status =
      driver.clEnqueueWriteBuffer(queue, buffer, blocks, offset, size, from, count, after, event);
  if (!blocks) pending.push_back({buffer, queue, event ? *event : nullptr});
  return status;
}

cl_int finish(cl_command_queue queue) {
  const cl_int status = driver.clFinish(queue);
  const std::lock_guard lock(mutex);
  std::erase_if(pending, [&](const Upload& each) { return each.queue == queue; });
  return status;
}

cl_int wait_for_events(cl_uint count, const cl_event* events) {
  const cl_int status = driver.clWaitForEvents(count, events);
  const std::lock_guard lock(mutex);
  std::erase_if(pending,
                [&](const Upload& each) { return std::count(events, events + count, each.event); });
  return status;
}

}  // namespace

cl_int clGetLayerInfo(cl_layer_info which, size_t /*size*/, void* value, size_t* /*written*/) {
  if (which != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  *static_cast<cl_layer_api_version*>(value) = CL_LAYER_API_VERSION_100;
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint /*entries*/, const cl_icd_dispatch* below, cl_uint* own_entries,
                   const cl_icd_dispatch** own) {
  layer = driver = *below;
  layer.clGetDeviceInfo = device_info;
  layer.clEnqueueWriteBuffer = write_buffer;
  layer.clFinish = finish;
  layer.clWaitForEvents = wait_for_events;
  *own_entries = sizeof layer / sizeof(void*);
  *own = &layer;
  return CL_SUCCESS;
}
