// What a family's GPU code works with: buffers, kernel launches and transfers, the same on CUDA
// and OpenCL.
#pragma once

#include <optional>
#include <variant>

#include "core/rows.hpp"
#include "gpu/context.hpp"

namespace etendue::gpu {

/// Memory on the device, uninitialised. An empty one is a null pointer to a kernel. It may be
/// dropped while work on it is pending: it goes back to the context's pool when that is done.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Context& context, Index bytes);

  /// Memory that someone else owns. `keep` lives as long as the buffer and its pending work.
  Buffer(Handle memory, Index bytes, std::shared_ptr<void> keep = nullptr);

  Index size() const { return size_; }
  Handle handle() const { return memory_ ? memory_->handle : nullptr; }

 private:
  friend class Queue;

  struct Memory {
    Handle handle = nullptr;
    std::shared_ptr<void> keep;
    std::atomic<Handle> filling_on = nullptr;  // The stream of a transfer that is under way.
  };

  std::shared_ptr<Memory> memory_;
  Index size_ = 0;
};

/// A kernel's argument, given by the name that the kernel's source gives it. Any integer serves
/// for an int, u32, i64 or u64 parameter if it fits, and a double for a float.
struct Argument {
  Argument(std::string_view parameter, const Buffer& buffer) : name(parameter), value(buffer) {}
  template <class T>
  requires std::is_arithmetic_v<T> Argument(std::string_view parameter, T number)
      : name(parameter),
        value(static_cast<std::conditional_t<std::is_integral_v<T>, Index, double>>(number)) {}

  std::string_view name;
  std::variant<Buffer, Index, double> value;
};

/// Work on one device, done in the order given, and after the caller's own (see `CallerStreams`).
/// Downloads return when done; anything else may return at once. Any queue may use what another
/// has uploaded, but what kernels write only after `finish`. For overlap, give each of several
/// threads a queue with its own stream.
class Queue {
 public:
  /// Without a stream from the caller, every queue has its own.
  enum class Stream { callers, own };

  Queue(Context& context, const Job& job, Stream stream = Stream::callers);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  /// Waits for the work, but only `finish` reports its failure.
  ~Queue();

  Context& context() const { return context_; }
  const Job& job() const { return job_; }

  /// Bytes that this job's buffers may take on the device.
  Index memory() const;

  template <class T>
  Buffer allocate(Index count) const {
    return allocate_bytes(count * Index{sizeof(T)});
  }

  void launch(const Program& program, const std::string& kernel, const Grid& grid,
              const std::vector<Argument>& arguments);
  void fill(const Buffer& buffer, std::uint8_t value);
  void finish() const;

  /// Says that the last launch was a transfer into `buffer`, which other queues must wait for.
  void filling(const Buffer& buffer);

  // Large transfers pass through pinned blocks on several threads: a plain copy from ordinary
  // memory is several times slower. `from` may be reused at once. Offsets are in bytes.
  void upload(const Buffer& to, const void* from, Index bytes, Index offset = 0);
  void download(void* to, const Buffer& from, Index bytes, Index offset = 0);

  template <class T>
  Buffer upload(const std::vector<T>& values) {
    Buffer buffer = allocate<T>(std::ssize(values));
    upload(buffer, values.data(), buffer.size());
    return buffer;
  }

  template <class T>
  std::vector<T> download(const Buffer& from, Index count) {
    std::vector<T> values(count);
    download(values.data(), from, count * Index{sizeof(T)});
    return values;
  }

  /// Reads rows of a source straight onto the device, as `type`, with no gaps between rows.
  void upload_rows(const Buffer& to, const Source& source, Index frame, Rows rows, PixelType type,
                   Index offset = 0);

  /// Writes rows of `type`, which lie `width` apart on the device, straight to a sink.
  void download_rows(Sink& sink, Index frame, Rows rows, const Buffer& from, PixelType type,
                     Index width, Index offset = 0);

 private:
  enum class Direction { to_device, to_host };

  /// Fills or empties `block`, which holds the units in `part`.
  using Stage = std::function<void(std::byte* block, Rows part)>;
  void transfer(Direction direction, const Buffer& buffer, Index offset, Index units,
                Index unit_bytes, const Stage& stage);

  void transfer_small(Direction direction, const Buffer& buffer, Index offset, Index units,
                      Index bytes, const Stage& stage);
  Buffer allocate_bytes(Index bytes) const;

  /// Finishes if a buffer waits only for that to be freed, and says whether one did.
  bool free_dropped() const;

  /// Comes before any work on `buffer` is given to the stream.
  void use(const Buffer& buffer);

  Context& context_;
  const Job& job_;
  std::shared_ptr<Context::Conduit> conduit_;
  Handle stream_;
  Index loans_seen_ = 0;
  mutable std::recursive_mutex mutex_;
  mutable std::vector<std::shared_ptr<Buffer::Memory>> in_use_;
  mutable Index staged_bytes_ = 0;
};

/// Calls `attempt(budget)`, halving the budget for as long as the device runs out of memory.
/// `attempt` should allocate what it needs and write no output.
template <class Attempt>
auto with_memory_that_fits(Index budget, const Attempt& attempt) {
  for (bool first = true; budget > 0 || first; budget /= 2, first = false) {
    try {
      return attempt(budget);
    } catch (const OutOfMemory&) {
      continue;
    } catch (const ArgumentError&) {
      if (first) throw;
      break;  // It asks the user to allow more memory, but that is not what is lacking.
    }
  }
  throw OutOfMemory(
      "the device has too little free memory, even for small tiles: free some, or use the CPU");
}

/// For tests: lets only so many more bytes be allocated, as if another program held the rest, or
/// lifts that limit. Returns the number of allocations refused since the last call.
Index limit_allocations(std::optional<Index> bytes);

/// For tests: all the bytes that have passed between the host and any device.
Index bytes_moved();

/// For benchmarks: between these calls every launch is timed on the device. The result is
/// milliseconds by kernel name.
void start_timing_kernels();
std::map<std::string, double> stop_timing_kernels();

}  // namespace etendue::gpu
