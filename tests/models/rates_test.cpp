#include "models/rates.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <random>

#include "models/op_cost.hpp"
#include "tests/models/devices.hpp"

namespace layersim {
namespace {

using doctest::Approx;
using enum DataType;

TEST_CASE("the busiest SM sets a kernel's compute time") {
    const Gpu gpu = load_gpu("v100");
    const KernelRates rates{.flops_per_us = 80e3, .non_overlap_factor = 0};
    const auto time_blocks_us = [&](double blocks) {
        return time_kernel({.blocks = blocks, .flops = blocks * 1e4}, rates, gpu).time_us;
    };
    CHECK(time_blocks_us(1) == Approx(10));
    CHECK(time_blocks_us(80) == Approx(10));
    CHECK(time_blocks_us(81) == Approx(20));
}

TEST_CASE("the manual's worked examples hold") {
    CHECK(combine_bounds_us({.fixed_us = 3, .compute_us = 12, .dram_us = 4, .l2_us = 3}, 0.5) == 15.5);
    CHECK(compute_effective_blocks(200.0 / 80, 0.8) == Approx(2.9));
}

TEST_CASE("the power limit follows from the spec sheet") {
    const auto get_sustained_fraction = [](const Device& device, DataType type) {
        return compute_unthrottled_matrix_flops_per_us(device, type) /
               compute_throttle_factor(compute_power_headroom(device, type), 1) /
               get_peak_flops_per_us(device.gpu, type);
    };
    CHECK(get_sustained_fraction(make_device("t4"), fp32) < 0.65);
    CHECK(get_sustained_fraction(make_device("v100"), fp32) > 0.9);
    CHECK(get_sustained_fraction(make_device("l4"), fp16) < 0.6);
    CHECK(get_sustained_fraction(make_device("rtx-3090"), fp16) > 0.9);

    Device unthrottled = make_device("l4");
    unthrottled.gpu.tdp_w = 1000;
    CHECK(get_sustained_fraction(unthrottled, fp16) > 0.95);
    CHECK(compute_throttle_factor(0.5, 1) == Approx(2));
    CHECK(compute_throttle_factor(0.25, 0.25) == Approx(2));
    CHECK(compute_throttle_factor(2, 1) == Approx(1));
}

class RandomOperators {
public:
    Operator draw_operator(const Gpu& gpu) {
        Operator op{.descriptor = draw_bool() ? OpDescriptor(draw_matmul()) : OpDescriptor(draw_attention()),
                    .cache = CacheState::cold};
        if (op.is<Attention>() && draw_bool()) op.pass = Pass::backward_data;
        const std::size_t types = op.is<Attention>() ? 4 : 6;
        const DataType type = std::array{fp32, tf32, fp16, bf16, fp8, int8}[random_() % types];
        op.type = get_peak_flops_per_us(gpu, type) > 0 ? type : fp32;
        return op;
    }

private:
    bool draw_bool() { return random_() % 2 == 0; }
    double draw_size(double max_size) {
        return std::round(std::pow(max_size, std::uniform_real_distribution<>()(random_)));
    }

    Matmul draw_matmul() {
        return {draw_bool() ? 1 : draw_size(500),
                draw_size(1e5),
                draw_size(1e5),
                draw_size(1e5),
                draw_bool(),
                draw_bool(),
                draw_bool(),
                draw_bool()};
    }

    Attention draw_attention() {
        Attention attention{.batch = draw_size(256),
                            .q_len = draw_bool() ? 1 : draw_size(2e4),
                            .kv_heads = draw_size(16),
                            .head_dim = draw_size(600)};
        attention.kv_len = attention.q_len + (draw_bool() ? 0 : draw_size(1e5));
        attention.heads = attention.kv_heads * draw_size(64);
        attention.value_dim = draw_bool() ? attention.head_dim : draw_size(600);
        attention.window = draw_bool() ? 0 : draw_size(4096);
        attention.causal = draw_bool();
        attention.writes_cache = draw_bool();
        return attention;
    }

    std::mt19937 random_{7};
};

TEST_CASE("on every GPU, times are finite, above the physical bounds, and never rise with bandwidth or power") {
    RandomOperators operators;
    for (const Gpu& gpu : load_built_in_gpus()) {
        if (gpu.vendor == Vendor::cpu) continue;
        for (const char* framework : {"pytorch", "vllm"}) {
            const Device device = make_fitted_device(gpu, find_software_stack(framework));
            Device faster_dram = device;
            faster_dram.gpu.dram_gb_per_s *= 1.3;
            Device higher_tdp = device;
            higher_tdp.gpu.tdp_w *= 1.3;
            for (int trial_index = 0; trial_index < 100; ++trial_index) {
                const Operator op = operators.draw_operator(gpu);
                const OpCost cost = compute_op_cost(op);
                const Plan plan = select_plan(op, device);
                INFO(gpu.id, " ", device.software->release(), " trial ", trial_index);
                REQUIRE(std::isfinite(plan.time_us));
                // An fp32 attention may run as three TF32 matmuls.
                const double split_rate = op.is<Attention>() ? get_peak_flops_per_us(gpu, tf32) / 3 : 0;
                REQUIRE(plan.time_us >= cost.flops / std::max(get_peak_flops_per_us(gpu, op.type), split_rate));
                REQUIRE(plan.time_us >= (cost.input_bytes + cost.weight_bytes) / gpu.dram_bytes_per_us());
                REQUIRE(compute_plan_totals(plan).executed_flops >= cost.flops * (1 - 1e-9));
                REQUIRE(predict_us(op, faster_dram) <= plan.time_us * (1 + 1e-9));
                REQUIRE(predict_us(op, higher_tdp) <= plan.time_us * (1 + 1e-9));
            }
        }
    }
}

}  // namespace
}  // namespace layersim
