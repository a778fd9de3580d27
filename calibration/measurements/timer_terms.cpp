#include "calibration/measurements/timer_terms.hpp"

namespace layersim {
namespace {

// The power controller averages over milliseconds, so a few repeats of a short kernel are hardly throttled.
const Coefficient kPowerBurstUs("timer.power_burst_us", "us", 500, 1, 1e5,
                                "Duration of a benchmarked kernel at which half of the power limit's slowdown applies",
                                {.architecture = 0, .gpu = 0, .library = 0, .release = 1, .setup = 1.5},
                                CoefficientRole::harness);

Coefficient define_copy_count(const char* name, double prior, double high, std::string_view description) {
    constexpr PriorStdDev kByBenchmark{.architecture = 0, .gpu = 0, .library = 0, .release = 0.7, .setup = 0.3};
    return {name, "copies", prior, 1, high, description, kByBenchmark, CoefficientRole::harness};
}

const Coefficient kWeightCopies = define_copy_count(
    "timer.weight_copies", 6, 200, "Weight buffers that a serving engine's GEMM benchmark rotates to miss the L2");
const Coefficient kInputCopies =
    define_copy_count("timer.input_copies", 7, 100, "Input buffers that such a benchmark rotates");
const Coefficient kOutputCopies =
    define_copy_count("timer.output_copies", 3, 100, "Output buffers that such a benchmark rotates");

// The one table of MXNet's kernels was recorded with hardware counters on, and its shortest kernels last 4 us.
const Coefficient kCounterProfilerFixedUs("timer.counter_profiler_fixed_us", "us", 3, 0.3, 10,
                                          "Fixed cost of a memory-bound kernel in MLModelScope's profiles of MXNet",
                                          kSameEverywhere, CoefficientRole::harness);

}  // namespace

TimerTerms select_timer_terms(const SoftwareStack& software) {
    TimerTerms terms{.power_burst_us = &kPowerBurstUs};
    if (software.is_serving_engine) {
        terms.weight_copies = &kWeightCopies;
        terms.input_copies = &kInputCopies;
        terms.output_copies = &kOutputCopies;
    }
    if (software.name == "mxnet") terms.memory_bound_fixed_us = &kCounterProfilerFixedUs;
    return terms;
}

}  // namespace layersim
