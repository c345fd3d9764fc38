#include "engine/reader.hpp"

#include "core/math.hpp"
#include "engine/padding.hpp"

namespace etendue::engine {
namespace {

// Bytes. A longer copy goes in parts, between which the caller can cancel.
constexpr Index kLongestUnwatchedCopy = 64 << 20;

// Bytes. A queue makes smaller transfers one at a time.
constexpr Index kLeastFrameForThread = 512 << 10;

bool suits(const Input& input, PixelType type, Index pitch) {
  return type == input.type && (input.pitch == 0 || input.pitch == pitch);
}

std::optional<ConstAnyView> in_place_on_host(const Input& input, Index frame) {
  const auto pixels = input.source->in_memory(frame);
  if (!pixels || !suits(input, pixels->type, pixels->pitch / size_of(pixels->type))) return {};
  return pixels;
}

const gpu::ResidentPixels* in_place_on_gpu(const Input& input, const gpu::Context& context) {
  const gpu::ResidentPixels* pixels = gpu::resident_pixels(*input.source, context);
  return pixels && suits(input, pixels->type, pixels->pitch) ? pixels : nullptr;
}

}  // namespace

gpu::Buffer upload_levels(gpu::Queue& queue, const Input& input) {
  if (!input.has_levels()) return {};
  return queue.upload(std::vector(input.levels.begin(), input.levels.end()));
}

StripCost Reader::cost(const Input& input, const gpu::Context* context) {
  if (!input.source) return {};
  const bool suitable = context ? in_place_on_gpu(input, *context) != nullptr
                                : in_place_on_host(input, 0).has_value();
  if (suitable && !input.needs_copy()) return {};
  const Index row = input.copy_pitch() * size_of(input.type);
  const Index frames = std::max<Index>(input.frames, 1);
  return {frames * row, 2 * row * (frames * input.halo + input.spare_rows)};
}

Reader::Reader(const Input& input, const Site& site)
    : input_(input),
      site_(site),
      as_it_lies_(!input.needs_copy()),
      checked_(as_it_lies_ && input.pitch == 0 ? dynamic_cast<const CheckedSource*>(input.source)
                                               : nullptr) {
  if (!input.source || !site.queue) return;
  if (as_it_lies_ && in_place_on_gpu(input, site.queue->context())) return;
  const Index frames =
      input.source->shape().frames == 1 ? 1 : std::max<Index>(input.frames, 1) + site.frames - 1;
  copy_ = site.queue->allocate<std::byte>((frames * copy_rows() + 2 * input.spare_rows) *
                                          input.copy_pitch() * size_of(input.type));
  if (gpu::resident_pixels(*input.source)) levels_ = upload_levels(*site.queue, input);
}

Index Reader::copy_rows() const {
  const Index rows = site_.rows + 2 * input_.halo;
  return input_.pads() ? rows : std::min(rows, input_.source->shape().height);
}

// Those made together share a block, which may then have huge pages.
void Reader::make_slots(Index count) {
  const Index lacking = count - std::ssize(slots_);
  if (lacking <= 0) return;
  const Index rows = copy_rows() + 2 * input_.spare_rows;
  const AnyView block =
      slot_memory_.emplace_back(input_.type, input_.copy_pitch(), lacking * rows).view();
  for (Index i = 0; i < lacking; ++i) slots_.push_back({block.rows(i * rows, rows), {}});
}

void Reader::on_host(Rows frames, Rows rows, const std::function<void(Index, ConstAnyView)>& use) {
  if (!input_.source) return;
  for (Index frame = frames.first; frame < frames.end(); ++frame) {
    if (as_it_lies_ && in_place_on_host(input_, reflected(frame, input_.source->shape().frames))) {
      continue;
    }
    make_slots(frames.count);
  }
  site_.job.parallel_for(frames.count, site_.threads, [&](Index i, int /*worker*/) {
    use(frames.first + i, on_host(frames.first + i, rows, i));
  });
}

ConstAnyView Reader::on_host(Index frame, Rows rows, Index slot) {
  if (!input_.source) return {};
  const Shape shape = input_.source->shape();
  frame = reflected(frame, shape.frames);
  if (const auto pixels = in_place_on_host(input_, frame); pixels && as_it_lies_) {
    return pixels->rows(rows.first, rows.count);
  }
  if (checked_) {
    const Rows around = input_.around(rows);
    if (const auto pixels = checked_->unchanged(frame, around, input_.type)) {
      return pixels->rows(rows.first - around.first, rows.count);
    }
  }
  make_slots(slot + 1);
  HostCopy& copy = slots_[slot];
  const Rows around = input_.around(rows);
  const AnyView to = copy.pixels.rows(input_.spare_rows, around.count);
  if (const Held wanted{{frame, 1}, around}; input_.writable || copy.held != wanted) {
    copy.held = {};
    const PaddedRows padded(input_, {frame, 1}, around);
    if (site_.threads > 1 || to.height * to.pitch > kLongestUnwatchedCopy) {
      read_rows(site_.job, padded, 0, 0, to);
    } else {
      padded.read(0, 0, to);
    }
    copy.held = wanted;
  }
  return columns_of(to.rows(rows.first - around.first, rows.count), input_.columns_before(),
                    shape.width);
}

void Reader::use_on_host(Index frame, Rows rows, const std::function<Rows(ConstAnyView)>& use) {
  const auto whole = checked_ ? checked_->unchecked().in_memory(frame) : std::nullopt;
  if (!whole || whole->type != input_.type) {
    use(on_host(frame, rows));
    return;
  }
  const ConstAnyView presumed = whole->rows(rows.first, rows.count);
  const bool used = was_unchanged_;
  const Rows ordinary = used ? use(presumed) : Rows{};
  if (ordinary.count > 0 && !checked_->changes_ordinary_pixels()) {
    const auto is_unchanged = [&](Index first, Index end) {
      return checked_->unchanged(frame, {first, end - first}, input_.type).has_value();
    };
    const Rows around = input_.around(rows);
    if (is_unchanged(around.first, ordinary.first) && is_unchanged(ordinary.end(), around.end())) {
      return;
    }
  }
  const ConstAnyView sound = on_host(frame, rows);
  was_unchanged_ = sound.data == presumed.data;
  if (!used || !was_unchanged_) use(sound);
}

GpuView Reader::on_gpu(Rows frames, Rows rows) {
  if (!input_.source) return {};
  const Index all_frames = input_.source->shape().frames;
  if (all_frames == 1) frames = {0, 1};
  if (const auto* pixels = in_place_on_gpu(input_, site_.queue->context()); pixels && as_it_lies_) {
    if (frames.first < 0 || frames.end() > all_frames) {
      throw std::logic_error("only a padded input has frames beyond its ends");
    }
    return {pixels->buffer, pixels->index_of(frames.first, rows.first), pixels->pitch,
            all_frames == 1 ? 0 : pixels->frame_stride};
  }
  const Rows around = input_.around(rows);
  if (const Held wanted{frames, around}; input_.writable || held_ != wanted) {
    held_ = {};
    copy_to_gpu(frames, around);
    held_ = wanted;
  }
  const Index pitch = input_.copy_pitch();
  return {copy_, (input_.spare_rows + rows.first - around.first) * pitch + input_.columns_before(),
          pitch, all_frames == 1 ? 0 : around.count * pitch};
}

void Reader::copy_to_gpu(Rows frames, Rows around) {
  gpu::Queue& queue = *site_.queue;
  const Index pitch = input_.copy_pitch();
  const Index start = input_.spare_rows * pitch;
  if ((start + frames.count * around.count * pitch) * size_of(input_.type) > copy_.size()) {
    throw std::logic_error("a tile asked for more of an input than it declared");
  }
  const gpu::ResidentPixels* pixels = gpu::resident_pixels(*input_.source, queue.context());
  // The host rounds and saturates what becomes an integer.
  if (pixels && (pixels->type == input_.type || is_float(input_.type))) {
    return pad_on_gpu(queue, input_, *pixels, levels_, frames, around, copy_, start);
  }
  // Files are slower to read than the bus is to cross, so each large frame gets threads of its own.
  const Index frame_bytes = around.count * pitch * size_of(input_.type);
  const bool apart = frame_bytes > kLeastFrameForThread && !pixels && !input_.source->in_memory(0);
  const Index together = apart ? 1 : frames.count;
  site_.job.parallel_for(frames.count / together, [&](Index i, int /*worker*/) {
    const PaddedRows padded(input_, {frames.first + i, together}, around);
    queue.upload_rows(copy_, padded, 0, {0, padded.shape().height}, input_.type,
                      start * size_of(input_.type) + i * frame_bytes);
  });
}

}  // namespace etendue::engine
