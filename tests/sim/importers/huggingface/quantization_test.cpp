#include <doctest/doctest.h>

#include <filesystem>
#include <format>
#include <random>

#include "sim/importers/load.hpp"
#include "sim/importers/network_file.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "tests/sim/importers/huggingface/small_llama.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

// The weights of one block of `make_small_llama`, and the bytes of its embedding, head and norms.
constexpr double kAttentionWeights = 4 * 64 * 64;
constexpr double kMlpWeights = 3 * 64 * 128;
constexpr double kAllBlockWeights = 4 * (kAttentionWeights + kMlpWeights);
constexpr double kOtherBytes = 2 * (2 * 100 * 64 + 9 * 64);

Network make_checkpoint(std::string_view quantization, std::string_view keys = "") {
    return make_small_llama(std::format(R"({} "dtype":"bfloat16", "quantization_config":{{{}}})", keys, quantization));
}

double predict_weight_bytes(const Network& network, std::string_view settings = "gpu=h100,generate=2") {
    return predict_settings(network, settings).total.memory[MemoryKind::weights];
}

std::string make_config_group(std::string_view weights, std::string_view activations = "null") {
    return std::format(R"("quant_method":"compressed-tensors", "config_groups":{{"group_0":{{"targets":["Linear"],
        "weights":{{{}}}, "input_activations":{}}}}}, "ignore":["lm_head"])",
                       weights, activations);
}

TEST_CASE("weight memory includes the scales and zero points of each method") {
    const std::initializer_list<std::pair<std::string, double>> bytes_per_weight{
        {R"("quant_method":"fp8")", 1},
        {R"("quant_method":"fp8", "weight_block_size":[16, 16])", 1 + 4.0 / 256},
        {R"("quant_method":"gptq", "bits":4, "group_size":32)", 0.5 + 2.5 / 32},
        {R"("quant_method":"gptq", "bits":3, "group_size":64)", 0.375 + 2.375 / 64},
        {R"("quant_method":"awq", "w_bit":4, "q_group_size":64, "version":"gemm")", 0.5 + 2.5 / 64},
        {R"("quant_method":"bitsandbytes", "load_in_4bit":true)", 0.5 + 4.0 / 64},
        {R"("load_in_4bit":true, "bnb_4bit_use_double_quant":true)", 0.5 + 1.0 / 64 + 4.0 / 64 / 256},
        {R"("quant_method":"modelopt", "quant_algo":"FP8")", 1},
        {R"("quant_algo":"NVFP4")", 0.5 + 1.0 / 16},
        {R"("quant_algo":"W4A16_AWQ", "group_size":32)", 0.5 + 2.0 / 32},
        {R"("quant_method":"mxfp8")", 1 + 1.0 / 32},
        {R"("quant_method":"fp8", "dequantize":true)", 2},
        {make_config_group(R"("num_bits":4, "type":"float", "group_size":16)"), 0.5 + 1.0 / 16},
        {make_config_group(R"("num_bits":4, "group_size":32, "symmetric":false)"), 0.5 + 2.5 / 32}};
    for (const auto& [quantization, expected] : bytes_per_weight) {
        CAPTURE(quantization);
        CHECK(predict_weight_bytes(make_checkpoint(quantization)) == expected * kAllBlockWeights + kOtherBytes);
    }
    constexpr double kOutputChannels = 4 * (4 * 64 + 2 * 128 + 64);
    CHECK(predict_weight_bytes(make_checkpoint(R"("quant_method":"fbgemm_fp8")")) ==
          kAllBlockWeights + 4 * kOutputChannels + kOtherBytes);
}

