#include "sim/analysis/explore/evaluate.hpp"

#include <algorithm>

#include "sim/support/error.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {

std::vector<ScenarioResult> evaluate_scenarios(std::size_t count,
                                               const std::function<Scenario(std::size_t)>& make_scenario,
                                               std::size_t thread_count, const Progress& progress) {
    constexpr std::size_t kChunkSize = 32;  // Scenarios that a thread takes at once.
    std::vector<ScenarioResult> results(count);
    std::vector<Predictor> predictors(resolve_thread_count(thread_count));
    const auto evaluate_chunk = [&](std::size_t chunk, std::size_t worker) {
        for (std::size_t index = chunk * kChunkSize; index < std::min(count, (chunk + 1) * kChunkSize); ++index) {
            try {
                results[index] = predictors[worker].total(make_scenario(index));
            } catch (const InputError& error) {
                results[index] = std::unexpected(error.what());
            }
        }
        if (progress && worker == 0) {
            progress("Predicting", static_cast<double>(chunk * kChunkSize) / static_cast<double>(count));
        }
    };
    parallel_for((count + kChunkSize - 1) / kChunkSize, evaluate_chunk, thread_count);
    return results;
}

}  // namespace layersim
