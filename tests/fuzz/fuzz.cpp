#include "tests/fuzz/fuzz.hpp"

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <print>

#include "models/selection.hpp"
#include "sim/analysis/profiles/comparison.hpp"
#include "sim/analysis/profiles/time_breakdown.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {
namespace {

void require_time(double time_us) { require(std::isfinite(time_us) && time_us >= 0, "a time is finite"); }

}  // namespace

void require(bool condition, const char* expectation) {
    if (condition) return;
    std::print(stderr, "ERROR: expected that {}\n", expectation);
    std::abort();
}

void exercise_scenario(const Scenario& scenario) {
    static Predictor predictor;
    const Totals total = predictor.predict(scenario).total;
    require_time(total.time_us);
    require(std::isfinite(total.peak_memory_bytes + total.flops), "the memory and the FLOPs are finite");
}

void exercise_network(Network network, std::size_t choice) {
    static constexpr auto kSettings = std::to_array<std::string_view>({
        "gpu=v100",
        "gpu=k80,mode=training,conv-algo=fastest,data-parallel=4",
        "gpu=h100,mode=training,dtype=amp-bf16,layout=nhwc",
        "gpu=a100,framework=tensorrt,dtype=int8,streams=2",
        "gpu=mi300x,dtype=fp16,fuse,pad-channels=8,attention=eager",
        "gpu=cpu",
    });
    const bool generates = network.info().config != nullptr;
    const Scenario base{.loaded_net = std::make_shared<const Network>(std::move(network))};
    const auto exercise = [&](std::string_view settings) {
        ignore_input_errors([&] { exercise_scenario(apply_settings(base, parse_settings(settings))); });
    };
    exercise(kSettings.at(choice % kSettings.size()));
    if (generates) exercise(choice % 2 == 0 ? "gpu=h100,generate=3" : "gpu=h100,generate=3,tensor-parallel=2");
}

void exercise_device(const Device& device) {
    const Window window{.height = make_window_axis(28, 3, 1, 1), .width = make_window_axis(28, 3, 1, 1)};
    const std::array<OpDescriptor, 7> descriptors{
        Elementwise{.elements = 1e6, .read_bytes = 4e6, .write_bytes = 4e6},
        Convolution{.batch = 8, .channels = 64, .filters = 64, .window = window, .algorithm = ConvAlgorithm::fastest},
        Matmul{.m = 512, .n = 512, .k = 512},
        Attention{.q_len = 256, .kv_len = 256, .head_dim = 64, .value_dim = 64},
        Normalization{.outer = 512, .extent = 768},
        Reduction{.outer = 512, .extent = 768},
        Pooling{.channels = 64, .window = window},
    };
    for (const DataType type : {DataType::fp32, DataType::fp16}) {
        ignore_input_errors([&] {
            require_type(device.gpu, type);
            for (const OpDescriptor& descriptor : descriptors)
                require_time(select_plan({descriptor, type}, device).time_us);
        });
    }
}

void exercise_profile(const Profile& profile) {
    for (const TimeBreakdown& kernel : analyze_profile(profile, 10).kernels) shorten_kernel_name(kernel.name);
    const Measurement measurement = measure_profile(profile, {.net = "squeezenet1_1", .gpu = "h100"});
    for (const ComparedRow& row : compare_with_predictions({&measurement, 1}, nullptr)) {
        require_time(row.measured_us);
        require_time(row.predicted_us);
    }
}

}  // namespace layersim

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    layersim::ignore_input_errors([&] { layersim::fuzz_input({reinterpret_cast<const char*>(data), size}); });
    return 0;
}
