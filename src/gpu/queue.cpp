#include "gpu/queue.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>

#include "core/math.hpp"
#include "gpu/resident.hpp"

namespace etendue::gpu {
namespace {

// Enough threads copying to pinned memory to fill a PCIe 5 link.
constexpr int kTransferThreads = 12;

// Over all devices.
std::atomic<Index> bytes_held = 0;
std::atomic<Index> bytes_allowed = std::numeric_limits<Index>::max();
std::atomic<Index> allocations_refused = 0;

struct Timings {
  std::atomic<bool> running = false;
  std::atomic<Index> bytes_moved = 0;
  std::mutex mutex;
  std::map<std::string, double> milliseconds;
};

Timings& timings() {
  static Timings instance;
  return instance;
}

// An argument's bytes, as the type that the kernel declares.
struct PackedArgument {
  template <class T>
  explicit PackedArgument(T value) : size(sizeof value) {
    std::memcpy(&bits, &value, sizeof value);
  }
  std::uint64_t bits = 0;
  std::size_t size;
};

PackedArgument pack(const Kernel& kernel, const KernelParameter& parameter,
                    std::initializer_list<Argument> arguments) {
  const std::string& type = parameter.type;
  for (const Argument& argument : arguments) {
    if (argument.name != parameter.name) continue;
    if (const auto* buffer = std::get_if<Handle>(&argument.value)) {
      if (type == "buffer") return PackedArgument(*buffer);
    } else if (const auto* number = std::get_if<double>(&argument.value)) {
      if (type == "double") return PackedArgument(*number);
      if (type == "float") return PackedArgument(static_cast<float>(*number));
    } else {
      const Index integer = std::get<Index>(argument.value);
      if (type == "i64" || type == "u64") return PackedArgument(integer);
      if ((type == "int" && std::in_range<std::int32_t>(integer)) ||
          (type == "u32" && std::in_range<std::uint32_t>(integer))) {
        return PackedArgument(static_cast<std::uint32_t>(integer));
      }
    }
  }
  throw std::logic_error(fmt::format("kernel {} was given nothing that fits '{} {}'", kernel.name,
                                     type, parameter.name));
}

}  // namespace

Buffer::Buffer(Context& context, Index bytes) : size_(bytes) {
  if (bytes == 0) return;
  if (bytes_held + bytes > bytes_allowed) {
    ++allocations_refused;
    throw OutOfMemory("out of device memory");
  }
  Runtime* runtime = &context.runtime();
  const Handle allocated = runtime->allocate(bytes);
  bytes_held += bytes;
  memory_.reset(allocated, [runtime, bytes](Handle memory) {
    runtime->release(memory);
    bytes_held -= bytes;
  });
}

Queue::Queue(Context& context, const Job& job)
    : context_(context), job_(job), lane_(context.borrow_lane(false)) {}

Index Queue::memory() const {
  return std::min({job_.memory(), context_.runtime().free_memory() / 5 * 4,
                   context_.properties().largest_buffer});
}

void Queue::launch(const Program& program, const std::string& kernel, const Grid& grid,
                   std::initializer_list<Argument> arguments) {
  if (grid.groups.x * grid.groups.y * grid.groups.z == 0) return;
  const Kernel& entry = context_.kernel(program, kernel);
  if (arguments.size() != entry.parameters.size()) {
    throw std::logic_error(fmt::format("kernel {} takes {} arguments, not {}", kernel,
                                       entry.parameters.size(), arguments.size()));
  }
  std::vector<PackedArgument> packed;
  packed.reserve(arguments.size());
  std::vector<RawArgument> raw;
  for (const KernelParameter& parameter : entry.parameters) {
    packed.push_back(pack(entry, parameter, arguments));
    raw.push_back({&packed.back().bits, packed.back().size});
  }

  const bool timed = timings().running;
  double milliseconds = 0;
  context_.runtime().launch(lane_->stream, entry.function, grid, raw,
                            timed ? &milliseconds : nullptr);
  if (timed) {
    const std::lock_guard lock(timings().mutex);
    timings().milliseconds[kernel] += milliseconds;
  }
}

void Queue::fill(const Buffer& buffer, std::uint8_t value) {
  if (buffer.size() == 0) return;
  context_.runtime().fill(lane_->stream, buffer.handle(), buffer.size(), value);
}

void Queue::finish() {
  context_.runtime().finish(lane_->stream);
}

void Queue::transfer(Direction direction, const Buffer& buffer, Index offset, Index units,
                     Index unit_bytes, const Stage& stage) {
  if (offset < 0 || offset + units * unit_bytes > buffer.size()) {
    throw std::logic_error("a transfer runs past the end of its buffer");
  }
  if (units * unit_bytes == 0) return;
  timings().bytes_moved += units * unit_bytes;
  finish();
  Runtime& runtime = context_.runtime();
  const Index block_bytes = std::clamp(units * unit_bytes / kTransferThreads,
                                       Context::kStagingBytes / 8, Context::kStagingBytes);
  const Index step = std::max<Index>(block_bytes / unit_bytes, 1);
  const bool oversized = unit_bytes > Context::kStagingBytes;

  job_.parallel_for(ceil_div(units, step), kTransferThreads, [&](Index i, int /*worker*/) {
    const Rows part{i * step, std::min(step, units - i * step)};
    const Index at = offset + part.first * unit_bytes;
    const Index bytes = part.count * unit_bytes;
    Image<std::byte> unpinned(oversized ? bytes : 0, 1);
    const auto lane = context_.borrow_lane(true);
    std::byte* block = oversized ? unpinned.data() : lane->staging;
    if (direction == Direction::to_device) {
      stage(block, part);
      runtime.copy_in(lane->stream, buffer.handle(), at, block, bytes);
      runtime.finish(lane->stream);
    } else {
      runtime.copy_out(lane->stream, block, buffer.handle(), at, bytes);
      runtime.finish(lane->stream);
      stage(block, part);
    }
  });
}

void Queue::upload(const Buffer& to, const void* from, Index bytes, Index offset) {
  transfer(Direction::to_device, to, offset, bytes, 1, [&](std::byte* block, Rows part) {
    std::memcpy(block, static_cast<const std::byte*>(from) + part.first, part.count);
  });
}

void Queue::download(void* to, const Buffer& from, Index bytes, Index offset) {
  transfer(Direction::to_host, from, offset, bytes, 1, [&](std::byte* block, Rows part) {
    std::memcpy(static_cast<std::byte*>(to) + part.first, block, part.count);
  });
}

void Queue::upload_rows(const Buffer& to, const Source& source, Index frame, Rows rows,
                        PixelType type, Index offset) {
  if (copy_from_resident(*this, to, source, frame, rows, type, offset)) return;
  const Index width = source.shape().width;
  transfer(Direction::to_device, to, offset, rows.count, width * size_of(type),
           [&](std::byte* block, Rows part) {
             source.read(frame, rows.first + part.first, {block, type, width, part.count});
           });
}

void Queue::download_rows(Sink& sink, Index frame, Rows rows, const Buffer& from, PixelType type,
                          Index width, Index offset) {
  if (copy_to_resident(*this, sink, frame, rows, from, type, width, offset)) return;
  transfer(Direction::to_host, from, offset, rows.count, width * size_of(type),
           [&](std::byte* block, Rows part) {
             sink.write(frame, rows.first + part.first, {block, type, width, part.count});
           });
}

Index bytes_moved() {
  return timings().bytes_moved;
}

Index limit_allocations(std::optional<Index> bytes) {
  bytes_allowed = bytes ? bytes_held + *bytes : std::numeric_limits<Index>::max();
  return allocations_refused.exchange(0);
}

void start_timing_kernels() {
  timings().running = true;
}

std::map<std::string, double> stop_timing_kernels() {
  timings().running = false;
  const std::lock_guard lock(timings().mutex);
  return std::exchange(timings().milliseconds, {});
}

}  // namespace etendue::gpu
