// A layer for the OpenCL loader. The device has 32 KB of local memory, and $LAYER_LOG gets a word
// for each upload: "clash" if another queue has yet to finish writing that buffer, or else "alone".
// Oclgrind runs one command at a time, and so cannot tell.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>

namespace {

cl_icd_dispatch driver;
cl_icd_dispatch layer;
std::mutex mutex;
std::map<cl_mem, cl_command_queue> writers;

cl_int device_info(cl_device_id device, cl_device_info which, size_t size, void* value,
                   size_t* written) {
  const cl_int status = driver.clGetDeviceInfo(device, which, size, value, written);
  if (which == CL_DEVICE_LOCAL_MEM_SIZE && value) *static_cast<cl_ulong*>(value) = 32768;
  return status;
}

cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                    size_t size, const void* from, cl_uint count, const cl_event* after,
                    cl_event* event) {
  {
    const std::lock_guard lock(mutex);
    const bool clash = writers.contains(buffer) && writers[buffer] != queue;
    std::ofstream(std::getenv("LAYER_LOG"), std::ios::app) << (clash ? "clash\n" : "alone\n");
    if (!blocks) writers[buffer] = queue;
  }
  return driver.clEnqueueWriteBuffer(queue, buffer, blocks, offset, size, from, count, after,
                                     event);
}

cl_int finish(cl_command_queue queue) {
  const cl_int status = driver.clFinish(queue);
  const std::lock_guard lock(mutex);
  std::erase_if(writers, [&](const auto& each) { return each.second == queue; });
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
  *own_entries = sizeof layer / sizeof(void*);
  *own = &layer;
  return CL_SUCCESS;
}
