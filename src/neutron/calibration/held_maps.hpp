// Maps that one step of calibrating writes and later steps read.
#pragma once

#include "core/adapters/derived_source.hpp"
#include "core/rows.hpp"
#include "engine/scratch.hpp"

namespace etendue::neutron {

inline engine::Scratch held_map(const Shape& shape, PixelType type, bool in_memory) {
  return {shape, type, engine::Room::in_memory_if(in_memory), "the flats"};
}

/// Calls `task` on this thread for pieces of `rows` that fit in a core's cache.
inline void for_each_piece_in_turn(const Shape& shape, Rows rows,
                                   const std::function<void(Rows)>& task) {
  const Index step = std::max<Index>((1 << 15) / shape.width, 1);
  for (Index y = rows.first; y < rows.end(); y += step) task({y, std::min(step, rows.end() - y)});
}

/// Calls `task` in parallel for pieces of a frame, of which several copies fit in a core's cache.
inline void for_each_piece(const Job& job, const Shape& shape,
                           const std::function<void(Rows)>& task) {
  for_each_chunk(job, {0, shape.height}, 32 * shape.width,
                 [&](Rows rows, int /*worker*/) { task(rows); });
}

}  // namespace etendue::neutron
