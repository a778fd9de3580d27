#include <doctest/doctest.h>

#include "models/gemm/gemm_catalog.hpp"
#include "models/op_cost.hpp"
#include "tests/models/devices.hpp"

namespace layersim {
namespace {

using doctest::Approx;
using enum DataType;

Operator make_linear(double m, double n, double k, DataType type) {
    return {.descriptor = Matmul{.m = m, .n = n, .k = k, .trans_b = true, .b_is_weight = true},
            .type = type,
            .cache = CacheState::produced};
}

Limiter get_limiter(const Operator& op, const Device& device) {
    return compute_plan_totals(select_plan(op, device)).limiter;
}

TEST_CASE("a tiled kernel computes its padding and loads only real panels") {
    const Gemm gemm{.batch = 3, .m = 130, .n = 64, .k = 100};
    const Kernel kernel = make_tiled_kernel("test", gemm, {.tile = {128, 32, 8}}, 2);
    CHECK(kernel.blocks == 3 * 2 * 2 * 2);
    CHECK(kernel.serial_steps == 7);  // 50 of the depth, in steps of 8
    CHECK(kernel.flops == 24 * 2.0 * 128 * 32 * 56);
    CHECK(kernel.l2_bytes == 3 * 4.0 * 100 * (130 * 2 + 64 * 2));
}

TEST_CASE("operands that outgrow the L2 are read once by each wave") {
    const Gpu gpu = load_gpu("t4");
    const Gemm large{.m = 8192, .n = 8192, .k = 8192};
    const Kernel kernel = make_tiled_kernel("test", large, {.tile = {128, 128, 8}});
    // Waves of 8 x 8 tiles cross the 64 x 64 tiles, so each operand passes 8 times: 7 more than once.
    const double operand_bytes = 2 * 4.0 * 8192 * 8192;
    CHECK(compute_reread_bytes(large, kernel, 64, 0, gpu) == Approx(7 * operand_bytes).epsilon(0.001));
    CHECK(compute_reread_bytes(large, kernel, 64, 1, gpu) == Approx(63 * operand_bytes).epsilon(0.001));

    const Gemm small_weights{.m = 8192, .n = 128, .k = 64};
    CHECK(compute_reread_bytes(small_weights, make_tiled_kernel("test", small_weights, {.tile = {128, 64, 8}}), 64, 0,
                               gpu) < 1e3);
}

TEST_CASE("a matmul's shape decides what limits it") {
    const Device a100 = make_device("a100");
    CHECK(get_limiter(make_linear(8192, 8192, 8192, bf16), a100) == Limiter::compute);
    CHECK(get_limiter(make_linear(1, 14336, 4096, bf16), a100) == Limiter::dram);
    CHECK(get_limiter(make_linear(1, 4096, 25088, fp32), a100) == Limiter::dram);
    CHECK(get_limiter(make_linear(8, 32, 32, bf16), a100) == Limiter::launch);

    const Plan deep = select_plan(make_linear(64, 64, 65536, bf16), a100);
    CHECK(deep.selection.algorithm == "split_k");
    CHECK(deep.launches == 2);
    CHECK(deep.workspace_bytes == 64 * 64 * 4 * deep.kernels[0].kernel.k_splits);
}

TEST_CASE("a batch of small fp32 matrices executes whole tiles on an A100") {
    const Operator op{.descriptor = Matmul{.batch = 4096, .m = 64, .n = 64, .k = 512}};
    CHECK(compute_plan_totals(select_plan(op, make_device("a100"))).executed_flops == 4 * compute_op_cost(op).flops);
}

TEST_CASE("narrower types are faster, and misaligned rows are slower") {
    const Device h100 = make_device("h100");
    const auto time_square_us = [&](DataType type) { return predict_us(make_linear(8192, 8192, 8192, type), h100); };
    CHECK(time_square_us(fp32) > 4 * time_square_us(tf32));
    CHECK(time_square_us(tf32) > 1.5 * time_square_us(bf16));
    CHECK(time_square_us(bf16) > 1.2 * time_square_us(fp8));
    CHECK(predict_us(make_linear(8192, 50257, 768, bf16), h100) >
          1.5 * predict_us(make_linear(8192, 50304, 768, bf16), h100));
}

TEST_CASE("narrow weights speed up decoding but not a long prompt") {
    const Device a100 = make_device("a100", "vllm");
    const auto get_speedup = [&](double rows) {
        Operator op = make_linear(rows, 28672, 8192, fp16);
        const double fp16_us = predict_us(op, a100);
        std::get<Matmul>(op.descriptor).weight_type = int4;
        return fp16_us / predict_us(op, a100);
    };
    CHECK(get_speedup(1) > 2);
    CHECK(get_speedup(1) < 4);
    CHECK(get_speedup(8192) < 1);
}

TEST_CASE("an 8-bit matmul quantizes its input unless the engine is 8-bit throughout") {
    const Operator op = make_linear(512, 4096, 4096, int8);
    CHECK(select_plan(op, make_device("a100", "vllm")).launches == 3);
    CHECK(select_plan(op, make_device("a100", "tensorrt")).launches == 1);
}

TEST_CASE("experts cost the weights of those that are active") {
    const Device h100 = make_device("h100", "vllm");
    const auto time_experts_us = [&](double active) {
        Operator op = make_linear(1, 14336, 4096, bf16);
        std::get<Matmul>(op.descriptor).batch = active;
        return predict_us(op, h100);
    };
    CHECK(time_experts_us(8) / time_experts_us(2) == Approx(4).epsilon(0.15));
}

TEST_CASE("the cuBLAS version selects the kernel family") {
    const Matmul matmul{.m = 200, .n = 4096, .k = 4096};
    const auto get_first_tile = [&](std::string_view framework) {
        return select_gemm_candidates(matmul, bf16, make_device("h100", framework)).kernels.front().tile;
    };
    CHECK(get_first_tile("pytorch@2.1") == Tile{128, 256, 64});
    // Two tiles cover 200 rows, and 104 is the first multiple of 8 from 100.
    CHECK(get_first_tile("pytorch@2.4") == Tile{104, 256, 64});
}

}  // namespace
}  // namespace layersim
