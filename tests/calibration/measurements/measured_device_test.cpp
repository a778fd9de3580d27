#include "calibration/measurements/measured_device.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "hardware/gpu_file.hpp"
#include "sim/support/embedded.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

std::vector<std::string_view> list_timer_terms_read(const Sample& sample, Device device) {
    std::vector<std::size_t> reads;
    device.reads = &reads;
    predict_sample_us(sample, device);
    std::vector<std::string_view> names;
    for (const std::size_t index : reads) {
        const CoefficientSpec& spec = get_coefficient_specs()[index];
        if (spec.role == CoefficientRole::harness) names.emplace_back(spec.name);
    }
    return names;
}

const Operator kRepeatedMatmul{.descriptor = Matmul{.m = 2048, .n = 2048, .k = 2048}, .type = DataType::fp16};
const Operator kRepeatedAdd{.descriptor = Elementwise{.elements = 64, .read_bytes = 512, .write_bytes = 256}};

TEST_CASE("a benchmark reads its timer's terms, and a prediction of the same operator reads none") {
    const auto gpu = std::make_shared<const Gpu>(load_gpu("a100"));
    for (const auto& [op, framework, term] : {std::tuple(kRepeatedMatmul, "pytorch", "timer.power_burst_us"),
                                              std::tuple(kRepeatedMatmul, "vllm", "timer.weight_copies"),
                                              std::tuple(kRepeatedAdd, "mxnet", "timer.counter_profiler_fixed_us")}) {
        const SoftwareStack& software = find_software_stack(framework);
        const Sample sample = make_operator_sample(op, gpu, software, Timing::kernel, 0);
        CHECK(std::ranges::contains(list_timer_terms_read(sample, make_sample_device(sample)), term));
        CHECK(list_timer_terms_read(sample, make_fitted_device(*gpu, software)).empty());
    }
}

TEST_CASE("a timed network is fitted on the device that predicts it") {
    for (const char* settings : {"net=squeezenet1_1,gpu=v100,framework=mxnet", "net=alexnet,gpu=h100,host=2x"}) {
        const Sample sample = Predictor().sample(parse_scenario(settings));
        const Device device = make_sample_device(sample);
        CHECK(predict_sample_us(sample, device) == doctest::Approx(predict_settings(settings).total.time_us));
        CHECK(list_timer_terms_read(sample, device).empty());
    }
}

TEST_CASE("the factors of a machine that was only profiled do not reach a prediction") {
    const Gpu gpu = load_gpu("h100");
    const SoftwareStack& software = find_software_stack("pytorch@2.9");
    const std::string_view factors = get_embedded_text("calibration/fitted/coefficients.csv");
    CHECK(factors.contains(format_setup_scope(gpu, software, SetupKind::benchmark) + ",gpu.clock_fraction,"));
    CHECK_FALSE(factors.contains(format_setup_scope(gpu, software, SetupKind::end_to_end) + ","));
}

}  // namespace
}  // namespace layersim
