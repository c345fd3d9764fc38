#include "filters/missing/gpu.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "core/math.hpp"
#include "engine/ordinary.hpp"
#include "filters/missing/host.hpp"

namespace etendue::filters {

GpuMender::GpuMender(const Job& job, const Source& image, const MissingRule& rule)
    : pixels_(*gpu::resident_pixels(image)), rule_(rule), queue_(pixels_.context, job) {}

std::vector<std::uint32_t> GpuMender::find(std::uint32_t wanted) {
  const gpu::Buffer found = queue_.allocate<std::uint32_t>(pixels_.shape.frames);
  queue_.fill(found, 0);
  launch("find_missing", pixels_,
         {{"named", rule_.named(pixels_.type)},
          {"ranges", ranges_},
          {"wanted", wanted},
          {"found", found}});
  return queue_.download<std::uint32_t>(found, pixels_.shape.frames);
}

std::uint32_t GpuMender::search() {
  const auto in_any_frame = [&] {
    return std::accumulate(found_.begin(), found_.end(), 0U, std::bit_or());
  };
  std::uint32_t wanted = rule_.fill > 0 ? kFoundGap : Found{};
  if (rule_.seeks_blanks())
    wanted |= kFoundBlank | (rule_.seeks_areas() ? kFoundAreas : kFoundNamed);
  found_ = find(wanted);
  const std::vector<DataRange> ranges = judge_areas();
  if ((in_any_frame() & kFoundFill) != 0) {
    ranges_ = queue_.upload(ranges);
    const std::vector<std::uint32_t> outside = find(kFoundFill);
    for (std::size_t i = 0; i < found_.size(); ++i) found_[i] &= outside[i] | ~kFoundFill;
  }
  return in_any_frame();
}

// Only the judged rows come to the host, and only if there are areas of one value.
std::vector<DataRange> GpuMender::judge_areas() {
  constexpr Index kPixelsAtOnce = 1 << 20;
  const Index width = pixels_.shape.width;
  const Index batch = ceil_div(kPixelsAtOnce, width * kJudgedRows);
  const auto has_run = [](std::uint32_t bits) { return (bits & kFoundAreas) != 0; };
  std::vector<DataRange> ranges(found_.size());
  for (Index first = 0; first < pixels_.shape.frames; first += batch) {
    const std::span found(&found_[first], std::min(batch, pixels_.shape.frames - first));
    if (std::ranges::none_of(found, has_run)) continue;
    const Index height = pixels_.shape.height;
    const gpu::ResidentPixels frames = pixels_.part({first, std::ssize(found)}, {0, height});
    std::vector<Index> rows;
    std::vector<Index> asked;
    for (Index i = 0; i < std::ssize(found); ++i) {
      std::ranges::copy(judged_rows(height), std::back_inserter(rows));
      if (has_run(found[i])) asked.push_back(i);
    }
    std::vector<Padding> paddings(found.size());
    judge(frames, rows, asked, paddings);
    std::erase_if(asked, [&](Index i) { return !paddings[i].needs_other_rows; });
    if (!asked.empty()) {
      const gpu::Buffer flags = queue_.allocate<std::uint32_t>(std::ssize(found) * height);
      queue_.fill(flags, 0);
      launch("find_varied", frames, {{"varied", flags}});
      const auto varied = queue_.download<std::uint32_t>(flags, std::ssize(found) * height);
      for (const Index i : asked) {
        std::ranges::copy(judged_rows(std::span(varied).subspan(i * height, height)),
                          &rows[i * kJudgedRows]);
      }
      judge(frames, rows, asked, paddings);
    }
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!paddings[i].zeros) found[i] &= ~kFoundZeros;
      ranges[first + i] = paddings[i].range;
    }
  }
  return ranges;
}

AnyImage GpuMender::take_rows(const gpu::ResidentPixels& frames, const std::vector<Index>& rows,
                              Index step) {
  AnyImage pixels(mended_type(frames.type), frames.shape.width, std::ssize(rows));
  const gpu::Buffer taken = queue_.allocate<std::byte>(pixels.view().height * pixels.view().pitch);
  launch("take_rows", frames, {{"rows", queue_.upload(rows)}, {"step", step}, {"to", taken}},
         kJudgedRows);
  queue_.download(pixels.view().data, taken, taken.size());
  return pixels;
}

