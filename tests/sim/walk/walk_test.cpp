#include <doctest/doctest.h>

#include <format>
#include <random>

#include "sim/support/error.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

using doctest::Approx;
using doctest::Contains;
using Function = PointwiseOp::Function;
using Row = LayerPrediction;
using enum MemoryKind;

/// 100 features to 200, a ReLU, and 10 classes: 22,210 parameters.
Network make_perceptron() {
    Network network({.name = "perceptron"}, 8);
    const LayerId input = network.add("x", InputOp{}, {}, make_batched_extents({100}));
    const LayerId hidden = network.add("fc1", LinearOp{.out_features = 200, .bias = true}, {input});
    network.add("fc2", LinearOp{.out_features = 10, .bias = true}, {network.add("relu", PointwiseOp{}, {hidden})});
    return network;
}

/// A stem, then convolutions side by side whose outputs are summed.
Network make_branches(int count) {
    Network network({.name = "branches"});
    const ConvOp conv{.out_channels = 30, .window = {.kernel = {3}, .pad = {1}}};
    const LayerId stem = network.add("stem", conv, {network.add("x", InputOp{}, {}, make_batched_extents({3, 8, 8}))});
    std::vector<LayerId> outputs;
    outputs.reserve(count);
    for (int branch = 0; branch < count; ++branch) {
        outputs.push_back(network.add(std::format("conv{}", branch), conv, {stem}));
    }
    network.add("sum", PointwiseOp{Function::add}, outputs);
    return network;
}

std::string format_rows(const Prediction& prediction) {
    std::string text;
    for (const Row& row : prediction.layers) text += std::format("{}:{} ", row.name, row.pass_name());
    return text;
}

/// Excludes the workspace, which depends on the kernels chosen.
double get_peak_tensor_bytes(const Prediction& prediction) {
    double peak = 0;
    for (const Row& row : prediction.layers) peak = std::max(peak, row.memory.total() - row.memory[workspace]);
    return peak;
}

TEST_CASE("a small batch is host-bound and a large one GPU-bound") {
    const Totals one = predict_settings("net=resnet50,gpu=v100,batch=1").total;
    const Totals large = predict_settings("net=resnet50,gpu=v100,batch=256").total;
    CHECK(predict_settings("net=resnet50,gpu=v100,batch=2").total.time_us == Approx(one.time_us).epsilon(0.1));
    CHECK(one.time_us > 1.3 * one.gpu_time_us);
    CHECK(large.time_us == Approx(large.gpu_time_us).epsilon(0.02));

    const Totals graphed = predict_settings("net=resnet50,gpu=v100,batch=1,cuda-graphs").total;
    CHECK(graphed.gpu_time_us == one.gpu_time_us);
    CHECK(graphed.time_us < 1.3 * one.gpu_time_us);
}

