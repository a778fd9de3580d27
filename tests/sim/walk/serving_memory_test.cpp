#include "sim/walk/serving_memory.hpp"

#include <doctest/doctest.h>

#include <format>

#include "hardware/gpu_file.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

using doctest::Approx;

constexpr double kGiB = 0x1p30;

TEST_CASE("each engine applies gpu_memory_utilization by its own definition") {
    const Gpu gpu = load_gpu("h100");
    const double total_gib = gpu.usable_dram_bytes() / kGiB;
    const auto compute_budget_gib = [&](std::string_view framework, double utilization) {
        const Device device = make_unfitted_device(gpu, find_software_stack(framework));
        return compute_kv_cache_budget_bytes(device, {15 * kGiB, 2 * kGiB, true}, utilization) / kGiB;
    };
    // The CUDA context and the CUDA graphs take 0.5 GiB each.
    CHECK(compute_budget_gib("vllm@0.24", 0.5) == Approx(total_gib / 2 - 15 - 2 - 0.5));
    CHECK(compute_budget_gib("vllm@0.14", 0.5) == Approx(total_gib / 2 - 15 - 2));
    CHECK(compute_budget_gib("sglang", 0.5) == Approx(total_gib / 2 - 15));
    CHECK(compute_budget_gib("tensorrt-llm", 0.5) == Approx((total_gib - 15 - 2 - 1) / 2));
    for (const char* framework : {"vllm@0.24", "vllm@0.14", "sglang", "tensorrt-llm"}) {
        CHECK(compute_budget_gib(framework, 1) == Approx(total_gib - 15 - 2 - 1));
    }
}

TEST_CASE("weights that fit the GPU do not fit an engine that may use only a part of it") {
    const Prediction by_default = predict_settings("net=llama-3.1-70b,gpu=h200,generate=256");
    CHECK_FALSE(by_default.total.fits());
    CHECK(by_default.total.generation->largest_batch == 0);
    CHECK(has_note(by_default, "--gpu-memory-utilization 0.92"));
    CHECK(predict_settings("net=llama-3.1-70b,gpu=h200,generate=256,gpu-memory-utilization=0.99").total.fits());
    CHECK(has_note(predict_settings("net=gpt2,gpu=h200,gpu-memory-utilization=0.5"), "has no effect"));
}

TEST_CASE("an engine reserves the activations of its largest step, whatever the prompts") {
    const auto get_activation_bytes = [](std::string_view settings) {
        const std::string all_settings = std::format("net=llama-3.1-8b,gpu=h100,generate=8,{}", settings);
        return predict_settings(all_settings).total.memory[MemoryKind::activations];
    };
    CHECK(get_activation_bytes("seq-len=128") == Approx(get_activation_bytes("seq-len=4096,batch=16")).epsilon(0.01));
    CHECK(get_activation_bytes("seq-len=1") == Approx(get_activation_bytes("seq-len=128")).epsilon(0.01));
    // The gate, the up projection and their product, for 8,192 tokens in bf16.
    CHECK(get_activation_bytes("seq-len=128") > 3.0 * 8192 * 14'336 * 2);
}

TEST_CASE("an engine runs a mixed precision in its 16-bit type") {
    const Prediction mixed = predict_settings("net=llama-3.1-8b,gpu=h100,generate=8,seq-len=16,dtype=amp-bf16");
    const Prediction half = predict_settings("net=llama-3.1-8b,gpu=h100,generate=8,seq-len=16,dtype=bf16");
    CHECK(mixed.total.peak_memory_bytes == half.total.peak_memory_bytes);
    CHECK(mixed.total.time_us == half.total.time_us);
    CHECK(has_note(mixed, "--dtype amp-bf16 runs as bf16"));
}

TEST_CASE("the largest batch fits, and one more sequence does not") {
    for (const char* framework : {"vllm", "sglang", "tensorrt-llm"}) {
        CAPTURE(framework);
        const auto predict_total = [&](double batch) {
            return predict_settings(
                       std::format("net=llama-3.1-8b,gpu=a100,seq-len=3000,generate=500,framework={},batch={:.0f}",
                                   framework, batch))
                .total;
        };
        const double largest_batch = predict_total(1).generation->largest_batch;
        CHECK(predict_total(largest_batch).fits());
        CHECK_FALSE(predict_total(largest_batch + 1).fits());
    }
}

}  // namespace
}  // namespace layersim
