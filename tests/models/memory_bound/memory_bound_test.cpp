#include <doctest/doctest.h>

#include <random>

#include "hardware/gpu_file.hpp"
#include "models/cache.hpp"
#include "models/selection.hpp"

namespace layersim {
namespace {

using Norm = Normalization::Kind;
constexpr double kMebibyte = 1024 * 1024;

Device make_device(const std::string& gpu, std::string_view framework) {
    return make_unfitted_device(load_gpu(gpu), find_software_stack(framework));
}

Elementwise make_unary(double elements) {
    return {.elements = elements, .read_bytes = 4 * elements, .write_bytes = 4 * elements};
}

Kernel get_only_kernel(const Operator& op, const Device& device) {
    const Plan plan = select_plan(op, device);
    REQUIRE(plan.kernels.size() == 1);
    return plan.kernels[0].kernel;
}

Pooling make_square_pool(Pooling::Kind kind, double batch, double channels, const WindowAxis& axis) {
    return {kind, batch, channels, {.height = axis, .width = axis}};
}

TEST_CASE("the L2 keeps what fits and little of what does not") {
    const Device v100 = make_device("v100", "pytorch");
    const OpCost small{.input_bytes = kMebibyte, .weight_bytes = 1000, .output_bytes = kMebibyte};
    CHECK(compute_dram_traffic(small, CacheState::repeated, v100).read_bytes == 0);
    CHECK(compute_dram_traffic(small, CacheState::repeated, v100).write_bytes == 0);
    CHECK(compute_dram_traffic(small, CacheState::produced, v100).read_bytes == 1000);
    CHECK(compute_dram_traffic(small, CacheState::cold, v100).read_bytes == kMebibyte + 1000);

    const Traffic large = compute_dram_traffic({.input_bytes = 1e10, .output_bytes = 2e10}, CacheState::repeated, v100);
    CHECK(large.read_bytes == doctest::Approx(1e10).epsilon(0.001));
    CHECK(large.write_bytes == doctest::Approx(2e10).epsilon(0.001));

    // 4.5 MiB in and 4.5 MiB out overflow 6 MiB, unless they are the same 4.5 MiB.
    OpCost medium{.input_bytes = 4.5 * kMebibyte, .output_bytes = 4.5 * kMebibyte};
    CHECK(compute_dram_traffic(medium, CacheState::repeated, v100).read_bytes > 4 * kMebibyte);
    medium.in_place = true;
    CHECK(compute_dram_traffic(medium, CacheState::repeated, v100).read_bytes == 0);
}

TEST_CASE("miss ratios rise with the footprint from 0 to 1") {
    const Device a100 = make_device("a100", "pytorch");
    for (const auto compute_ratio : {compute_l2_miss_ratio, compute_reread_miss_ratio}) {
        CHECK(compute_ratio(0, a100) == 0);
        CHECK(compute_ratio(1e13, a100) == doctest::Approx(1));
        for (int step = 0; step < 100; ++step)
            CHECK(compute_ratio((step + 1) * 2e6, a100) >= compute_ratio(step * 2e6, a100));
    }
}

TEST_CASE("an elementwise operator is bound by the launch, then the L2, then DRAM") {
    const Device h100 = make_device("h100", "pytorch");
    CHECK(compute_plan_totals(select_plan({make_unary(1e3)}, h100)).limiter == Limiter::launch);
    CHECK(compute_plan_totals(select_plan({make_unary(4e6)}, h100)).dram.read_bytes == 0);
    CHECK(compute_plan_totals(select_plan({make_unary(4e6)}, h100)).limiter != Limiter::dram);
    CHECK(compute_plan_totals(select_plan({make_unary(1e9)}, h100)).limiter == Limiter::dram);
}

TEST_CASE("grids follow each framework's kernels") {
    const Device pytorch = make_device("v100", "pytorch@2.1");
    const Device mxnet = make_device("v100", "mxnet");
    CHECK(get_only_kernel({make_unary(51200)}, pytorch).blocks == 100);                      // 128 threads x 4
    CHECK(get_only_kernel({Normalization{Norm::softmax, 64, 1000}}, pytorch).blocks == 16);  // a warp a row
    CHECK(get_only_kernel({Normalization{Norm::softmax, 64, 2048}}, pytorch).block.threads == 256);
    CHECK(get_only_kernel({Normalization{Norm::layer, 300, 768}}, pytorch).blocks == 300);
    CHECK(get_only_kernel({Reduction{6400, 49}}, pytorch).blocks == 400);  // 16 rows a block
    CHECK(get_only_kernel({Reduction{1, 512, 4096}}, pytorch).blocks == 32);

    const Kernel inference = get_only_kernel({Normalization{Norm::batch_inference, 2, 100, 784}}, mxnet);
    CHECK(inference.blocks == 200);
    CHECK(inference.flops == 200 * (6 * 784 + 256));

    Elementwise concat = make_unary(1e5);
    concat.kind = Elementwise::Kind::concat;
    concat.tensor_count = 3;
    CHECK(select_plan({concat}, mxnet).launches == 3);
    CHECK(select_plan({concat}, pytorch).launches == 1);

    Elementwise update = make_unary(650 * 65536);
    update.kind = Elementwise::Kind::optimizer;
    update.tensor_count = 10;
    CHECK(select_plan({update}, pytorch).launches == 3);  // 320 chunks a launch
}

TEST_CASE("batch norm reads a channel twice once it exceeds shared memory") {
    const Device v100 = make_device("v100", "pytorch");
    const auto passes = [&](double pixels, Pass pass) {
        const Operator op{.descriptor = Normalization{Norm::batch_training, 32, 1024, pixels}, .pass = pass};
        return get_only_kernel(op, v100).l2_bytes / (32 * 1024 * pixels * 4);
    };
    CHECK(passes(196, Pass::forward) == 2);
    CHECK(passes(784, Pass::forward) == 3);
    CHECK(passes(49, Pass::backward_data) == 3);
    CHECK(passes(196, Pass::backward_data) == 5);
}

TEST_CASE("PyTorch's pooling writes indices, clears its gradient, and averages a whole image by a reduction") {
    const Device pytorch = make_device("v100", "pytorch");
    const Pooling downsampling = make_square_pool(Pooling::Kind::max, 1, 10, make_window_axis(20, 2, 2, 0));
    CHECK(get_only_kernel({downsampling}, make_device("v100", "cudnn")).l2_bytes == 4000 * 4 + 1000 * 4);
    CHECK(get_only_kernel({downsampling}, pytorch).l2_bytes == 4000 * 4 + 1000 * (4 + 8));
    CHECK(select_plan({.descriptor = downsampling, .pass = Pass::backward_data}, pytorch).launches == 2);
    CHECK(get_only_kernel({make_square_pool(Pooling::Kind::average, 8, 512, make_window_axis(7, 7, 1, 0))}, pytorch)
              .name == "reduce");
}

TEST_CASE("a broadcast costs eager PyTorch more than it costs a compiler") {
    Elementwise elementwise{.elements = 1e8, .read_bytes = 2e8, .write_bytes = 2e8};
    const auto time_us = [&](Elementwise::Access access, std::string_view framework) {
        elementwise.access = access;
        return select_plan({elementwise, DataType::bf16}, make_device("h100", framework)).time_us;
    };
    using enum Elementwise::Access;
    CHECK(time_us(broadcast, "pytorch") > 1.5 * time_us(contiguous, "pytorch"));
    CHECK(time_us(broadcast, "pytorch-compile") == time_us(contiguous, "pytorch-compile"));
}

Operator make_random_operator(std::mt19937& random) {
    const auto pick = [&](int count) { return std::uniform_int_distribution(0, count - 1)(random); };
    const auto sample_size = [&](double max) {
        return std::floor(std::pow(max, std::uniform_real_distribution()(random)));
    };
    Operator op{.type = pick(2) == 0 ? DataType::fp32 : DataType::fp16,
                .pass = static_cast<Pass>(pick(2)),
                .layout = static_cast<Layout>(pick(2)),
                .cache = static_cast<CacheState>(pick(3))};
    const double inner = pick(2) == 0 ? 1 : sample_size(1e4);
    const double row = sample_size(1e5);
    Elementwise elementwise = make_unary(row * sample_size(1e5));
    elementwise.kind = static_cast<Elementwise::Kind>(pick(7));
    elementwise.access = static_cast<Elementwise::Access>(pick(4));
    elementwise.tensor_count = std::min(elementwise.elements, sample_size(300));
    elementwise.row_elements = pick(2) * row;
    const WindowAxis axis = make_window_axis(6 + sample_size(300), sample_size(8), sample_size(4), pick(2));
    const std::array<OpDescriptor, 4> descriptors{
        elementwise, Normalization{static_cast<Norm>(pick(7)), sample_size(1e4), row, inner},
        Reduction{sample_size(1e4), sample_size(1e7), inner},
        make_square_pool(static_cast<Pooling::Kind>(pick(2)), sample_size(256), sample_size(2048), axis)};
    op.descriptor = descriptors.at(pick(4));
    return op;
}

TEST_CASE("any memory-bound operator takes a finite time within the physical bounds, and gains from bandwidth") {
    std::mt19937 random(7);
    for (const char* gpu : {"k80", "t4", "h100", "mi300x"}) {
        for (const char* framework : {"pytorch", "pytorch-compile", "mxnet", "vllm@0.2", "vllm"}) {
            const Device device = make_device(gpu, framework);
            Device higher_bandwidth = device;
            higher_bandwidth.gpu.dram_gb_per_s *= 2;
            for (int iteration = 0; iteration < 200; ++iteration) {
                const Operator op = make_random_operator(random);
                const Plan plan = select_plan(op, device);
                const PlanTotals totals = compute_plan_totals(plan);
                INFO(gpu, " ", framework, " iteration ", iteration);
                REQUIRE(std::isfinite(plan.time_us));
                CHECK(plan.time_us > 0);
                CHECK(plan.time_us >=
                      (compute_op_cost(op).bytes() - 2 * device.gpu.l2_bytes()) / device.gpu.dram_bytes_per_us());
                CHECK(plan.time_us >= totals.executed_flops / device.gpu.vector_flops_per_us());
                CHECK((totals.occupancy > 0 && totals.occupancy <= 1 + 1e-9));
                CHECK(select_plan(op, higher_bandwidth).time_us <= plan.time_us);
            }
        }
    }
}

}  // namespace
}  // namespace layersim
