#include "gpu/queue.hpp"

#include <fmt/format.h>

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
constexpr Index kStagingBytes = Index{4} << 20;

// Up to this size, a transfer takes one thread and the queue's own stream.
constexpr Index kSmallTransferBytes = Index{512} << 10;
constexpr Index kStagingAlignment = 256;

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
                    const std::vector<Argument>& arguments) {
  const std::string& type = parameter.type;
  for (const Argument& argument : arguments) {
    if (argument.name != parameter.name) continue;
    if (const auto* buffer = std::get_if<Buffer>(&argument.value)) {
      if (type == "buffer") return PackedArgument(buffer->handle());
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
  MemoryPool* pool = &context.pool();
  const MemoryPool::Block block = pool->take(bytes);
  bytes_held += bytes;
  *this = Buffer(block.memory, bytes, {block.memory, [pool, block, bytes](Handle /*memory*/) {
                                         pool->give_back(block);
                                         bytes_held -= bytes;
                                       }});
}

Buffer::Buffer(Handle memory, Index bytes, std::shared_ptr<void> keep)
    : memory_(std::make_shared<Memory>()), size_(bytes) {
  memory_->handle = memory;
  memory_->keep = std::move(keep);
}

Queue::Queue(Context& context, const Job& job, Stream stream)
    : context_(context),
      job_(job),
      conduit_(context.borrow_conduit(kSmallTransferBytes)),
      stream_(stream == Stream::callers ? context.caller_streams().own() : nullptr) {
  if (!stream_) stream_ = conduit_->stream;
}

Queue::~Queue() {
  try {
    finish();
  } catch (const DeviceError&) {
    // The device's next user hears of it.
  }
}

Index Queue::memory() const {
  return std::min(
      {job_.memory(), context_.pool().available() / 5 * 4, context_.properties().largest_buffer});
}

Buffer Queue::allocate_bytes(Index bytes) const {
  // Buffers that were dropped with work pending must not pile up beyond the job's memory.
  try {
    if (bytes_held + bytes > job_.memory()) free_dropped();
    return {context_, bytes};
  } catch (const OutOfMemory&) {
    if (!free_dropped()) throw;
    return {context_, bytes};
  }
}

bool Queue::free_dropped() const {
  const std::lock_guard lock(mutex_);
  if (std::ranges::none_of(in_use_, [](const auto& each) { return each.use_count() == 1; })) {
    return false;
  }
  finish();
  return true;
}

void Queue::use(const Buffer& buffer) {
  context_.caller_streams().order_after_loans(stream_, loans_seen_);
  if (!buffer.memory_) return;
  const Handle other = buffer.memory_->filling_on;
  if (other && other != stream_) {
    context_.runtime().finish(other);
    Handle expected = other;
    buffer.memory_->filling_on.compare_exchange_strong(expected, nullptr);
  }
  if (std::find(in_use_.rbegin(), in_use_.rend(), buffer.memory_) == in_use_.rend()) {
    in_use_.push_back(buffer.memory_);
  }
}

void Queue::filling(const Buffer& buffer) {
  const Handle other = buffer.memory_->filling_on.exchange(stream_);
  if (other && other != stream_) context_.runtime().finish(other);
}

void Queue::launch(const Program& program, const std::string& kernel, const Grid& grid,
                   const std::vector<Argument>& arguments) {
  if (grid.groups.x * grid.groups.y * grid.groups.z == 0) return;
  const Kernel& entry = context_.kernel(program, kernel);
  if (arguments.size() != entry.parameters.size()) {
    throw std::logic_error(fmt::format("kernel {} takes {} arguments, not {}", kernel,
                                       entry.parameters.size(), arguments.size()));
  }
  std::vector<PackedArgument> packed;
  packed.reserve(arguments.size());
  std::vector<RawArgument> raw;
  raw.reserve(arguments.size());
  for (const KernelParameter& parameter : entry.parameters) {
    packed.push_back(pack(entry, parameter, arguments));
    raw.push_back({&packed.back().bits, packed.back().size});
  }

  const std::lock_guard ordering(mutex_);
  for (const Argument& argument : arguments) {
    if (const auto* buffer = std::get_if<Buffer>(&argument.value)) use(*buffer);
  }
  const bool timed = timings().running;
  double milliseconds = 0;
  context_.runtime().launch(stream_, entry.function, grid, raw, timed ? &milliseconds : nullptr);
  if (timed) {
    const std::lock_guard lock(timings().mutex);
    timings().milliseconds[kernel] += milliseconds;
  }
}

void Queue::fill(const Buffer& buffer, std::uint8_t value) {
  if (buffer.size() == 0) return;
  const std::lock_guard lock(mutex_);
  use(buffer);
  context_.runtime().fill(stream_, buffer.handle(), buffer.size(), value);
}

void Queue::finish() const {
  const std::lock_guard lock(mutex_);
  if (in_use_.empty()) return;
  context_.runtime().finish(stream_);
  for (const auto& memory : in_use_) {
    Handle own = stream_;
    memory->filling_on.compare_exchange_strong(own, nullptr);
  }
  in_use_.clear();
  staged_bytes_ = 0;
}

void Queue::transfer_small(Direction direction, const Buffer& buffer, Index offset, Index units,
                           Index bytes, const Stage& stage) {
  const std::lock_guard lock(mutex_);
  if (staged_bytes_ + bytes > conduit_->staging_bytes) finish();
  std::byte* block = conduit_->staging + staged_bytes_;
  use(buffer);
  if (direction == Direction::to_device) {
    stage(block, {0, units});
    staged_bytes_ += round_up(bytes, kStagingAlignment);
    context_.runtime().copy_in(stream_, buffer.handle(), offset, block, bytes);
    filling(buffer);
  } else {
    context_.runtime().copy_out(stream_, block, buffer.handle(), offset, bytes);
    finish();
    stage(block, {0, units});
  }
}

void Queue::transfer(Direction direction, const Buffer& buffer, Index offset, Index units,
                     Index unit_bytes, const Stage& stage) {
  if (offset < 0 || offset + units * unit_bytes > buffer.size()) {
    throw std::logic_error("a transfer runs past the end of its buffer");
  }
  if (units * unit_bytes == 0) return;
  timings().bytes_moved += units * unit_bytes;
  if (units * unit_bytes <= kSmallTransferBytes) {
    return transfer_small(direction, buffer, offset, units, units * unit_bytes, stage);
  }
  {
    const std::lock_guard lock(mutex_);
    use(buffer);
    finish();
  }
  Runtime& runtime = context_.runtime();
  const Index block_bytes =
      std::clamp(units * unit_bytes / kTransferThreads, kStagingBytes / 8, kStagingBytes);
  const Index step = std::max<Index>(block_bytes / unit_bytes, 1);
  const bool oversized = unit_bytes > kStagingBytes;

  job_.parallel_for(ceil_div(units, step), kTransferThreads, [&](Index i, int /*worker*/) {
    const Rows part{i * step, std::min(step, units - i * step)};
    const Index at = offset + part.first * unit_bytes;
    const Index bytes = part.count * unit_bytes;
    Image<std::byte> unpinned(oversized ? bytes : 0, 1);
    const auto conduit = context_.borrow_conduit(kStagingBytes);
    std::byte* block = oversized ? unpinned.data() : conduit->staging;
    if (direction == Direction::to_device) {
      stage(block, part);
      // OpenCL leaves it undefined what several queues do to a buffer that they write at once.
      const bool opencl = context_.properties().device.backend == Backend::opencl;
      runtime.copy_in_and_wait(opencl ? stream_ : conduit->stream, buffer.handle(), at, block,
                               bytes);
    } else {
      runtime.copy_out(conduit->stream, block, buffer.handle(), at, bytes);
      runtime.finish(conduit->stream);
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