TEST_CASE("training adds gradients in reverse, and none for the input") {
    const Prediction step = predict_settings(make_perceptron(), "gpu=v100,mode=training");
    CHECK(format_rows(step) ==
          "fc1:forward relu:forward fc2:forward fc2.loss:forward fc2.loss:backward fc2:backward_data "
          "fc2:backward_filter relu:backward fc1:backward_filter optimizer:optimizer ");
    CHECK(sum_rows(step, &Row::flops, "linear") == 2 * 8 * (2 * 100 * 200 + 3 * 200 * 10));
    CHECK(sum_rows(predict_settings(make_perceptron(), "gpu=v100,mode=training,optimizer=none"), &Row::launches,
                   "optimizer") == 0);
    const Row accumulation = predict_settings(make_perceptron(), "gpu=v100,mode=training,optimizer=none").layers.back();
    CHECK(accumulation.type == "accumulate");
    CHECK(accumulation.tensor_bytes == 3 * 22'210 * 4);
    // Four gradients meet at the stem.
    CHECK(sum_rows(predict_settings(make_branches(4), "gpu=v100,mode=training"), &Row::launches, "accumulate") == 3);
}

TEST_CASE("memory follows the tensors' live ranges") {
    constexpr double kWeights = 22'210 * 4;
    constexpr double kInput = 8 * 100 * 4;
    constexpr double kHidden = 8 * 200 * 4;
    CHECK(get_peak_tensor_bytes(predict_settings(make_perceptron(), "gpu=v100")) == kWeights + kInput + 2 * kHidden);
    CHECK(get_peak_tensor_bytes(predict_settings(make_perceptron(), "gpu=v100,dtype=fp16")) ==
          (kWeights + kInput + 2 * kHidden) / 2);

    const MemoryUse sgd = predict_settings(make_perceptron(), "gpu=v100,mode=training").layers.back().memory;
    CHECK(sgd[weights] == kWeights);
    CHECK(sgd[gradients] == kWeights);
    CHECK(sgd[optimizer] == kWeights);
    // With no optimizer, the gradients of earlier steps stay for the whole step.
    const Prediction accumulating = predict_settings(make_perceptron(), "gpu=v100,mode=training,optimizer=none");
    CHECK(accumulating.layers.front().memory[gradients] == kWeights);
    CHECK(accumulating.layers.back().memory[gradients] == kWeights);
    // Two moments, and the square root of the second.
    CHECK(predict_settings(make_perceptron(), "gpu=v100,mode=training,optimizer=adam").total.memory[optimizer] ==
          3 * kWeights);

    const Prediction oversized = predict_settings("net=vgg16,gpu=t4,batch=2048,mode=training");
    CHECK_FALSE(oversized.total.fits());
    CHECK(has_note(oversized, "does not fit"));
}

TEST_CASE("eager PyTorch references a module's argument until the module returns") {
    Network network({.name = "nested"});
    LayerId last = network.add("x", InputOp{}, {}, make_batched_extents({1000}));
    for (const char* name : {"first", "block.a", "block.b", "block.c"}) last = network.add(name, PointwiseOp{}, {last});
    CHECK(get_peak_tensor_bytes(predict_settings(network, "gpu=v100")) == 4 * 4000);
    CHECK(get_peak_tensor_bytes(predict_settings(network, "gpu=v100,framework=mxnet")) == 3 * 4000);
}

TEST_CASE("a convolution skips an algorithm whose workspace does not fit") {
    const std::string settings = "net=vgg11,gpu=v100,batch=64,conv-algo=gemm";
    const Totals unconstrained = predict_settings(settings).total;
    const Prediction constrained = predict_settings(settings + ",gpu.dram_gb=2.75");
    CHECK(unconstrained.peak_memory_bytes > constrained.total.capacity_bytes);
    CHECK(constrained.total.fits());
    CHECK(has_note(constrained, "workspace"));
}

TEST_CASE("a flag that changes nothing gets a note, and one that cannot apply an error") {
    CHECK(has_note(predict_settings(make_perceptron(), "gpu=v100,optimizer=adam"), "--optimizer has no effect"));
    CHECK(has_note(predict_settings(make_perceptron(), "gpu=v100,layout=nhwc"), "--layout has no effect"));
    CHECK_THROWS_WITH_AS(predict_settings(make_perceptron(), "gpu=unknown"), Contains("sim calibrate"), InputError);
    CHECK_THROWS_WITH_AS(predict_settings(make_perceptron(), "gpu=v100,framework=nccl"), Contains("--ops"), InputError);
    CHECK_THROWS_WITH_AS(predict_settings(make_perceptron(), "gpu=v100,generate=2"), Contains("Hugging Face"),
                         InputError);
}

TEST_CASE("mixed precision casts what the GEMMs read, and keeps fp32 weights") {
    const Prediction mixed = predict_settings(make_perceptron(), "gpu=v100,dtype=amp-fp16");
    CHECK(sum_rows(mixed, &Row::launches, "cast") == 5);  // The input, two weights and two biases.
    CHECK(mixed.total.memory[weights] == 22'210 * 4);
    CHECK(mixed.layers.back().calls[0].op.type == DataType::fp16);
    CHECK_THROWS_WITH_AS(predict_settings(make_perceptron(), "gpu=v100,dtype=bf16"), Contains("fp16"), InputError);
}

TEST_CASE("PyTorch's default is TF32 for convolutions alone") {
    const Prediction step = predict_settings("net=alexnet,gpu=a100");
    CHECK(step.layers.front().calls[0].op.type == DataType::tf32);
    CHECK(step.layers.back().calls[0].op.type == DataType::fp32);
    CHECK(predict_settings("net=alexnet,gpu=a100,dtype=fp32").layers.front().calls[0].op.type == DataType::fp32);
}

TEST_CASE("a network without convolutions is reported in the fp32 that it runs in") {
    const Prediction step = predict_settings(make_perceptron(), "gpu=a100");
    CHECK(step.setup.dtype.type == DataType::fp32);
    CHECK_FALSE(has_note(step, "TF32"));
}

TEST_CASE("each framework fuses by its own rules") {
    // ResNet-50 has 53 convolutions and norms, 49 ReLUs, 16 sums, 2 pools and a linear layer.
    const auto count_rows_with_kernels = [](std::string_view settings) {
        const Prediction step = predict_settings(std::format("net=resnet50,gpu=v100,{}", settings));
        CHECK(sum_rows(step, &Row::flops, "conv") == 8'174'272'512);
        for (const Row& row : step.layers) CHECK((!row.fused_into || !step.layers[*row.fused_into].kernels.empty()));
        return std::ranges::count_if(step.layers, [](const Row& row) { return !row.kernels.empty(); });
    };
    CHECK(count_rows_with_kernels("framework=pytorch") == 174);
    CHECK(count_rows_with_kernels("framework=mxnet") == 174 - 16);
    CHECK(count_rows_with_kernels("framework=tensorrt") == 53 + 3);
    CHECK(count_rows_with_kernels("framework=pytorch,fuse") == 53 + 3);
    // A kernel after each convolution, but for the four on shortcuts, whose norms join the sum.
    CHECK(count_rows_with_kernels("framework=pytorch-compile") <= 53 + 49 + 3);
    CHECK_THROWS_WITH_AS(predict_settings("net=resnet50,gpu=v100,framework=tensorrt,mode=training"),
                         Contains("inference only"), InputError);
}

TEST_CASE("--compile overrides --framework, which overrides a traced module's torch.compile") {
    Network compiled = make_perceptron();
    compiled.info().compiled = compiled.info().cuda_graphs = true;
    const auto get_framework = [](const Network& network, std::string_view settings) {
        return predict_settings(network, settings).setup.device->software->name;
    };
    CHECK(get_framework(compiled, "gpu=a100") == "pytorch-compile");
    CHECK(get_framework(compiled, "gpu=a100,framework=pytorch") == "pytorch");
    CHECK(get_framework(compiled, "gpu=a100,compile=off") == "pytorch");
    CHECK(get_framework(make_perceptron(), "gpu=a100,framework=pytorch,compile=on") == "pytorch-compile");
    CHECK(get_framework(make_perceptron(), "gpu=a100,framework=pytorch-compile,compile=off") == "pytorch");
    CHECK_THROWS_WITH_AS(get_framework(compiled, "gpu=a100,framework=tensorrt,compile=on"), Contains("torch.compile"),
                         InputError);

    const Totals graphed = predict_settings(compiled, "gpu=a100").total;
    CHECK(graphed.host_time_us < predict_settings(compiled, "gpu=a100,cuda-graphs=off").total.host_time_us);
    CHECK_FALSE(predict_settings(compiled, "gpu=a100,compile=off").setup.cuda_graphs);
}

TEST_CASE("the readers of an elided concatenation wait for its inputs") {
    Network network({.name = "concat"});
    const ConvOp conv{.out_channels = 32, .window = {.kernel = {3}, .pad = {1}}};
    const LayerId input = network.add("x", InputOp{}, {}, make_batched_extents({32, 8, 8}));
    const LayerId left = network.add("left", conv, {input});
    network.add("last", conv, {network.add("cat", ConcatOp{1}, {left, network.add("right", conv, {input})})});
    const Prediction step = predict_settings(network, "gpu=a100,framework=tensorrt,streams=4,cuda-graphs");
    CHECK(step.layers.back().start_us >= step.layers.front().start_us + step.layers.front().gpu_time_us);
}

TEST_CASE("the peak of a repeated block is that of its unrolled layers") {
    const auto predict_peak_bytes = [](int layer_count, std::int64_t count) {
        Network network({.name = "stack"}, 64);
        LayerId last = network.add("x", InputOp{}, {}, make_batched_extents({1024}));
        for (int index = 0; index < layer_count; ++index) {
            last = network.add({.name = std::format("fc{}", index),
                                .operation = LinearOp{.out_features = 1024, .bias = false},
                                .inputs = {last},
                                .count = count});
        }
        return get_peak_tensor_bytes(
            predict_settings(network, "gpu=v100,mode=training,framework=mxnet,optimizer=none"));
    };
    // Within one activation, which is 64 x 1024 values.
    CHECK(std::abs(predict_peak_bytes(1, 6) - predict_peak_bytes(6, 1)) <= 64 * 1024 * 4);
}

TEST_CASE("a forced algorithm applies where it can, and the rest say why not") {
    const Prediction own = predict_settings("net=resnet18,gpu=v100");
    const Prediction forced = predict_settings("net=resnet18,gpu=v100,conv-algo=winograd");
    int unsupported_count = 0;
    for (std::size_t index = 0; index < forced.layers.size(); ++index) {
        const Row& row = forced.layers[index];
        if (row.type != "conv") continue;
        CHECK(row.algorithm == (row.unsupported_reason ? own.layers[index].algorithm : "winograd"));
        unsupported_count += row.unsupported_reason ? 1 : 0;
    }
    CHECK(unsupported_count == 7);  // The stem, and the three stages' strided 3x3 and 1x1.
    CHECK(has_note(forced, "kept their own algorithm"));
    for (const Row& row :
         predict_settings("net=vgg11,gpu=v100,batch=32,conv-algo=fastest,workspace-limit=1MB").layers) {
        if (row.type == "conv") CHECK(row.workspace_bytes <= 0x1p20);
    }
}

TEST_CASE("padding widens the kernels' channels and not the useful FLOPs") {
    const Prediction padded = predict_settings(make_branches(1), "gpu=v100,dtype=fp16,pad-channels=8");
    const auto& conv = std::get<Convolution>(padded.layers[0].calls[0].op.descriptor);
    CHECK(conv.channels == 8);
    CHECK(conv.filters == 32);
    CHECK(padded.layers[0].flops == Approx(2 * 64 * 9 * 3 * 30));
}

TEST_CASE("several streams speed up only small independent branches") {
    const auto compute_speedup = [](int count, int batch) {
        const std::string settings = std::format("gpu=v100,cuda-graphs,batch={}", batch);
        return predict_settings(make_branches(count), settings).total.time_us /
               predict_settings(make_branches(count), settings + ",streams=4").total.time_us;
    };
    CHECK(compute_speedup(1, 1) == Approx(1));
    CHECK(compute_speedup(8, 1) > 1.2);
    CHECK(compute_speedup(8, 1) < 4);
    CHECK(compute_speedup(8, 8192) < 1.15);
}

TEST_CASE("data parallelism reduces every gradient once, mostly overlapped with the backward pass") {
    const Totals single_gpu = predict_settings("net=resnet50,gpu=a100,batch=128,mode=training").total;
    const Prediction parallel = predict_settings("net=resnet50,gpu=a100,batch=128,mode=training,data-parallel=8");
    double bytes = 0;
    for (const Row& row : parallel.layers) {
        for (const OpLaunch& call : row.calls) {
            if (const auto* collective = std::get_if<Collective>(&call.op.descriptor)) bytes += collective->bytes;
        }
    }
    CHECK(bytes == 25'557'032.0 * 4);
    CHECK(parallel.total.samples == 8 * 128);
    CHECK(parallel.total.time_us > single_gpu.time_us);
    CHECK(parallel.total.time_us - single_gpu.time_us < parallel.total.gpu_time_us - single_gpu.gpu_time_us);
}

TEST_CASE("an operator with no model is timed by its bytes and named") {
    Network network = make_perceptron();
    network.add("odd", UnknownOp{"Mystery"}, {network.size() - 1}, make_batched_extents({1000}));
    const Prediction step = predict_settings(network, "gpu=v100");
    REQUIRE(step.estimated.size() == 1);
    CHECK(step.estimated[0].time_fraction == Approx(step.layers.back().gpu_time_us / step.total.gpu_time_us));
    CHECK(step.layers.back().tensor_bytes == 8 * (10 + 1000) * 4);
    CHECK(has_note(step, "Mystery"));
}

TEST_CASE("rows, totals and the fit's sample agree on random scenarios") {
    std::mt19937 random(2);
    const auto pick_random = [&](std::initializer_list<std::string_view> values) {
        return values.begin()[random() % values.size()];
    };
    Predictor reused;
    for (int trial = 0; trial < 80; ++trial) {
        const std::string settings =
            std::format("net={},gpu={},batch={},dtype={},{},{}",
                        pick_random({"squeezenet1_1", "efficientnet_b0", "resnet18", "bert-base", "t5-small",
                                     "vit-b-16", "gemma-3-1b", "deepseek-v2-lite"}),
                        pick_random({"t4", "a100", "h100", "mi210"}), pick_random({"1", "3", "64"}),
                        pick_random({"fp32", "fp16", "amp-fp16"}),
                        pick_random({"framework=tensorrt", "mode=training", "mode=training,framework=pytorch-compile",
                                     "framework=mxnet", "mode=training,data-parallel=4", "framework=pytorch-compile"}),
                        pick_random({"layout=nhwc", "attention=eager", "fuse", "cuda-graphs"}));
        CAPTURE(settings);
        const Scenario scenario = parse_scenario(settings);
        if (scenario.gpu == "mi210" && (scenario.framework == "tensorrt" || scenario.framework == "mxnet")) {
            CHECK_THROWS_WITH_AS(predict(scenario), doctest::Contains("runs only on nvidia"), InputError);
            continue;
        }
        const Prediction step = predict(scenario);
        CHECK(reused.total(scenario).time_us == step.total.time_us);
        CHECK(predict_sample_us(reused.sample(scenario), *step.setup.device) == Approx(step.total.time_us));
        CHECK(sum_rows(step, &Row::gpu_time_us) == Approx(step.total.gpu_time_us));
        CHECK(sum_rows(step, &Row::flops) == Approx(step.total.flops));
        CHECK(step.total.time_us >= step.total.gpu_time_us - step.total.communication_us);
        CHECK(step.total.time_us <= step.total.gpu_time_us + step.total.host_time_us + 5 * step.total.launches);
        CHECK(step.total.memory[weights] >= 2 * step.total.parameters);
        CHECK(std::ranges::all_of(step.layers, [](const Row& row) { return std::ranges::min(row.memory.bytes) >= 0; }));
    }
}

}  // namespace
}  // namespace layersim
