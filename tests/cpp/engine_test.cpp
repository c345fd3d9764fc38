// The engine's tiles, edges and passes, and the separable filter on it, against plain loops.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/math.hpp"
#include "engine/driver.hpp"
#include "engine/scratch.hpp"
#include "filters/separable/gaussian.hpp"
#include "filters/separable/separable_gpu.hpp"
#include "gpu_test.hpp"

namespace etendue::engine {
namespace {

using TileFunction = std::function<void(Tile&, const Site&)>;

class Calling final : public Worker {
 public:
  Calling(const TileFunction& function, const Site& site) : function_(function), site_(site) {}
  void run(Tile& tile) override { function_(tile, site_); }

 private:
  const TileFunction& function_;
  const Site& site_;
};

// Folds the line at its ends until `index` lies within it.
double beyond(Edge edge, Index index, Index size, double outside,
              const std::function<double(Index)>& at) {
  if (index >= 0 && index < size) return at(index);
  const Index end = index < 0 ? 0 : size - 1;
  const auto again = [&](Index other) { return beyond(edge, other, size, outside, at); };
  if (edge == Edge::constant) return outside;
  if (edge == Edge::nearest || size == 1) return at(end);
  if (edge == Edge::wrap) return again(index < 0 ? index + size : index - size);
  if (edge == Edge::reflect) return again(2 * end - index + (index < 0 ? -1 : 1));
  return edge == Edge::mirror ? again(2 * end - index) : 2 * at(end) - again(2 * end - index);
}

struct Place {
  Backend backend;
  bool resident;

  explicit operator Backend() const { return backend; }
};

class Tiles : public GpuTest<Place> {
 protected:
  Scratch scratch(const Shape& shape, PixelType type) const {
    return {shape, type, {1 << 30, GetParam().resident ? context_ : nullptr, 1 << 30}, "a test"};
  }

  // Small whole numbers, whose sums are exact.
  const Source& make_image(const Shape& shape) {
    shape_ = shape;
    values_.resize(shape.width * shape.height * shape.frames);
    for (double& value : values_) value = static_cast<double>(random_() % 200);
    image_.emplace(scratch(shape, PixelType::uint16));
    for (Index frame = 0; frame < shape.frames; ++frame) {
      image_->write(
          frame, 0,
          View<double>{&values_[frame * shape.width * shape.height], shape.width, shape.height});
    }
    return *image_;
  }

  double expected(const Input& input, Index frame, Index x, Index y) const {
    frame = reflected(frame, shape_.frames);
    const double value = beyond(input.edge, x, shape_.width, input.outside, [&](Index column) {
      return beyond(input.edge, y, shape_.height, input.outside, [&](Index row) {
        if (input.flip_y) row = shape_.height - 1 - row;
        return values_[(frame * shape_.height + row) * shape_.width +
                       (input.flip_x ? shape_.width - 1 - column : column)];
      });
    });
    return (value - input.level(frame)) * input.factor;
  }

  Driver driver(Operation operation, const TileFunction& function, Index most_rows) const {
    operation.cpu = {.make = worker<Calling>(function), .best_rows = most_rows};
    operation.gpu = {.make = worker<Calling>(function), .most_rows = most_rows, .most_frames = 2};
    return {job_, operation, context_};
  }

  static std::vector<float> fetch(const Site& site, const gpu::Buffer& buffer) {
    return site.queue->download<float>(buffer, buffer.size() / 4);
  }

