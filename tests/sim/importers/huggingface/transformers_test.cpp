#include <doctest/doctest.h>

#include <format>

#include "sim/importers/huggingface/builder.hpp"
#include "sim/importers/load.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/walk/decode_quadrature.hpp"
#include "tests/sim/importers/huggingface/small_llama.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

using doctest::Approx;
using doctest::Contains;
using Row = LayerPrediction;

double predict_cache_bytes(std::string_view settings) {
    return predict_settings(settings).total.generation->cache_bytes;
}

TEST_CASE("parameter counts equal the published ones") {
    const std::initializer_list<std::pair<std::string_view, double>> counts{
        {"bert-base", 109'482'240},      {"bert-large", 335'141'888},     {"gpt2", 124'439'808},
        {"opt-1.3b", 1'315'758'080},     {"vit-b-16", 86'567'656},        {"t5-small", 60'506'624},
        {"llama-2-7b", 6'738'415'616},   {"llama-3.1-8b", 8'030'261'248}, {"llama-3.1-70b", 70'553'706'496},
        {"llama-3.2-1b", 1'235'814'400}, {"mistral-7b", 7'241'732'096},   {"mixtral-8x7b", 46'702'792'704},
        {"qwen2-7b", 7'615'616'512},     {"qwen3-8b", 8'190'735'360},     {"qwen3-30b-a3b", 30'532'122'624},
        {"gemma-2-2b", 2'614'341'888},   {"phi-3-mini", 3'821'079'552},   {"llama-3.1-405b", 405'853'388'800},
        {"gpt-oss-20b", 20'914'757'184}, {"deepseek-v3", 671'026'404'352}};
    for (const auto& [name, parameters] : counts) {
        const std::string settings = std::format("net={},gpu=h100,dtype=bf16", name);
        CAPTURE(settings);
        const Totals total = predict_settings(settings).total;
        CHECK(total.parameters == parameters);
        CHECK(total.memory[MemoryKind::weights] == 2 * parameters);
        CHECK(predict_settings(settings + ",framework=vllm").total.memory[MemoryKind::weights] == 2 * parameters);
    }
}

TEST_CASE("published configs give the built-in models" * doctest::skip(!is_directory("../shared/nets/hf"))) {
    for (const std::string_view name : {"llama-2-7b", "llama-3.2-1b", "mixtral-8x7b", "qwen2-7b", "qwen3-30b-a3b",
                                        "phi-3-mini", "deepseek-v3", "gpt-oss-20b", "opt-1.3b", "gpt2-large"}) {
        const Totals built_in = predict_settings(std::format("net={},gpu=h100,generate=300", name)).total;
        const Totals from_file =
            predict_settings(std::format("net=../shared/nets/hf/{}.json,gpu=h100,generate=300", name)).total;
        CHECK(from_file.parameters == built_in.parameters);
        CHECK(from_file.time_us == built_in.time_us);
    }
}

TEST_CASE("every built-in name predicts") {
    for (const std::string_view name : get_built_in_transformer_names()) {
        CHECK(predict_settings(std::format("net={},gpu=a100", name)).total.time_us > 0);
    }
}

TEST_CASE("an invalid config is an error that names the field") {
    const std::initializer_list<std::pair<std::string_view, const char*>> cases{
        {R"("hidden_size":-64)", "hidden_size is -64"},
        {R"("hidden_size":null)", "hidden_size is missing"},
        {R"("hidden_size":"big")", "hidden_size is \"big\""},
        {R"("hidden_size":60)", "multiple of num_attention_heads"},
        {R"("num_key_value_heads":3)", "num_key_value_heads"},
        {R"("num_hidden_layers":1e9)", "num_hidden_layers"},
        {R"("vocab_size":1.5)", "vocab_size"},
        {R"("num_local_experts":2, "num_experts_per_tok":3)", "num_experts_per_tok"},
        {R"("layer_types":["full_attention"])", "layer_types"},
        {R"("torch_dtype":"complex64")", "torch_dtype"},
        {R"("architectures":["LlamaForDancing"])", "architectures"},
        {R"("model_type":"mamba")", "from_torch"}};
    for (const auto& [keys, expected_message] : cases)
        CHECK_THROWS_WITH_AS(make_small_llama(keys), Contains(expected_message), InputError);
    CHECK_THROWS_WITH_AS(parse_transformer_config(R"({"model_type":"gpt2"})", "a.json"), Contains("n_embd is missing"),
                         InputError);

    CHECK_THROWS_WITH_AS(predict_settings("net=gpt2,gpu=t4,seq-len=1025"), Contains("max_position_embeddings"),
                         InputError);
    CHECK_THROWS_WITH_AS(predict_settings("net=gpt2,gpu=t4,seq-len=1000,generate=25"), Contains("--generate 25"),
                         InputError);
    CHECK_THROWS_WITH_AS(predict_settings("net=gpt2,gpu=t4,tensor-parallel=5"), Contains("num_attention_heads"),
                         InputError);
    CHECK_THROWS_WITH_AS(predict_settings("net=bert-base,gpu=t4,generate=5"), Contains("architectures"), InputError);
}

TEST_CASE("FLOPs count each weight once per token, and only the selected experts") {
    constexpr double kTokens = 3 * 16;
    constexpr double kHead = 64 * 100;
    const Prediction dense =
        predict_settings(make_small_llama(R"("num_key_value_heads":2)"), "gpu=a100,batch=3,seq-len=16");
    CHECK(sum_rows(dense, &Row::flops, "linear") ==
          2 * kTokens * (4 * (2 * 64 * 64 + 2 * 64 * 16 + 3 * 64 * 128) + kHead));
    CHECK(sum_rows(dense, &Row::flops, "attention") == 4 * 3 * 4 * 64 * (16 * 17 / 2));

    const Network sparse = make_small_llama(R"("num_local_experts":16, "num_experts_per_tok":2)");
    CHECK(sum_rows(predict_settings(sparse, "gpu=a100,batch=3,seq-len=16"), &Row::flops, "experts") ==
          2 * kTokens * 4 * 2 * 3 * 64 * 128);
    const auto count_experts_read = [&](int batch) {
        const Prediction step = predict_settings(sparse, std::format("gpu=a100,seq-len=1,batch={}", batch));
        return std::get<Matmul>(std::ranges::find(step.layers, "experts", &Row::type)->calls[0].op.descriptor).batch;
    };
    CHECK(count_experts_read(1) == 2);
    CHECK(count_experts_read(500) == 16);
    const Prediction serving = predict_settings(sparse, "gpu=a100,seq-len=1,framework=vllm");
    constexpr double kSelectedExpertBytes = 4 * 2 * 3 * 64 * 128 * 2;
    CHECK(sum_rows(serving, &Row::tensor_bytes, "experts") == Approx(kSelectedExpertBytes).epsilon(0.05));
}

TEST_CASE("KV cache bytes depend on the KV heads, the window, the latent size and the type") {
    constexpr double kLayerBytes = 8 * 2 * 128 * 2;
    CHECK(predict_cache_bytes("net=llama-3.1-8b,gpu=h100,batch=4,seq-len=900,generate=100") ==
          4 * 1000 * 32 * kLayerBytes);
    CHECK(predict_cache_bytes("net=llama-3.1-8b,gpu=h100,seq-len=900,generate=100,cache-dtype=fp8") ==
          1000 * 32 * kLayerBytes / 2);
    CHECK(predict_cache_bytes("net=llama-3.1-8b,gpu=h100,seq-len=900,generate=100,tensor-parallel=16") ==
          1000 * 32 * kLayerBytes / 8);
    CHECK(predict_cache_bytes("net=mistral-7b,gpu=h100,seq-len=900,generate=9100") == 4096 * 32 * kLayerBytes);
    CHECK(predict_cache_bytes("net=gemma-2-2b,gpu=h100,seq-len=900,generate=7100") == 13 * (4096 + 8000) * kLayerBytes);
    CHECK(predict_cache_bytes("net=deepseek-v3,gpu=h100,seq-len=900,generate=100") == 1000 * 61 * 576 * 2);
}

TEST_CASE("the quadrature over decoding steps equals their sum") {
    for (const double steps : {0.0, 1.0, 2.0, 7.0, 1000.0, 100'000.0}) {
        double exact = 0;
        for (int step = 0; step < steps; ++step) exact += 5 + std::min(10.0 + step, 4096.0);
        double estimate = 0;
        const auto nodes = compute_decode_quadrature(10, steps, 4096);
        for (const QuadratureNode& node : nodes) estimate += node.steps * (5 + std::min(node.cached_tokens, 4096.0));
        CHECK(estimate == exact);
        CHECK(nodes.size() <= 14);
    }
    Predictor predictor;
    double token_by_token_us = 0;
    for (int prompt = 100; prompt < 2100; ++prompt) {
        const std::string settings = std::format("net=llama-2-7b,gpu=a100,batch=8,generate=2,seq-len={}", prompt);
        token_by_token_us += predictor.total(parse_scenario(settings)).generation->token_us;
    }
    const Prediction baseline = predict_settings("net=llama-2-7b,gpu=a100,batch=8,generate=2001,seq-len=100");
    CHECK(2000 * baseline.total.generation->token_us == Approx(token_by_token_us).epsilon(0.005));
    CHECK(sum_rows(baseline, &Row::gpu_time_us) == Approx(baseline.total.gpu_time_us));
}

TEST_CASE("a token takes at least one read of the weights, so quantized ones are faster") {
    const std::string settings = "net=llama-2-7b,gpu=a100,seq-len=128,generate=16";
    const Prediction half = predict_settings(settings);
    const Totals quantized = predict_settings(settings + ",weight-dtype=int4").total;
    CHECK(half.total.generation->token_us > 13e9 / half.setup.device->gpu.dram_bytes_per_us());
    CHECK(quantized.generation->token_us < 0.7 * half.total.generation->token_us);
    constexpr double kBlockWeights = 32.0 * 4096 * (4 * 4096 + 3 * 11008);
    CHECK(quantized.memory[MemoryKind::weights] ==
          half.total.memory[MemoryKind::weights] - (1.5 - 2.0 / 128) * kBlockWeights);
}

TEST_CASE("the largest batch fits, and the next does not") {
    for (const std::string_view framework : {"vllm", "pytorch"}) {
        const auto predict_batch = [&](double batch) {
            return predict_settings(
                       std::format("net=llama-2-7b,gpu=a100,seq-len=512,generate=512,framework={},batch={}", framework,
                                   batch))
                .total;
        };
        const double largest = predict_batch(1).generation->largest_batch;
        CHECK(predict_batch(largest).fits());
        CHECK_FALSE(predict_batch(largest + 1).fits());
    }
}

TEST_CASE("YaRN extends the length under rope_scaling and rope_parameters") {
    constexpr std::string_view kYarn = R"({"rope_type":"yarn", "factor":4})";
    for (const std::string& keys :
         {std::format(R"("rope_scaling":{})", kYarn), std::format(R"("rope_parameters":{})", kYarn),
          std::format(R"("rope_scaling":null, "rope_parameters":{{"full_attention":{}}})", kYarn)}) {
        CHECK(predict_settings(make_small_llama(keys), "gpu=h100,seq-len=1024").setup.seq_len == 1024);
        CHECK_THROWS_AS(predict_settings(make_small_llama(keys), "gpu=h100,seq-len=1025"), InputError);
    }
    CHECK_THROWS_AS(
        predict_settings(make_small_llama(R"("rope_parameters":{"rope_type":"default"})"), "gpu=h100,seq-len=257"),
        InputError);
}

TEST_CASE("linear and dynamic RoPE scaling extend the length, except in Gemma 3") {
    for (const char* type : {"linear", "dynamic"}) {
        const std::string keys = std::format(R"("rope_parameters":{{"rope_type":"{}", "factor":2}})", type);
        CHECK(make_small_llama(keys).info().config->position_limit == 512);
        CHECK(make_small_llama(keys + R"(, "model_type":"gemma3_text")").info().config->position_limit == 256);
    }
}

TEST_CASE("each Qwen reads max_window_layers as its own config class does") {
    const auto count_sliding_layers = [](std::string_view model_type) {
        const Network network = make_small_llama(std::format(
            R"("model_type":"{}", "num_hidden_layers":10, "num_key_value_heads":8,
            "use_sliding_window":true, "max_window_layers":3)",
            model_type));
        std::int64_t layer_count = 0;
        for (const BlockGroup& group : network.info().config->blocks) layer_count += group.sliding ? group.count : 0;
        return layer_count;
    };
    CHECK(count_sliding_layers("qwen2") == 7);
    CHECK(count_sliding_layers("qwen3") == 7);
    CHECK(count_sliding_layers("qwen2_moe") == 2);
    CHECK(count_sliding_layers("qwen3_moe") == 10);
}

TEST_CASE("transformers keeps a whole prompt's keys behind a sliding window, until the next step") {
    constexpr double kPositionBytes = 4 * 2 * 64 * 2;
    const auto predict_total = [](std::string_view settings) {
        return predict_settings(make_small_llama(R"("model_type":"mistral", "sliding_window":16)"),
                                std::format("gpu=h100,dtype=bf16,seq-len=200,{}", settings))
            .total;
    };
    CHECK(predict_total("framework=pytorch").memory[MemoryKind::cache] == 200 * kPositionBytes);
    const Totals generation = predict_total("framework=pytorch,generate=4");
    CHECK(generation.memory[MemoryKind::cache] == 200 * kPositionBytes);
    CHECK(generation.generation->cache_bytes == 16 * kPositionBytes);
    CHECK(predict_total("framework=vllm,generate=4").memory[MemoryKind::cache] == 16 * kPositionBytes);
}

TEST_CASE("a top-level tie_word_embeddings overrides that of text_config") {
    const auto is_tied = [](std::string_view top_level, std::string_view nested) {
        const std::string keys = std::format(R"({} "text_config":{{{}}})", top_level, nested);
        return make_small_llama(keys).info().config->tied_embeddings;
    };
    CHECK(is_tied(R"("tie_word_embeddings":true,)", ""));
    CHECK(is_tied("", R"("tie_word_embeddings":true)"));
    CHECK_FALSE(is_tied(R"("tie_word_embeddings":false,)", R"("tie_word_embeddings":true)"));
}

TEST_CASE("a config may hold Python's Infinity") {
    CHECK(make_small_llama(R"("time_step_limit":[0.0, Infinity])").info().config->hidden == 64);
    CHECK_THROWS_WITH_AS(make_small_llama(R"("hidden_size":Infinity)"), Contains("hidden_size"), InputError);
}

TEST_CASE("models without SDPA support default to eager attention under transformers") {
    const auto is_eager = [](std::string_view settings) {
        return predict_settings(std::format("gpu=h100,{}", settings)).setup.attention == AttentionImplementation::eager;
    };
    CHECK(is_eager("net=gemma-2-2b"));
    CHECK(is_eager("net=gpt-oss-20b"));
    CHECK_FALSE(is_eager("net=gemma-3-1b"));
    CHECK_FALSE(is_eager("net=gemma-2-2b,attention=flash"));
    CHECK_FALSE(is_eager("net=gemma-2-2b,framework=vllm"));
    CHECK(predict_settings(make_small_llama(R"("attn_implementation":"eager")"), "gpu=h100").setup.attention ==
          AttentionImplementation::eager);
}

TEST_CASE("a config that selects FlashAttention has no dense window mask") {
    const auto predict_us = [](std::string_view implementation, std::string_view settings) {
        const std::string keys =
            std::format(R"("model_type":"mistral", "sliding_window":16, "attn_implementation":"{}")", implementation);
        return predict_settings(make_small_llama(keys), settings).total.gpu_time_us;
    };
    const double flash_us = predict_us("flash_attention_2", "gpu=h100,dtype=bf16");
    CHECK(flash_us == predict_us("sdpa", "gpu=h100,dtype=bf16,attention=flash"));
    CHECK(flash_us < predict_us("sdpa", "gpu=h100,dtype=bf16"));
    CHECK(predict_us("flash_attention_2", "gpu=h100,dtype=bf16,attention=sdpa") ==
          predict_us("sdpa", "gpu=h100,dtype=bf16"));
}

TEST_CASE("eager attention runs three more kernels for a soft cap, or for sinks") {
    const auto count_launches = [](std::string_view keys) {
        const Prediction prediction =
            predict_settings(make_small_llama(keys), "gpu=h100,dtype=fp32,seq-len=16,attention=eager");
        return sum_rows(prediction, &Row::launches, "attention");
    };
    const double gemma_launches = count_launches(R"("model_type":"gemma2", "attn_logit_softcapping":null)");
    CHECK(count_launches(R"("model_type":"gemma2")") == gemma_launches + 4 * 3);
    CHECK(count_launches(R"("model_type":"gpt_oss")") == gemma_launches + 4 * 3);
}

TEST_CASE("a forward pass under transformers keeps its KV cache") {
    const auto predict_bytes = [](const Network& network, std::string_view settings = "mode=inference") {
        return predict_settings(network, std::format("gpu=h100,dtype=bf16,batch=3,seq-len=10,{}", settings))
            .total.memory[MemoryKind::cache];
    };
    constexpr double kBytesPerElement = 3 * 10 * 2;
    const Network grouped = make_small_llama(R"("num_key_value_heads":2)");
    CHECK(predict_bytes(grouped) == 4 * 2 * 2 * 8 * kBytesPerElement);
    CHECK(predict_bytes(grouped, "mode=training") == 0);
    CHECK(predict_bytes(grouped, "framework=tensorrt") == 0);
    CHECK(predict_bytes(make_small_llama(R"("use_cache":false)")) == 0);
    CHECK(predict_bytes(load_network("bert-base")) == 0);
    CHECK(predict_bytes(load_network("deepseek-v2-lite")) == 27 * 576 * kBytesPerElement);
    CHECK(predict_bytes(load_network("t5-small")) == 6 * 4 * 512 * kBytesPerElement);  // Self- and cross-attention.
}

TEST_CASE("transformers expands DeepSeek's whole latent cache at each decoding step") {
    const std::string settings = "net=deepseek-v2-lite,gpu=h100,batch=2,seq-len=100,generate=51";
    const auto sum_expansion_flops = [](const Prediction& prediction) {
        double flops = 0;
        for (const LayerPrediction& row : prediction.layers) {
            if (row.phase == Phase::decode && row.name.ends_with("kv_b_proj")) flops += row.count * row.flops;
        }
        return flops;
    };
    constexpr double kPositions = 50 * (101 + 150) / 2.0;
    constexpr double kFlopsPerPosition = 27.0 * 2 * 2 * 512 * 16 * (128 + 128);
    const Prediction prediction = predict_settings(settings + ",framework=pytorch");
    CHECK(sum_expansion_flops(prediction) == kPositions * kFlopsPerPosition);
    CHECK(prediction.total.generation->cache_bytes == 2 * 151 * 27 * 576 * 2);
    CHECK(sum_expansion_flops(predict_settings(settings + ",framework=pytorch,tensor-parallel=2")) ==
          kPositions * kFlopsPerPosition / 2);
    CHECK(sum_expansion_flops(predict_settings(settings + ",framework=vllm")) == 0);
}

TEST_CASE("tensor parallelism shards the weights and adds two all-reduces per block") {
    const Prediction baseline = predict_settings("net=llama-3.1-70b,gpu=h100,seq-len=512,framework=vllm");
    const Prediction sharded =
        predict_settings("net=llama-3.1-70b,gpu=h100,seq-len=512,framework=vllm,tensor-parallel=8");
    CHECK(sharded.total.parameters == baseline.total.parameters);
    CHECK(sharded.total.memory[MemoryKind::weights] ==
          Approx(baseline.total.memory[MemoryKind::weights] / 8).epsilon(0.001));
    CHECK(sum_rows(sharded, &Row::flops, "linear") == sum_rows(baseline, &Row::flops, "linear") / 8);
    CHECK(sum_rows(sharded, &Row::launches, "all_reduce") == 2 * 80 + 1);
    CHECK(sharded.total.time_us > baseline.total.time_us / 8);
}

}  // namespace
}  // namespace layersim
