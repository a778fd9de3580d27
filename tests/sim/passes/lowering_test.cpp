#include <doctest/doctest.h>

#include <format>
#include <random>

#include "sim/importers/network_file.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

/// `layers` are the items of a network file's list.
Prediction predict_layers(std::string_view layers, std::string_view settings, std::string_view top_level_keys = "") {
    const std::string file = std::format(R"({{"version": 1, "batch": 1, {} "layers": [{}]}})", top_level_keys, layers);
    return predict_settings(parse_network(file), settings);
}

/// The last operator of the first row of that type and pass.
const Operator& find_operator(const Prediction& prediction, std::string_view type,
                              LayerPass pass = LayerPass::forward) {
    const auto row = std::ranges::find_if(prediction.layers, [&](const LayerPrediction& candidate) {
        return candidate.type == type && candidate.pass == pass;
    });
    REQUIRE(row != prediction.layers.end());
    REQUIRE_FALSE(row->calls.empty());
    return row->calls.back().op;
}

TEST_CASE("autocast runs each operator in the type that PyTorch's lists give it") {
    const std::initializer_list<std::pair<std::string_view, DataType>> cases{
        {"rms_norm", DataType::fp32},      {"layer_norm", DataType::fp32}, {"local_response_norm", DataType::fp32},
        {"softmax", DataType::fp32},       {"exp", DataType::fp32},        {"log", DataType::fp32},
        {"pow", DataType::fp32},           {"rsqrt", DataType::fp32},      {"softplus", DataType::fp32},
        {"scan", DataType::fp32},          {"resize", DataType::fp32},     {"batch_norm", DataType::bf16},
        {"instance_norm", DataType::bf16}, {"sqrt", DataType::bf16},       {"gelu", DataType::bf16},
        {"prelu", DataType::bf16},
    };
    for (const auto& [type, expected] : cases) {
        CAPTURE(type);
        const std::string layers = std::format(R"({{"type": "input", "shape": [2, 8, 4, 4]}},
            {{"type": "conv", "out_channels": 8, "kernel": 1}}, {{"type": "{}"}})",
                                               type);
        CHECK(find_operator(predict_layers(layers, "gpu=a100,dtype=amp-bf16"), type).type == expected);
    }
}

TEST_CASE("a layer's own autocast overrides the scenario's") {
    constexpr std::string_view kLayers = R"({{"type": "input", "shape": [4096, 4096]}},
        {{"type": "linear", "out_features": 4096, "autocast": {}}}, {{"type": "softmax"}})";
    const auto predict_with = [&](std::string_view autocast, std::string_view dtype) {
        return predict_layers(std::format(kLayers, autocast), std::format("gpu=a100,dtype={}", dtype));
    };
    const auto get_linear_us = [](const Prediction& prediction) {
        return sum_rows(prediction, &LayerPrediction::gpu_time_us, "linear");
    };
    const Prediction enabled = predict_with(R"("bf16")", "fp32");
    const Prediction reference = predict_with("null", "amp-bf16");
    CHECK(get_linear_us(enabled) == doctest::Approx(get_linear_us(reference)));
    CHECK(sum_rows(enabled, &LayerPrediction::launches, "cast") == 2);
    // Outside the region, the softmax keeps the type of its input.
    CHECK(find_operator(enabled, "softmax").type == DataType::bf16);

    CHECK(enabled.setup.dtype.type == DataType::bf16);
    CHECK_THROWS_WITH(predict_layers(std::format(kLayers, R"("bf16")"), "gpu=v100"), doctest::Contains("bf16"));

    const Prediction disabled = predict_with(R"("fp32")", "amp-bf16");
    CHECK(get_linear_us(disabled) == doctest::Approx(get_linear_us(predict_with("null", "fp32"))));
}

TEST_CASE("an embedding bag reads only the rows that it selects") {
    const Prediction prediction = predict_layers(R"({"type": "input", "shape": [256, 20], "dtype": "int64"},
        {"type": "embedding_bag", "rows": 10000000, "features": 64})",
                                                 "gpu=a100");
    const auto& kernel = std::get<Elementwise>(find_operator(prediction, "embedding_bag").descriptor);
    CHECK(kernel.read_bytes == 256 * 20 * 64 * 4);
    CHECK(kernel.write_bytes == 256 * 64 * 4);
    CHECK(prediction.total.memory[MemoryKind::weights] == doctest::Approx(10e6 * 64 * 4));
}

TEST_CASE("an in-place scatter moves only its updates, whatever the size of its destination") {
    std::mt19937 random(7);  // NOLINT(cert-msc51-cpp)
    for (int trial = 0; trial < 8; ++trial) {
        const int updated_rows = std::uniform_int_distribution(1, 64)(random);
        const int rows = std::uniform_int_distribution(64, 1'000'000)(random);
        const Prediction prediction = predict_layers(std::format(R"({{"type": "input", "shape": [{0}, 128]}},
            {{"type": "input", "shape": [{1}], "dtype": "int64"}}, {{"type": "input", "shape": [{1}, 128]}},
            {{"type": "scatter", "inputs": [0, 1, 2], "in_place": true}})",
                                                                 rows, updated_rows),
                                                     "gpu=a100");
        const auto& kernel = std::get<Elementwise>(find_operator(prediction, "scatter").descriptor);
        CHECK(kernel.read_bytes == updated_rows * (128 * 4 + 8));
        CHECK(kernel.write_bytes == updated_rows * 128 * 4);
        CHECK(prediction.total.memory[MemoryKind::activations] < (rows + 2.0 * updated_rows + 8) * 128 * 4);
    }
}