  std::mt19937 random_{1};
  Job job_{{{}, 3, 0, {}, {}}};  // Three threads.
  Shape shape_;
  std::vector<double> values_;
  std::optional<Scratch> image_;
};

TEST_P(Tiles, ShowEachPixelOnceWithItsHalo) {
  const std::vector<double> levels = {3, 0, 100};
  for (int trial = 0; trial < 48; ++trial) {
    const auto pick = [&](Index most) { return 1 + static_cast<Index>(random_() % most); };
    const Shape shape{pick(trial % 4 == 0 ? 2 : 40), pick(trial % 5 == 0 ? 2 : 30), 3};
    const Input input{.source = &make_image(shape),
                      .halo = pick(9),
                      .edge = static_cast<Edge>(1 + trial % 6),
                      .outside = 7,
                      .levels = levels,
                      .factor = pick(2) == 1 ? 1.0F : -2.0F,
                      .flip_x = pick(2) == 1,
                      .flip_y = pick(2) == 1};
    std::atomic<Index> rows_seen = 0;
    std::atomic<Index> wrong = 0;
    const TileFunction check = [&](Tile& tile, const Site& site) {
      const GpuView resident = site.queue ? tile.gpu_input(0) : GpuView{};
      const std::vector<float> all =
          site.queue ? fetch(site, resident.buffer) : std::vector<float>{};
      for (Index i = 0; i < tile.frames().count; ++i) {
        const View<const float> seen =
            site.queue ? View<const float>{&all[resident.start + i * resident.frame_stride], 0, 0,
                                           resident.pitch}
                       : tile.input(0);
        for (Index y = -input.halo; y < tile.rows().count + input.halo; ++y) {
          for (Index x = -input.halo; x < shape.width + input.halo; ++x) {
            wrong += seen.row(y)[x] != expected(input, tile.frame() + i, x, tile.rows().first + y);
          }
        }
        rows_seen += tile.rows().count;
      }
    };
    driver({shape, {input}}, check, pick(40)).run();
    EXPECT_EQ(rows_seen, 3 * shape.height) << trial;
    EXPECT_EQ(wrong, 0) << trial;
  }
}

TEST_P(Tiles, OfOneFrameCanGoToOneWorkerForSeveralPasses) {
  const Shape shape{11, 23, 5};
  const Source& image = make_image(shape);
  std::vector<Index> rows_seen(shape.frames);
  const TileFunction walk = [&](Tile& tile, const Site& /*site*/) {
    for (const Rows strip : tile.strips()) {
      tile.go_to(strip);
      EXPECT_EQ(rows_seen[tile.frame()], tile.rows().first);
      rows_seen[tile.frame()] += strip.count;
    }
  };
  const Method method{.make = worker<Calling>(walk), .most_rows = 7};
  Driver(job_,
         {.shape = shape,
          .inputs = {{&image}},
          .cpu = method,
          .gpu = method,
          .cut = Cut::for_one_worker},
         context_)
      .run();
  EXPECT_EQ(rows_seen, std::vector<Index>(5, 23));
}

TEST_P(Tiles, GiveAVolumeItsGaussianDerivatives) {
  using filters::gaussian_weights;
  const Shape shape{37, 21, 4};
  const Source& image = make_image(shape);
  for (const int order : {0, 1}) {
    const std::array weights = {gaussian_weights(1.2, 1 - order, 5),
                                gaussian_weights(0.8, order, 3),
                                gaussian_weights(0.6, order + 1, 2)};
    const filters::Separable filter(weights[0], weights[1]);
    const filters::Taps depth(weights[2]);
    const Index halo = filter.radius;
    Input input = filters::filter_input(image, halo, Edge::reflect);
    input.frames = 5;
    Scratch result(shape, PixelType::float32, Room::in_memory_if(true), "a test");

    const TileFunction on_cpu = [&](Tile& tile, const Site& /*site*/) {
      const Index rows = tile.rows().count;
      std::vector<View<const float>> frames;
      for (Index i = 0; i < 5; ++i) {
        const auto own =
            tile.reader(0).on_host(tile.frame() - 2 + i, tile.rows(), i).as<const float>();
        frames.push_back(own.rows(-halo, rows + 2 * halo).columns(-halo, input.copy_pitch()));
      }
      Image<float> flat(input.copy_pitch(), rows + 2 * halo + input.spare_rows);
      filters::filter_frames({&depth, 1}, frames, std::array{flat.view().rows(0, rows + 2 * halo)});
      Image<float> plane(filters::kFilterStep, rows);
      const View<float> own = plane.view().columns(0, shape.width);
      filters::CpuFilter().apply(filter, flat.row(halo) + halo, flat.width(), own);
      convert(own, tile.output(0));
    };
    const TileFunction on_gpu = [&](Tile& tile, const Site& site) {
      gpu::Queue& queue = *site.queue;
      const Index rows = tile.rows().count;
      filters::GpuFilter across(queue, filter, shape.width, rows);
      for (Index frame = tile.frame(); frame < tile.frames().end(); ++frame) {
        GpuView middle = tile.reader(0).on_gpu({frame - 2, 5}, tile.rows());
        const GpuView flat{queue.allocate<std::byte>(middle.buffer.size()), middle.start,
                           middle.pitch};
        middle.start += 2 * middle.frame_stride;
        filter_frames(queue, depth, queue.upload(depth.weights), middle.from(-halo, -halo),
                      middle.frame_stride, flat.from(-halo, -halo));
        const GpuView plane = across.allocate_plane();
        across.apply(across.upload(filter), flat, rows, plane);
        const std::vector<float> found = fetch(site, plane.buffer);
        result.write(frame, tile.rows().first,
                     View<const float>{found.data(), shape.width, rows, plane.pitch});
      }
    };
    driver({shape, {input}, {{&result}}}, context_ ? on_gpu : on_cpu, 8).run();

    for (Index i = 0; i < shape.width * shape.height * shape.frames; i += 7) {
      const Index x = i % shape.width;
      const Index y = i / shape.width % shape.height;
      const Index z = i / shape.width / shape.height;
      double sum = 0;
      for (Index t = 0; t < Index{11} * 7 * 5; ++t) {
        sum += weights[0][t % 11] * weights[1][t / 11 % 7] * weights[2][t / 77] *
               expected(input, z + t / 77 - 2, x + t % 11 - 5, y + t / 11 % 7 - 3);
      }
      ASSERT_NEAR(result.in_memory(z)->as<float>().row(y)[x], sum, 1e-4) << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Engine, Tiles,
                         testing::Values(Place{Backend::cpu, false}, Place{Backend::cuda, false},
                                         Place{Backend::cuda, true}, Place{Backend::opencl, false},
                                         Place{Backend::opencl, true}));

TEST(Engine, ScratchOnTheDiskKeepsEachFrame) {
  Scratch scratch({3, 2, 2}, PixelType::int32, {}, "a test");
  EXPECT_FALSE(scratch.in_memory(0));
  std::array<float, 3> row = {1, -2, 3};
  scratch.write(1, 1, View<float>{row.data(), 3, 1});
  scratch.write(0, 1, View<const float>{std::array<float, 3>{}.data(), 3, 1});
  std::array<std::int32_t, 3> found = {};
  scratch.read(1, 1, View<std::int32_t>{found.data(), 3, 1});
  EXPECT_EQ(found, (std::array{1, -2, 3}));
}

}  // namespace
}  // namespace etendue::engine