TEST_CASE("excluded modules stay in 16 bits") {
    const std::initializer_list<std::pair<std::string_view, double>> excluded_weights{
        {R"("modules_to_not_convert":["self_attn"])", 4 * kAttentionWeights},
        {R"("modules_to_not_convert":["model.layers.*.mlp"])", 4 * kMlpWeights},
        {R"("modules_to_not_convert":["lm_head", "mlp.gate", "model.layers.30"])", 0},
        {R"("ignored_layers":["model.layers.1"])", kAttentionWeights + kMlpWeights},
        {R"("exclude_modules":["model.layers.3.self_attn*"])", kAttentionWeights},
        {R"("ignore":["re:.*[kv]_proj$"])", 4 * 2 * 64 * 64},
        {R"("ignore":["model\\.layers\\.(0|2)\\.mlp\\.up_proj"])", 2 * 64 * 128}};
    for (const auto& [list, excluded] : excluded_weights) {
        CAPTURE(list);
        const Network network = make_checkpoint(std::format(R"("quant_method":"fp8", {})", list));
        for (const char* settings : {"gpu=h100,generate=2", "gpu=h100", "gpu=a100", "gpu=h100,dtype=fp8"}) {
            CHECK(predict_weight_bytes(network, settings) == kAllBlockWeights + excluded + kOtherBytes);
        }
    }
}

TEST_CASE("each of a random set of excluded modules adds its own bytes") {
    const std::initializer_list<std::pair<std::string_view, double>> modules{
        {"self_attn.q_proj", 64 * 64}, {"self_attn.k_proj", 64 * 64}, {"self_attn.v_proj", 64 * 64},
        {"self_attn.o_proj", 64 * 64}, {"mlp.gate_proj", 64 * 128},   {"mlp.up_proj", 64 * 128},
        {"mlp.down_proj", 64 * 128}};
    std::mt19937 generator(1);
    for (int trial = 0; trial < 20; ++trial) {
        std::string list = R"("lm_head")";
        double block_bytes = kAllBlockWeights;
        for (int layer = 0; layer < 4; ++layer) {
            for (const auto& [name, weights] : modules) {
                if (generator() % 4 != 0) continue;
                list += std::format(R"(, "model.layers.{}.{}")", layer, name);
                block_bytes += weights;
            }
        }
        CAPTURE(list);
        const Network network = make_checkpoint(std::format(R"("quant_method":"fp8", "ignore":[{}])", list));
        CHECK(predict_weight_bytes(network) == block_bytes + kOtherBytes);
        CHECK(predict_weight_bytes(network, "gpu=h100,generate=2,tensor-parallel=2") ==
              block_bytes / 2 + 2 * (100 * 64 + 9 * 64));
    }
}

TEST_CASE("targets and per-layer algorithms quantize only the modules that they name") {
    const double unquantized = 2 * kAllBlockWeights + kOtherBytes;
    CHECK(predict_weight_bytes(make_checkpoint(R"("config_groups":{
              "a":{"targets":["re:.*mlp.*"], "weights":{"num_bits":4}},
              "b":{"targets":["lm_head"], "weights":{"num_bits":8}}})")) ==
          unquantized - 1.5 * 4 * kMlpWeights - 100 * 64);
    CHECK(predict_weight_bytes(make_checkpoint(R"("quant_algo":"MIXED_PRECISION", "quantized_layers":{
              "model.layers.0.self_attn":{"quant_algo":"FP8"}, "model.layers.1.mlp":{"quant_algo":"NVFP4"}})")) ==
          unquantized - kAttentionWeights - (2 - 0.5625) * kMlpWeights);

    constexpr std::string_view kExpertKeys = R"("num_local_experts":4, "num_experts_per_tok":2,)";
    CHECK(predict_weight_bytes(make_checkpoint(R"("quant_method":"mxfp4")", kExpertKeys)) ==
          4 * (2 * kAttentionWeights + 2 * 4 * 64 + (0.5 + 1.0 / 32) * 4 * kMlpWeights) + kOtherBytes);
}