JudgedLines GpuMender::judged_lines(Index frame) {
  const auto lines_of = [&](const gpu::ResidentPixels& plane, Index step) {
    Image<double> lines(plane.shape.width, kJudgedRows);
    convert(take_rows(plane, judged_rows(plane.shape.height), step).view(), lines.view());
    return lines;
  };
  const gpu::ResidentPixels plane = pixels_.part({frame, 1}, {0, pixels_.shape.height});
  gpu::ResidentPixels turned = plane;
  std::swap(turned.shape.width, turned.shape.height);
  turned.pitch = 1;
  return {lines_of(plane, 1), lines_of(turned, plane.pitch)};
}

void GpuMender::judge(const gpu::ResidentPixels& frames, const std::vector<Index>& rows,
                      std::span<const Index> asked, std::span<Padding> paddings) {
  const AnyImage pixels = take_rows(frames, rows, 1);
  const MemorySource sample(pixels.view(), frames.shape.frames);
  queue_.job().parallel_for(std::ssize(asked), [&](Index i, int /*worker*/) {
    paddings[asked[i]] = padding_of(sample, asked[i], judged_rows(kJudgedRows), frames.type, rule_);
  });
}

std::unique_ptr<Source> GpuMender::mended_copy() {
  constexpr Index kShareOfMemory = 2;  // Of what the job's own buffers may take.
  const Shape shape = pixels_.shape;
  const PixelType type = mended_type(pixels_.type);
  const Index bytes = shape.width * shape.height * shape.frames * size_of(type);
  const bool blanks = std::ranges::any_of(found_, [](std::uint32_t f) { return f > kFoundGap; });
  const bool fills = rule_.fill > 0;
  if (bytes * (blanks && fills ? 2 : 1) > queue_.memory() / kShareOfMemory) return nullptr;
  std::optional<gpu::ResidentPixels> last = pixels_;
  const auto step = [&](const char* kernel, std::vector<gpu::Argument> arguments) {
    const gpu::Buffer to = queue_.allocate<std::byte>(bytes);
    arguments.emplace_back("to", to);
    launch(kernel, *last, std::move(arguments));
    last.emplace(gpu::ResidentPixels{pixels_.context, to, type, shape});
  };
  try {
    if (blanks) {
      step("blank_missing", {{"named", rule_.named(pixels_.type)},
                             {"found", queue_.upload(found_)},
                             {"ranges", ranges_}});
    }
    if (fills) step("fill_holes", {{"side", rule_.fill}, {"range", rule_.range}});
  } catch (const gpu::OutOfMemory&) {
    return nullptr;
  }
  queue_.finish();
  return std::make_unique<gpu::ResidentSource>(*last);
}

void GpuMender::launch(const char* kernel, const gpu::ResidentPixels& from,
                       std::vector<gpu::Argument> more, Index rows) {
  constexpr Index kThreads = 128;
  constexpr Index kRows = 16;
  const Index across = ceil_div(from.shape.width, kThreads);
  const Index groups = across * ceil_div(rows > 0 ? rows : from.shape.height, kRows);
  more.insert(more.end(), {{"pixels", from.buffer},
                           {"start", from.start},
                           {"pitch", from.pitch},
                           {"frame_stride", from.frame_stride},
                           {"width", from.shape.width},
                           {"height", from.shape.height},
                           {"groups_across", across},
                           {"groups_per_frame", groups}});
  queue_.launch(engine::seeing_ordinary({"filters/missing/kernels/mend.cl"})
                    .define("PIXEL", gpu::type_in_kernels(from.type))
                    .define("TO", gpu::type_in_kernels(mended_type(from.type)))
                    .define("GROUP", kThreads)
                    .define("ROWS", kRows)
                    .define("JUDGED_ROWS", kJudgedRows)
                    .define("AREA_RUN", kAreaRun)
                    .define("AREA_REACH", kAreaReach)
                    .define("FOUND_GAP", kFoundGap)
                    .define("FOUND_BLANK", kFoundBlank)
                    .define("FOUND_NAMED", kFoundNamed)
                    .define("FOUND_ZEROS", kFoundZeros)
                    .define("FOUND_FILL", kFoundFill),
                kernel, {{groups * from.shape.frames}, {kThreads}}, more);
}

}  // namespace etendue::filters
