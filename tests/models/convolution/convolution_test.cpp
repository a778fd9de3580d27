#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <string>

#include "calibration/measurements/measured_device.hpp"
#include "hardware/gpu_file.hpp"
#include "models/convolution/library_features.hpp"
#include "models/selection.hpp"

namespace layersim {
namespace {

using enum ConvAlgorithm;

Device make_device(const std::string& gpu, std::string_view framework) {
    return make_benchmark_device(load_gpu(gpu), find_software_stack(framework));
}

struct Layer {
    double batch = 1;
    double channels = 64;
    double image_size = 56;
    double filters = 64;
    double filter = 1;
    double stride = 1;
    double groups = 1;
    double dilation = 1;
    ConvAlgorithm algorithm = fastest;
    DataType type = DataType::fp32;
    Pass pass = Pass::forward;
    Layout layout = Layout::nchw;
};

Operator make_convolution(const Layer& layer) {
    const double pad = std::floor(layer.filter / 2) * layer.dilation;
    const WindowAxis axis = make_window_axis(layer.image_size, layer.filter, layer.stride, pad, layer.dilation);
    return {.descriptor = Convolution{.batch = layer.batch,
                                      .channels = layer.channels,
                                      .filters = layer.filters,
                                      .groups = layer.groups,
                                      .window = {.height = axis, .width = axis},
                                      .algorithm = layer.algorithm},
            .type = layer.type,
            .pass = layer.pass,
            .layout = layer.layout};
}

Plan select_layer_plan(const Layer& layer, const Device& device) {
    return select_plan(make_convolution(layer), device);
}

std::string join_kernel_names(const Plan& plan) {
    std::string names;
    for (const TimedKernel& timed : plan.kernels) names.append(names.empty() ? "" : " ").append(timed.kernel.name);
    return names;
}

TEST_CASE("a small pointwise convolution runs 32x32 tiles of 64 threads") {
    const Plan plan = select_layer_plan({.channels = 256, .image_size = 14, .filters = 128, .algorithm = framework},
                                        make_device("v100", "mxnet"));
    CHECK(plan.selection.algorithm == "implicit_gemm");
    REQUIRE(plan.kernels.size() == 1);
    CHECK(plan.kernels[0].kernel.blocks == 7 * 4);
    CHECK(compute_plan_totals(plan).executed_flops == 2.0 * 256 * 128 * 224 + 128 * 196);
    CHECK(compute_plan_totals(plan).occupancy == doctest::Approx(2.0 / 64));
    CHECK(compute_plan_totals(plan).limiter == Limiter::latency);
}

TEST_CASE("below one wave the time follows the channels and not the pixels") {
    const Device device = make_device("v100", "cudnn@7.6");
    const auto time_us = [&](double channels, double image_size) {
        return select_layer_plan(
                   {.channels = channels, .image_size = image_size, .filters = 128, .algorithm = implicit_gemm}, device)
            .time_us;
    };
    CHECK(time_us(512, 14) == doctest::Approx(time_us(512, 7)).epsilon(0.03));
    CHECK(time_us(1024, 7) > 1.7 * time_us(512, 7));
}

TEST_CASE("workspaces hold the offsets, the im2col matrix or the NHWC copies") {
    const Device device = make_device("v100", "cudnn@7.6");
    CHECK(select_layer_plan({.batch = 4, .filter = 3, .algorithm = implicit_gemm}, device).workspace_bytes == 0);
    CHECK(select_layer_plan({.batch = 4, .algorithm = implicit_precomp_gemm}, device).workspace_bytes ==
          6 * (56 * 56 + 1));
    CHECK(select_layer_plan({.batch = 4, .filter = 3, .algorithm = gemm}, device).workspace_bytes ==
          4 * 56 * 56 * 64 * 9 * 4);
    const Plan half = select_layer_plan(
        {.batch = 4, .filter = 3, .algorithm = implicit_precomp_gemm, .type = DataType::fp16}, device);
    CHECK(half.workspace_bytes == 2 * (2 * 4 * 64 * 56 * 56 + 64 * 64 * 9) + 6 * (56 * 56 + 1));
}

TEST_CASE("a workspace limit makes a policy select a slower algorithm and rejects a forced one") {
    const Device device = make_device("v100", "cudnn@7.6");
    for (const ConvAlgorithm requested : {fastest, heuristic, winograd}) {
        Operator op = make_convolution(
            {.batch = 32, .channels = 256, .image_size = 14, .filters = 256, .filter = 3, .algorithm = requested});
        const Plan unlimited = select_plan(op, device);
        std::get<Convolution>(op.descriptor).workspace_limit_bytes = 0;
        const Plan limited = select_plan(op, device);
        if (requested == winograd) {
            CHECK(limited.unsupported_reason == "needs more workspace than the limit");
        } else {
            CHECK(limited.selection.algorithm == "implicit_gemm");
            CHECK(limited.time_us > unlimited.time_us);
        }
    }
}

TEST_CASE("groups cost a launch each in cuDNN 7, and one launch in a direct or a later kernel") {
    const Device cudnn7 = make_device("v100", "cudnn@7.6");
    Layer layer{
        .channels = 256, .image_size = 28, .filters = 256, .filter = 3, .groups = 32, .algorithm = implicit_gemm};
    CHECK(select_layer_plan(layer, cudnn7).launches == 32);
    CHECK(select_layer_plan(layer, make_device("v100", "cudnn@8.9")).launches == 1);
    layer.groups = 64;
    CHECK(join_kernel_names(select_layer_plan(layer, cudnn7)) == "grouped_direct");
    layer.groups = 256;
    CHECK(select_layer_plan(layer, cudnn7).launches == 1);
    layer.algorithm = implicit_precomp_gemm;
    CHECK(select_layer_plan(layer, cudnn7).launches == 2 * 256);
}

TEST_CASE("PyTorch runs its own depthwise kernel unless cuDNN has a better one") {
    const Device device = make_device("rtx-3090", "pytorch");
    Layer layer{.batch = 8, .channels = 96, .filters = 96, .filter = 3, .groups = 96};
    CHECK(select_layer_plan(layer, device).selection.algorithm == "depthwise");
    layer.type = DataType::fp16;
    CHECK(select_layer_plan(layer, device).selection.algorithm != "depthwise");
    layer.filter = 7;
    CHECK(select_layer_plan(layer, device).selection.algorithm == "depthwise");
    layer.layout = Layout::nhwc;
    CHECK(select_layer_plan(layer, device).selection.algorithm != "depthwise");
}

TEST_CASE("tensor cores convert NCHW tensors and pad channels") {
    const Device device = make_device("a100", "cudnn@8.9");
    Layer layer{.batch = 64, .filter = 3, .algorithm = implicit_precomp_gemm, .type = DataType::fp16};
    const Plan nchw = select_layer_plan(layer, device);
    CHECK(join_kernel_names(nchw) == "to_nhwc to_nhwc tensor_core_gemm from_nhwc");
    layer.layout = Layout::nhwc;
    const Plan direct = select_layer_plan(layer, device);
    CHECK(join_kernel_names(direct) == "tensor_core_gemm");
    CHECK(direct.time_us < nchw.time_us);
    layer.channels = 61;
    const Plan padded = select_layer_plan(layer, device);
    CHECK(padded.launches == 3);
    CHECK(compute_plan_totals(padded).executed_flops == compute_plan_totals(direct).executed_flops);
}

TEST_CASE("MXNet replaces the heuristic's FFT for a 3x3 filter") {
    const Device device = make_device("v100", "mxnet");
    Layer layer{.channels = 128, .image_size = 7, .filters = 32, .filter = 3, .algorithm = heuristic};
    CHECK(select_layer_plan(layer, device).selection.algorithm == "fft");
    layer.algorithm = framework;
    CHECK(select_layer_plan(layer, device).selection.algorithm == "winograd_nonfused");
    layer.image_size = 14;
    CHECK(select_layer_plan(layer, device).selection.algorithm == "winograd");
}

TEST_CASE("an unsupported algorithm reports the reason") {
    const Device device = make_device("a100", "cudnn@8.9");
    CHECK(select_layer_plan({.algorithm = gemm, .pass = Pass::backward_data}, device).unsupported_reason ==
          "has no backward pass");
    CHECK(select_layer_plan({.algorithm = gemm, .layout = Layout::nhwc}, device).unsupported_reason == "needs NCHW");
    CHECK(select_layer_plan({.algorithm = implicit_gemm, .type = DataType::int8}, device).unsupported_reason ==
          "has no 8-bit kernels");
    CHECK(list_plans_by_algorithm(make_convolution({.filter = 3, .dilation = 2}), device).size() == 7);
}

TEST_CASE("the catalog selects library features by release and architecture") {
    const auto get_features = [](const std::string& gpu, std::string_view software) {
        return get_library_features(make_device(gpu, software));
    };
    CHECK(get_features("k80", "cudnn@7.6").decision_tree == DecisionTree::kepler);
    CHECK(get_features("p100", "cudnn@7.6").decision_tree == DecisionTree::maxwell);
    CHECK(get_features("t4", "cudnn@7.6").decision_tree == DecisionTree::turing);
    CHECK_FALSE(get_features("v100", "cudnn@7.6").has_generated_kernels);
    CHECK(get_features("v100", "cudnn@8.9").needs_packed_filter_gradient);
    CHECK_FALSE(get_features("p100", "cudnn@9.0").has_grouped_direct_kernel);
    for (const char* gpu : {"a100", "mi300x"}) {  // cuDNN 7 supports neither, so they get the default family.
        CHECK(get_features(gpu, "cudnn@7.6").has_generated_kernels);
        CHECK(get_features(gpu, "cudnn@7.6").decision_tree == DecisionTree::none);
    }
}

TEST_CASE("cuDNN 7 has no tensor-core kernel for unaligned NHWC channels") {
    Layer layer{.channels = 60, .algorithm = implicit_precomp_gemm, .type = DataType::fp16, .layout = Layout::nhwc};
    const Device device = make_device("v100", "cudnn@7.6");
    CHECK(join_kernel_names(select_layer_plan(layer, device)) == "implicit_convolve_sgemm");
    layer.channels = 64;
    CHECK(join_kernel_names(select_layer_plan(layer, device)) == "compute_offsets tensor_core_gemm");
}

class LayerGenerator {
public:
    template <class Value>
    Value pick(std::initializer_list<Value> values) {
        return values.begin()[random_() % values.size()];
    }

