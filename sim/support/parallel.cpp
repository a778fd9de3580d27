#include "sim/support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace layersim {

std::size_t resolve_thread_count(std::size_t requested) {
    return requested != 0 ? requested : std::max(1U, std::thread::hardware_concurrency());
}

void parallel_for(std::size_t count, const std::function<void(std::size_t, std::size_t)>& job, std::size_t threads) {
    std::atomic<std::size_t> next = 0;
    std::mutex failure_mutex;
    std::size_t failed_index = count;
    std::exception_ptr failure;
    const auto work = [&](std::size_t worker) {
        for (std::size_t index = next++; index < count; index = next++) {
            try {
                job(index, worker);
            } catch (...) {
                next = count;
                const std::scoped_lock lock(failure_mutex);
                if (index < failed_index) {
                    failed_index = index;
                    failure = std::current_exception();
                }
            }
        }
    };
    std::vector<std::jthread> others;
    try {
        while (others.size() + 1 < std::min(resolve_thread_count(threads), count))
            others.emplace_back(work, others.size() + 1);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads that did start run all jobs
    }
    work(0);
    others.clear();
    if (failure) std::rethrow_exception(failure);
}

}  // namespace layersim
