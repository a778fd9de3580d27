#include <doctest/doctest.h>

#include <random>

#include "hardware/gpu_file.hpp"
#include "models/op_cost.hpp"
#include "models/selection.hpp"

namespace layersim {
namespace {

using enum ConvAlgorithm;

struct SquareConv {
    double batch = 1;
    double channels = 1;
    double filters = 1;
    double pixels = 1;
    double filter = 3;
    double stride = 1;
    double groups = 1;
};

Operator make_transform_convolution(ConvAlgorithm algorithm, const SquareConv& shape, Pass pass = Pass::forward) {
    const WindowAxis axis = make_window_axis(shape.pixels, shape.filter, shape.stride, std::floor(shape.filter / 2));
    return {
        .descriptor =
            Convolution{
                shape.batch, shape.channels, shape.filters, shape.groups, {.height = axis, .width = axis}, algorithm},
        .pass = pass};
}

Plan select_v100_plan(const Operator& op) {
    return select_plan(op, make_unfitted_device(load_gpu("v100"), find_software_stack("cudnn@7.6")));
}

TEST_CASE("fused Winograd runs a block for each patch of 8x16 pixels and 32 filters") {
    const Plan plan = select_v100_plan(make_transform_convolution(winograd, {3, 128, 64, 20}));
    REQUIRE(plan.kernels.size() == 2);
    CHECK(plan.kernels[1].kernel.blocks == 3 * 3 * 2 * 2);
    CHECK(plan.workspace_bytes == 128 * 64 * (16 + 9) * 4);
    // Nsight's counts for 128 channels: 4,401,152 FLOPs a block, and 237,568 for each 32 filters.
    CHECK(compute_plan_totals(plan).executed_flops == 36 * 4'401'152 + 2 * 237'568);
}

TEST_CASE("non-fused Winograd pads the batch to 16 and keeps all three transformed tensors") {
    const Plan plan = select_v100_plan(make_transform_convolution(winograd_nonfused, {5, 40, 24, 10}));
    CHECK(plan.launches == 4);
    CHECK(plan.workspace_bytes == 36 * 4 * (40 * 24 + 16 * 9 * (40 + 24)));
    CHECK(select_v100_plan(make_transform_convolution(winograd_nonfused, {5, 40, 24, 10}, Pass::backward_filter))
              .workspace_bytes == 36 * 4 * (40 * 24 + 5 * 9 * (40 + 24)));
    CHECK(select_v100_plan(make_transform_convolution(winograd_nonfused, {17, 40, 24, 10, 5})).workspace_bytes ==
          169 * 4 * (40 * 24 + 32 * 4 * (40 + 24)));
}

TEST_CASE("the untiled FFT pads to a power of two, from 16") {
    CHECK(select_v100_plan(make_transform_convolution(fft, {2, 10, 20, 5})).workspace_bytes ==
          2 * (20 + 200) * 16 * 9 * 8 + 200 * 9 * 4);
    CHECK(select_v100_plan(make_transform_convolution(fft, {2, 10, 20, 31})).workspace_bytes ==
          2 * (20 + 200) * 64 * 33 * 8 + 200 * 9 * 4);
}

TEST_CASE("the tiled FFT launches three kernels a tile, whatever the stride") {
    const Plan plan =
        select_v100_plan(make_transform_convolution(fft_tiling, {2, 10, 20, 61}));  // 3 x 3 tiles of 30 outputs
    CHECK(plan.launches == 1 + 3 * 9);
    CHECK(plan.workspace_bytes == (200 + 2 * 2 * 30) * 32 * 17 * 8);
    CHECK(select_v100_plan(make_transform_convolution(fft_tiling, {2, 10, 20, 61, 3, 2})).launches == 1 + 3 * 9);

    const Plan rows =
        select_v100_plan(make_transform_convolution(fft_tiling, {2, 10, 20, 40, 1}));  // 2 tiles along each of 40 rows
    CHECK(rows.launches == 1 + 3 * 2);
    CHECK(rows.workspace_bytes == (200 + 2 * 2 * 40 * 30) * 17 * 8);
}

TEST_CASE("a tiled filter gradient transforms both images for each tile and the filter once") {
    const Convolution line{4,         10, 20, 1, {.width = make_window_axis(100, 5, 1, 2)},
                           fft_tiling};  // 4 tiles of 28 outputs
    const Plan plan = select_v100_plan({.descriptor = line, .pass = Pass::backward_filter});
    REQUIRE(plan.kernels.size() == 4);
    CHECK(plan.kernels[0].kernel.launches == 4);
    CHECK(plan.kernels[3].kernel.launches == 1);
}

TEST_CASE("groups repeat one group's kernels with two workspaces") {
    const Plan one = select_v100_plan(make_transform_convolution(winograd_nonfused, {16, 32, 32, 14}));
    const Plan eight = select_v100_plan(make_transform_convolution(winograd_nonfused, {16, 256, 256, 14, 3, 1, 8}));
    CHECK(eight.launches == 8 * one.launches);
    CHECK(eight.workspace_bytes == 2 * one.workspace_bytes);
}

TEST_CASE("the data gradient is the forward pass with channels and filters exchanged") {
    for (const ConvAlgorithm algorithm : {winograd, winograd_nonfused, fft_tiling}) {
        const Plan backward =
            select_v100_plan(make_transform_convolution(algorithm, {16, 64, 160, 28}, Pass::backward_data));
        const Plan forward = select_v100_plan(make_transform_convolution(algorithm, {16, 160, 64, 28}));
        CHECK(compute_plan_totals(backward).executed_flops == compute_plan_totals(forward).executed_flops);
        CHECK(backward.workspace_bytes == forward.workspace_bytes);
    }
}

TEST_CASE("an unsupported transform algorithm reports the reason") {
    const auto unsupported_reason = [](const Operator& op) {
        return std::string(select_v100_plan(op).unsupported_reason.value_or(""));
    };
    CHECK(unsupported_reason(make_transform_convolution(winograd, {1, 8, 8, 14, 5})) == "needs a 3x3 filter");
    CHECK(unsupported_reason(make_transform_convolution(winograd, {1, 8, 8, 14}, Pass::backward_filter)) ==
          "has no backward-filter form");
    CHECK(unsupported_reason(make_transform_convolution(winograd_nonfused, {1, 8, 8, 14, 3, 2})) ==
          "needs a stride of 1");
    CHECK(unsupported_reason(make_transform_convolution(winograd_nonfused, {1, 8, 8, 14}, Pass::backward_filter))
              .empty());
    CHECK(unsupported_reason(make_transform_convolution(fft, {1, 8, 8, 254})).empty());
    CHECK(unsupported_reason(make_transform_convolution(fft, {1, 8, 8, 255})) ==
          "needs a padded image of at most 256x256");
    CHECK(unsupported_reason(make_transform_convolution(fft_tiling, {1, 8, 8, 64, 3, 4})) ==
          "needs a stride of 1 or 2");
    CHECK(unsupported_reason(make_transform_convolution(fft_tiling, {1, 8, 8, 64, 33}))
              .starts_with("needs a filter of at most 32x32"));
    Operator narrow = make_transform_convolution(fft, {1, 8, 8, 14});
    narrow.type = DataType::int8;
    CHECK(unsupported_reason(narrow) == "needs fp32 or fp16");
}

TEST_CASE("any transform plan takes a finite time within the physical bounds, and gains from bandwidth") {
    std::mt19937 random(11);
    const auto pick = [&](int count) { return std::uniform_int_distribution(0, count - 1)(random); };
    const auto sample_size = [&](double max) {
        return std::floor(std::pow(max, std::uniform_real_distribution()(random)));
    };
    int supported_count = 0;
    for (const char* gpu : {"k80", "m60", "v100", "t4", "h100", "mi210"}) {
        const Device device =
            make_unfitted_device(load_gpu(gpu), find_software_stack(pick(2) == 0 ? "cudnn@7.6" : "cudnn"));
        Device higher_bandwidth = device;
        higher_bandwidth.gpu.dram_gb_per_s *= 2;
        for (int iteration = 0; iteration < 600; ++iteration) {
            const double groups = pick(4) == 0 ? sample_size(64) : 1;
            const SquareConv shape{sample_size(512),
                                   groups * sample_size(512),
                                   groups * sample_size(512),
                                   sample_size(300),
                                   1.0 + 2 * pick(3),
                                   sample_size(2.5),
                                   groups};
            const auto algorithm = static_cast<ConvAlgorithm>(static_cast<int>(winograd) + pick(4));
            const Operator op = make_transform_convolution(algorithm, shape, static_cast<Pass>(pick(3)));
            const Plan plan = select_plan(op, device);
            if (plan.unsupported_reason) continue;
            ++supported_count;
            INFO(gpu, " iteration ", iteration);
            REQUIRE(std::isfinite(plan.time_us));
            CHECK(plan.workspace_bytes > 0);
            CHECK(plan.time_us >=
                  compute_plan_totals(plan).executed_flops / get_peak_flops_per_us(device.gpu, op.type));
            CHECK(plan.time_us >=
                  (compute_op_cost(op).bytes() - 2 * device.gpu.l2_bytes()) / device.gpu.dram_bytes_per_us());
            CHECK(select_plan(op, higher_bandwidth).time_us <= plan.time_us * (1 + 1e-12));
        }
    }
    CHECK(supported_count > 1000);
}

}  // namespace
}  // namespace layersim