TEST_CASE("an unknown operator with declared FLOPs takes as long as that GEMM") {
    // 2 * 2048^3 FLOPs at batch 2048.
    const std::string layers = R"({"type": "input", "shape": ["batch", 2048]}, {"type": "linear", "out_features": 2048},
        {"type": "unknown", "shape": ["batch", 2048], "flops": "8388608*batch"})";
    const Prediction inference = predict_layers(layers, "gpu=a100,batch=2048");
    CHECK(sum_rows(inference, &LayerPrediction::flops, "unknown") == 0x1p34);
    CHECK(has_note(inference, "by its bytes and declared FLOPs"));
    CHECK(sum_rows(inference, &LayerPrediction::gpu_time_us, "unknown") ==
          doctest::Approx(sum_rows(inference, &LayerPrediction::gpu_time_us, "linear")).epsilon(0.1));
    const Prediction training = predict_layers(layers, "gpu=a100,batch=2048,mode=training");
    CHECK(sum_rows(training, &LayerPrediction::flops, "unknown") == 3 * 0x1p34);
}

TEST_CASE("a few declared FLOPs do not make an unknown operator faster than its bytes") {
    const auto predict_with = [](int flops) {
        return predict_layers(std::format(R"({{"type": "input", "shape": [4096, 4096]}},
            {{"type": "unknown", "shape": [4096, 4096], "flops": {}}})",
                                          flops),
                              "gpu=a100");
    };
    CHECK(predict_with(1000).total.gpu_time_us == doctest::Approx(predict_with(0).total.gpu_time_us).epsilon(0.01));
    CHECK(predict_with(1000).total.flops == doctest::Approx(1000));
}

TEST_CASE("transformers runs a full sliding window as a dense mask, and TensorRT skips the other positions") {
    const auto predict_with = [](int window, std::string_view framework) {
        return predict_layers(std::format(R"({{"type": "input", "shape": [1, 32, 4096, 128]}},
            {{"type": "input", "shape": [1, 8, 4096, 128]}},
            {{"type": "attention", "inputs": [0, 1, 1], "causal": true, "window": {}}})",
                                          window),
                              std::format("gpu=a100,dtype=bf16,framework={}", framework),
                              R"("hugging_face": true, "transformer": true,)");
    };
    const Prediction windowed = predict_with(512, "pytorch");
    const auto& dense = std::get<Attention>(find_operator(windowed, "attention").descriptor);
    CHECK(dense == Attention{.q_len = 4096,
                             .kv_len = 4096,
                             .heads = 32,
                             .kv_heads = 32,
                             .head_dim = 128,
                             .value_dim = 128,
                             .masked = true});
    const double causal_us = predict_with(0, "pytorch").total.gpu_time_us;
    CHECK(windowed.total.gpu_time_us > 2 * causal_us);
    CHECK(predict_with(4097, "pytorch").total.gpu_time_us == doctest::Approx(causal_us));
    CHECK(predict_with(512, "tensorrt").total.gpu_time_us < 0.5 * predict_with(0, "tensorrt").total.gpu_time_us);
    CHECK(predict_with(512, "pytorch,attention=flash").total.gpu_time_us < 0.5 * causal_us);
}

TEST_CASE("a folded batch norm trains as a separate one, and costs nothing in inference") {
    const std::string input =
        R"({"type": "input", "shape": [32, 16, 56, 56]}, {"type": "conv", "out_channels": 64, "kernel": 3)";
    const std::string output = R"(, {"type": "relu", "in_place": true})";
    const std::string folded = input + R"(, "bias": true, "folded_batch_norm": true})" + output;
    const std::string separate = input + R"(}, {"type": "batch_norm"})" + output;
    for (const std::string_view settings : {"gpu=a100,mode=training", "gpu=a100,mode=training,dtype=amp-fp16"}) {
        const Totals actual = predict_layers(folded, settings).total;
        const Totals expected = predict_layers(separate, settings).total;
        CHECK(actual.gpu_time_us == doctest::Approx(expected.gpu_time_us));
        CHECK(actual.peak_memory_bytes == doctest::Approx(expected.peak_memory_bytes));
    }
    CHECK(predict_layers(folded, "gpu=a100").total.gpu_time_us ==
          predict_layers(input + R"(, "bias": true})" + output, "gpu=a100").total.gpu_time_us);
}

TEST_CASE("a layer that is a cache stays in memory, once for each repeated block") {
    const Prediction prediction = predict_layers(R"({"type": "input", "shape": [1024, 1024]},
        {"type": "relu", "is_cache": true, "count": 3}, {"type": "relu", "count": 3}, {"type": "relu"})",
                                                 "gpu=a100");
    CHECK(prediction.total.memory[MemoryKind::cache] == 3 * 4 * 0x1p20);
}

}  // namespace
}  // namespace layersim