TEST_CASE("input_activations sets the type of the GEMMs, where the GPU supports it") {
    const auto predict_type = [](std::string_view weights, std::string_view activations, std::string_view settings) {
        return predict_settings(make_checkpoint(make_config_group(weights, activations)), settings).setup.dtype.type;
    };
    CHECK(predict_type(R"("type":"int")", R"({"type":"int"})", "gpu=h100") == DataType::int8);
    CHECK(predict_type(R"("type":"float")", R"({"type":"float"})", "gpu=h100") == DataType::fp8);
    CHECK(predict_type(R"("type":"float")", R"({"type":"float"})", "gpu=a100") == DataType::bf16);
    CHECK(predict_type(R"("type":"float")", "null", "gpu=h100") == DataType::bf16);
    constexpr std::string_view kFp4 = R"("num_bits":4, "type":"float")";
    CHECK(predict_type(kFp4, std::format("{{{}}}", kFp4), "gpu=b200") == DataType::int4);
    CHECK(predict_type(kFp4, std::format("{{{}}}", kFp4), "gpu=rtx-5090") == DataType::int4);
    CHECK(predict_type(kFp4, std::format("{{{}}}", kFp4), "gpu=rtx-4090") == DataType::bf16);
    CHECK(predict_type(kFp4, std::format("{{{}}}", kFp4), "gpu=h100") == DataType::bf16);
}

TEST_CASE("FP4 GEMMs exceed the FP8 peak rate, and a checkpoint's FP8 layers stay in FP8") {
    const Network network = make_checkpoint(
        R"("quant_algo":"MIXED_PRECISION",
           "quantized_layers":{"down_proj":{"quant_algo":"NVFP4"}, "o_proj":{"quant_algo":"FP8"}})",
        R"("hidden_size":16384, "num_attention_heads":128, "intermediate_size":16384,)");
    const Prediction prediction = predict_settings(network, "gpu=b200,framework=vllm,batch=64");
    const auto get_gemm_tflops = [&](std::string_view name) {
        const auto row = std::ranges::find(prediction.layers, name, &LayerPrediction::name);
        REQUIRE(row != prediction.layers.end());
        return row->flops / row->kernels.back().time.time_us / 1e6;
    };
    const auto down_proj = std::ranges::find(prediction.layers, "layers.0.mlp.down_proj", &LayerPrediction::name);
    CHECK(down_proj->kernels.size() == 2);  // Block quantization, then the GEMM.
    // The B200's dense peak rates are 9,000 TFLOP/s in FP4, 4,500 in FP8 and 2,250 in 16 bits.
    CHECK(get_gemm_tflops("layers.0.mlp.down_proj") > 4500);
    CHECK(get_gemm_tflops("layers.0.mlp.down_proj") < 9000);
    CHECK(get_gemm_tflops("layers.0.attn.o_proj") > 2250);
    CHECK(get_gemm_tflops("layers.0.attn.o_proj") < 4500);
    CHECK(get_gemm_tflops("layers.0.attn.qkv_proj") < 2250);
}

TEST_CASE("the target Linear includes the head, and another class is an error") {
    const auto make_with_target = [](std::string_view target) {
        return make_checkpoint(
            std::format(R"("config_groups":{{"a":{{"targets":["{}"], "weights":{{"num_bits":8}}}}}})", target));
    };
    CHECK(predict_weight_bytes(make_with_target("Linear")) == kAllBlockWeights + kOtherBytes - 100 * 64);
    CHECK_THROWS_WITH_AS(make_with_target("LlamaMLP"), doctest::Contains("'LlamaMLP'"), InputError);
}

TEST_CASE("a top-level quantization section is read") {
    CHECK(predict_weight_bytes(make_small_llama(R"("quantization":{"quant_algo":"FP8"})")) ==
          kAllBlockWeights + kOtherBytes);
    CHECK_THROWS_WITH_AS(make_small_llama(R"("quantization":{"bits":4, "mode":"x"})"), doctest::Contains("mode"),
                         InputError);
}

TEST_CASE("an exclusion may name the stacked experts of transformers 5") {
    const auto predict_bytes = [](std::string_view exclusions) {
        return predict_weight_bytes(
            make_checkpoint(std::format(R"("quant_method":"fp8", "modules_to_not_convert":[{}])", exclusions),
                            R"("model_type":"mixtral", "num_local_experts":4,)"));
    };
    CHECK(predict_bytes(R"("model.layers.1.mlp.experts.gate_up_proj")") - predict_bytes("") == 4 * 2 * 64 * 128);
    CHECK(predict_bytes(R"("model.layers.*.mlp.experts.down_proj")") - predict_bytes("") == 4 * 4 * 64 * 128);
}