    Operator generate(const Gpu& gpu) {
        Layer layer{.batch = pick({1.0, 3.0, 32.0, 256.0}),
                    .image_size = pick({1.0, 7.0, 13.0, 56.0, 200.0}),
                    .filter = pick({1.0, 1.0, 3.0, 3.0, 5.0, 7.0}),
                    .stride = pick({1.0, 1.0, 2.0, 4.0}),
                    .groups = pick({1.0, 1.0, 1.0, 2.0, 32.0}),
                    .dilation = pick({1.0, 1.0, 1.0, 2.0}),
                    .pass = pick({Pass::forward, Pass::backward_data, Pass::backward_filter}),
                    .layout = pick({Layout::nchw, Layout::nchw, Layout::nhwc})};
        layer.channels = layer.groups * pick({1.0, 3.0, 8.0, 24.0, 64.0, 500.0});
        layer.filters = layer.groups * pick({1.0, 8.0, 24.0, 64.0, 1000.0});
        layer.type = pick({DataType::fp32, DataType::fp32, DataType::tf32, DataType::fp16, DataType::bf16,
                           DataType::fp8, DataType::int8});
        if (get_peak_flops_per_us(gpu, layer.type) == 0) layer.type = DataType::fp32;

        Operator op = make_convolution(layer);
        op.cache = pick({CacheState::repeated, CacheState::produced, CacheState::cold});
        op.epilogue = pick<Epilogue>({{}, {}, {.flops = 1e5, .read_bytes = 1e7}});
        Window& window = std::get<Convolution>(op.descriptor).window;
        const int axes = pick({1, 2, 2, 2, 3});
        if (axes == 1) window.height = {};
        if (axes == 3) window.depth = make_window_axis(8, 3, 1, 1);
        return op;
    }

private:
    std::mt19937 random_{7};
};

void check_bounds(const Plan& plan, const Operator& op, const Gpu& gpu) {
    const auto& conv = std::get<Convolution>(op.descriptor);
    const PlanTotals totals = compute_plan_totals(plan);
    const double peak =
        std::max({get_peak_flops_per_us(gpu, op.type), gpu.fp16_fp16acc_tflops * 1e6 * (op.type == DataType::fp16),
                  gpu.vector_flops_per_us()});
    const double weight_bytes =
        conv.filters * conv.channels / conv.groups * conv.window.filter_taps() * get_element_bytes(op.type);
    INFO(plan.selection.algorithm, ": ", join_kernel_names(plan));
    CHECK(std::isfinite(plan.time_us));
    CHECK(plan.time_us > totals.executed_flops / peak);
    CHECK(plan.time_us >= 0.999 * (totals.dram.read_bytes + totals.dram.write_bytes) / gpu.dram_bytes_per_us());
    CHECK(totals.occupancy > 0);
    CHECK(totals.occupancy <= 1.001);
    if (op.cache == CacheState::cold && op.pass == Pass::forward) CHECK(totals.dram.read_bytes >= weight_bytes);
    const bool reduces_flops =
        plan.selection.algorithm.starts_with("winograd") || plan.selection.algorithm.starts_with("fft");
    if (!reduces_flops) {
        CHECK(totals.executed_flops >=
              0.999 * 2 * conv.batch * conv.window.output_pixels() * weight_bytes / get_element_bytes(op.type));
    }
}

TEST_CASE("every plan respects the physical bounds, and more bandwidth never slows the fastest one") {
    LayerGenerator layers;
    for (const char* gpu : {"k80", "p100", "gtx-1080-ti", "v100", "t4", "rtx-4090", "h100", "mi300x"}) {
        for (const char* framework_name : {"cudnn@7.6", "mxnet", "pytorch", "tensorrt"}) {
            const Device device = make_device(gpu, framework_name);
            Device higher_bandwidth = device;
            higher_bandwidth.gpu.dram_gb_per_s *= 1.5;
            for (int i = 0; i < 150; ++i) {
                Operator op = layers.generate(device.gpu);
                INFO(std::string(gpu), " ", std::string(framework_name), " case ", i);
                const Plan best = select_plan(op, device);
                REQUIRE_FALSE(best.unsupported_reason);
                CHECK(select_plan(op, higher_bandwidth).time_us <= best.time_us * (1 + 1e-12));
                for (const Plan& plan : list_plans_by_algorithm(op, device)) {
                    if (plan.unsupported_reason) continue;
                    check_bounds(plan, op, device.gpu);
                    CHECK(plan.time_us >= best.time_us);  // pruning never discards the fastest plan
                }
                std::get<Convolution>(op.descriptor).algorithm = framework;
                CHECK_FALSE(select_plan(op, device).unsupported_reason);
            }
        }
    }
}

}  // namespace
}  // namespace layersim
