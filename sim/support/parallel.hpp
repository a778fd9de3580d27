#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace layersim {

/// The progress callback of a long job. May be empty.
using Progress = std::function<void(std::string_view stage, double done_fraction)>;

/// `requested`, or the number of cores where that is 0.
std::size_t resolve_thread_count(std::size_t requested = 0);

/// Calls `job(index, worker)` for each index below `count`, with `worker` below `thread_count(threads)`.
/// Rethrows the exception of the lowest index that threw, so that errors do not depend on the threads.
void parallel_for(std::size_t count, const std::function<void(std::size_t index, std::size_t worker)>& job,
                  std::size_t threads = 0);

}  // namespace layersim