TEST_CASE("a serving engine takes the checkpoint's KV cache type, unless --cache-dtype overrides it") {
    constexpr double kCacheElements = 4 * 2 * 64 * 10;
    for (const char* quantization :
         {R"("quant_method":"compressed-tensors", "kv_cache_scheme":{"num_bits":8, "type":"float"})",
          R"("quant_algo":"FP8", "kv_cache_scheme":"FP8")", R"("quant_algo":null, "kv_cache_quant_algo":"FP8")"}) {
        const auto predict_bytes = [&](const std::string& settings) {
            return predict_settings(make_checkpoint(quantization), "gpu=h100,seq-len=8,generate=2," + settings)
                .total.generation->cache_bytes;
        };
        CHECK(predict_bytes("framework=vllm") == kCacheElements);
        CHECK(predict_bytes("cache-dtype=bf16") == 2 * kCacheElements);
        CHECK(predict_bytes("framework=pytorch") == 2 * kCacheElements);
    }
}

TEST_CASE("hf_quant_config.json beside config.json is read, and overrides it") {
    const std::string directory =
        std::filesystem::temp_directory_path() / std::format("layersim-checkpoint-{}", std::random_device()());
    std::filesystem::create_directory(directory);
    write_atomically(directory + "/config.json",
                     make_small_llama_json(R"("quantization_config":{"quant_method":"fp8"})"));
    write_atomically(directory + "/hf_quant_config.json", R"({"producer":{"name":"modelopt"},
        "quantization":{"quant_algo":"NVFP4", "group_size":16, "exclude_modules":["*.self_attn.*"]}})");
    for (const std::string& path : {directory, directory + "/config.json"}) {
        CHECK(predict_weight_bytes(load_network(path)) ==
              4 * (2 * kAttentionWeights + 0.5625 * kMlpWeights) + kOtherBytes);
    }
    write_atomically(directory + "/hf_quant_config.json", "{");
    CHECK_THROWS_WITH_AS(load_network(directory), doctest::Contains("hf_quant_config.json"), InputError);
    std::filesystem::remove_all(directory);
}

TEST_CASE("a saved network keeps the bytes of its scales") {
    const Prediction prediction = predict_settings(make_checkpoint(R"("quant_algo":"NVFP4")"), "gpu=h100");
    CHECK(predict_weight_bytes(parse_network(serialize_network(*prediction.network), {}), "gpu=h100") ==
          0.5625 * kAllBlockWeights + kOtherBytes);
}

TEST_CASE("a quantization key or value that is not understood is an error that names it") {
    const std::initializer_list<std::pair<std::string, const char*>> cases{
        {R"("quant_method":"aqlm")", "quant_method 'aqlm'"},
        {R"("quant_method":"fp8", "outlier_fraction":0.1)", "quantization_config.outlier_fraction"},
        {R"("quant_method":"modelopt")", "quant_algo is missing"},
        {R"("quant_algo":"W2A2")", "'W2A2'"},
        {R"("quant_algo":"MIXED_PRECISION")", "quantized_layers"},
        {R"("quant_algo":"FP8", "kv_cache_quant_algo":"INT2")", "kv_cache_quant_algo"},
        {R"("quant_method":"gptq", "bits":12)", "bits is 12"},
        {R"("quant_method":"fp8", "weight_block_size":[0, 128])", "weight_block_size"},
        {R"("quant_method":"fp8", "ignore":["re:("])", "regular expression"},
        {R"("quant_method":"compressed-tensors", "sparsity_config":{"format":"sparse-24-bitmask"})", "sparsity_config"},
        {make_config_group(R"("type":"posit")"), "weights.type"},
        {make_config_group(R"("strategy":"spiral")"), "weights.strategy"},
        {make_config_group(R"("codebook":3)"), "weights.codebook"}};
    for (const auto& [quantization, expected_message] : cases) {
        CHECK_THROWS_WITH_AS(make_checkpoint(quantization), doctest::Contains(expected_message), InputError);
    }
}

}  // namespace
}  // namespace layersim
