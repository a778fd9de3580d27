#include <doctest/doctest.h>

#include "models/attention/schedule.hpp"
#include "models/op_cost.hpp"
#include "tests/models/devices.hpp"

namespace layersim {
namespace {

using doctest::Approx;
using enum DataType;

/// One of Llama 3 8B's layers.
Attention make_llama_attention(double batch, double q_len, double kv_len) {
    return {.batch = batch,
            .q_len = q_len,
            .kv_len = kv_len,
            .heads = 32,
            .kv_heads = 8,
            .head_dim = 128,
            .value_dim = 128,
            .causal = true};
}

double predict_attention_us(const Attention& attention, const Device& device, Pass pass = Pass::forward) {
    return predict_us({.descriptor = attention, .type = bf16, .pass = pass, .cache = CacheState::produced}, device);
}

TEST_CASE("a causal prompt's blocks visit the lower triangle of tiles") {
    const AttentionSchedule schedule =
        schedule_attention(make_llama_attention(2, 1024, 1024), Pass::forward, make_device("a100"));
    CHECK(schedule.blocks == 2 * 32 * 8);
    CHECK(schedule.longest_steps == 16);
    CHECK(schedule.mean_steps == Approx((2 + 4 + 6 + 8 + 10 + 12 + 14 + 16) / 8.0));
}

TEST_CASE("attention costs what its queries see") {
    const Device h100 = make_device("h100", "vllm");
    const Attention causal = make_llama_attention(4, 8192, 8192);
    Attention full = causal;
    full.causal = false;
    Attention windowed = causal;
    windowed.window = 1024;
    CHECK(predict_attention_us(full, h100) / predict_attention_us(causal, h100) == Approx(1.9).epsilon(0.1));
    CHECK(predict_attention_us(causal, h100) / predict_attention_us(windowed, h100) > 2.5);
    CHECK(predict_attention_us(causal, h100, Pass::backward_data) / predict_attention_us(causal, h100) > 2.4);
}

TEST_CASE("fp32 attention runs as three TF32 matmuls where the GPU has them") {
    const Operator op{.descriptor = Attention{16, 1024, 1024, 16, 16, 64, 64}};
    const Device a100 = make_device("a100");
    CHECK(compute_plan_totals(select_plan(op, a100)).executed_flops == 3 * compute_op_cost(op).flops);
    CHECK(predict_us(op, a100) < compute_op_cost(op).flops / get_peak_flops_per_us(a100.gpu, fp32));
    CHECK(compute_plan_totals(select_plan(op, make_device("v100"))).executed_flops == compute_op_cost(op).flops);
}

TEST_CASE("decoding costs the bytes of the cache") {
    const Device h100 = make_device("h100", "vllm");
    const Attention grouped = make_llama_attention(64, 1, 8192);
    const double cache_us = 64 * 8 * 8192 * 256 * 2.0 / h100.gpu.dram_bytes_per_us();
    CHECK(predict_attention_us(grouped, h100) > cache_us);
    CHECK(predict_attention_us(grouped, h100) < 1.35 * cache_us);

    Attention narrow = grouped;
    narrow.cache_type = fp8;
    CHECK(predict_attention_us(narrow, h100) < 0.85 * predict_attention_us(grouped, h100));

    Attention latent = grouped;
    latent.kv_heads = 1;
    latent.head_dim = 576;
    latent.value_dim = 512;
    latent.latent = true;
    CHECK(predict_attention_us(latent, h100) < predict_attention_us(grouped, h100));

    const Plan one_sequence = select_plan({.descriptor = make_llama_attention(1, 1, 32768), .type = bf16}, h100);
    CHECK(one_sequence.kernels[0].kernel.k_splits == 16);  // 8 blocks, and 132 SMs to fill
    CHECK(one_sequence.kernels[1].kernel.name == "combine_splits");
}

TEST_CASE("the matrix instruction and the software stack select the kernel family") {
    const auto get_library = [](const std::string& gpu, std::string_view framework) {
        return schedule_attention(make_llama_attention(1, 512, 512), Pass::forward, make_device(gpu, framework))
            .library;
    };
    CHECK(get_library("h100", "pytorch") == AttentionLibrary::flash2);
    CHECK(get_library("h100", "vllm") == AttentionLibrary::flash3);
    CHECK(get_library("b200", "vllm") == AttentionLibrary::flash4);
    CHECK(get_library("rtx-5090", "vllm") == AttentionLibrary::flash2);
    CHECK(get_library("mi300x", "vllm") == AttentionLibrary::flash2);
}

}  // namespace
}  // namespace layersim
