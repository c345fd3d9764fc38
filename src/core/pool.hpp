// The process's worker threads. Families reach them through Job.
#pragma once

#include <functional>

#include "etendue/image.hpp"

namespace etendue {

/// `worker` is below the number of workers asked for, and no two threads hold the same one at
/// once, so it can index scratch space. The calling thread is worker 0.
using Task = std::function<void(Index task, int worker)>;

/// Runs tasks [0, count), started in order, on up to `workers` threads. After an exception no
/// more are started, and the first is rethrown. Calls may nest, come from several threads, and
/// follow a fork.
void run_in_pool(Index count, int workers, const Task& task);

}  // namespace etendue
