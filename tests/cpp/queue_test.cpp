#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "gpu/resident.hpp"
#include "gpu_test.hpp"

namespace etendue::gpu {
namespace {

class Queues : public GpuTest<> {
 protected:
  static std::vector<float> ramp(Index count, float first = 0) {
    std::vector<float> values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
  }

  const Job job{{}};
};

TEST_P(Queues, ABufferIsUsedAgainOnlyWhenItsWorkIsDone) {
  context_->pool().release_idle();
  Queue queue(*context_, job);
  Handle first = nullptr;
  {
    const Buffer dropped = queue.allocate<float>(5000);
    first = dropped.handle();
    queue.fill(dropped, 1);
  }
  const Buffer second = queue.allocate<float>(5000);
  EXPECT_NE(second.handle(), first);
  queue.finish();
  EXPECT_EQ(queue.allocate<float>(4990).handle(), first);
  EXPECT_GE(context_->pool().release_idle(), 4 * 5000);
  EXPECT_EQ(context_->pool().release_idle(), 0);
}

TEST_P(Queues, LittleMemoryLiesIdle) {
  const Index bytes = context_->pool().available() / 10;
  if (bytes > context_->properties().largest_buffer) GTEST_SKIP();
  Queue(*context_, job).allocate<std::byte>(bytes);
  EXPECT_LT(context_->pool().release_idle(), bytes);
}

TEST_P(Queues, AnyQueueSeesSmallUploads) {
  Queue writer(*context_, job);
  Queue reader(*context_, job);
  std::vector<Buffer> buffers(40);  // More than the pinned block holds at once.
  for (int i = 0; i < 40; ++i) buffers[i] = writer.upload(ramp(9001, static_cast<float>(i)));
  for (int i = 39; i >= 0; --i) {
    ASSERT_EQ(reader.download<float>(buffers[i], 9001), ramp(9001, static_cast<float>(i)));
  }
}

TEST_P(Queues, WorkFollowsTheCallersStreamOnEveryThread) {
  constexpr Index kBytes = Index{32} << 20;
  Runtime& runtime = context_->runtime();
  const Handle callers = runtime.create_stream();
  const Buffer array(*context_, kBytes);
  for (const bool same_thread : {true, false}) {
    const std::uint8_t last = same_thread ? 9 : 19;
    for (std::uint8_t i = last - 8; i <= last; ++i)
      runtime.fill(callers, array.handle(), kBytes, i);
    const auto loan = context_->caller_streams().lend(callers);
    const auto check = [&] {
      std::uint8_t got = 0;
      Queue(*context_, job).download(&got, array, 1, kBytes - 1);
      EXPECT_EQ(got, last);
    };
    same_thread ? check() : std::thread(check).join();
  }
}

TEST_P(Queues, GapsBetweenRowsAndFramesAreLeftAlone) {
  Queue queue(*context_, job);
  std::vector<float> expected = ramp(200);
  const Buffer memory = queue.upload(expected);
  const ResidentPixels pixels{*context_, memory, PixelType::float32, {5, 4, 2}, 7, 90, 3};
  EXPECT_FALSE(pixels.packed());
  EXPECT_FALSE(pixels.rows_aligned(16));

  std::vector<double> got(10);
  ResidentSource(pixels).read(1, 2, View<double>{got.data(), 5, 2});
  EXPECT_EQ(got, (std::vector<double>{107, 108, 109, 110, 111, 114, 115, 116, 117, 118}));

  ResidentSink sink(pixels);
  sink.write(0, 1, View<const double>{got.data(), 5, 2});
  const Buffer rows = queue.allocate<float>(10);
  queue.upload_rows(rows, ResidentSource(pixels), 0, {1, 2}, PixelType::float32);
  queue.download_rows(sink, 1, {0, 2}, rows, PixelType::float32, 5);
  for (int i = 0; i < 10; ++i) {
    const Index x = i % 5;
    expected[pixels.index_of(0, 1 + i / 5) + x] = static_cast<float>(got[i]);
    expected[pixels.index_of(1, i / 5) + x] = static_cast<float>(got[i]);
  }
  EXPECT_EQ(queue.download<float>(memory, 200), expected);
}

INSTANTIATE_TEST_SUITE_P(Gpu, Queues, each_gpu_backend());

}  // namespace
}  // namespace etendue::gpu
