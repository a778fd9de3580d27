#include <doctest/doctest.h>

#include <algorithm>

#include "hardware/gpu_file.hpp"
#include "models/selection.hpp"

using namespace layersim;
using doctest::Approx;

namespace {

/// A CPU whose coefficients are all 0 except for `costs`.
Device make_cpu(std::initializer_list<std::pair<std::string_view, double>> costs) {
    Device device = make_unfitted_device(load_gpu("cpu"), find_software_stack("mxnet"));
    std::ranges::fill(device.values, 0);
    for (const auto& [name, value] : costs) {
        const auto spec = std::ranges::find(get_coefficient_specs(), name, &CoefficientSpec::name);
        device.values.at(static_cast<std::size_t>(spec - get_coefficient_specs().begin())) = value;
    }
    return device;
}

Operator make_convolution(double filter, double stride, Pass pass = Pass::forward) {
    const WindowAxis axis = make_window_axis(10, filter, stride, (filter - 1) / 2);
    return {
        .descriptor = Convolution{.batch = 2, .channels = 4, .filters = 8, .window = {.height = axis, .width = axis}},
        .pass = pass};
}

}  // namespace

TEST_CASE("a convolution on a CPU is im2col and a GEMM") {
    const Device device =
        make_cpu({{"cpu.cost_scale", 1}, {"cpu.call_us", 3}, {"cpu.flop_ns", 0.5}, {"cpu.im2col_ns", 10}});
    // 2 images of 100 pixels, with 36 inputs to each of 8 filters.
    CHECK(select_plan(make_convolution(3, 1), device).time_us == Approx(3 + 115200 * 0.5e-3 + 7200 * 10e-3));
    CHECK(select_plan(make_convolution(1, 1), device).time_us == Approx(3 + 12800 * 0.5e-3));
    CHECK(select_plan(make_convolution(1, 2), device).time_us == Approx(3 + 3200 * 0.5e-3 + 200 * 10e-3));
    CHECK(select_plan(make_convolution(3, 1, Pass::backward_data), device).time_us == Approx(3 + 115200 * 0.5e-3));
}

TEST_CASE("a loop has a cost for each direction, and cost_scale multiplies it") {
    const Device device = make_cpu({{"cpu.cost_scale", 2}, {"cpu.norm_ns", 1}, {"cpu.norm_backward_ns", 4}});
    Operator norm{.descriptor = Normalization{Normalization::Kind::batch_training, 2, 5, 100}};
    CHECK(select_plan(norm, device).time_us == Approx(2));
    norm.pass = Pass::backward_data;
    CHECK(select_plan(norm, device).time_us == Approx(8));
}
