#include <doctest/doctest.h>

#include <format>

#include "calibration/profiles/read.hpp"
#include "sim/analysis/profiles/comparison.hpp"
#include "sim/analysis/profiles/matching.hpp"
#include "sim/analysis/profiles/time_breakdown.hpp"
#include "sim/support/error.hpp"
#include "tests/errors.hpp"

using namespace layersim;
using doctest::Approx;

namespace {

std::string get_table_path(std::string_view name) { return std::format("calibration/tables/{}.txt", name); }

Measurement measure_table(std::string_view table, const Scenario& scenario) {
    return measure_profile(read_profile(get_table_path(table)), scenario);
}

std::vector<std::string> list_matched_layers(const std::vector<ProfileRow>& rows, const Network& network) {
    std::vector<std::string> names;
    for (const RowMatch& match : match_rows(rows, network).rows) {
        std::string& name = names.emplace_back(match.failure ? "!" : "");
        for (const LayerId id : match.layers) name += (name.empty() ? "" : " ") + network[id].name;
    }
    return names;
}

}  // namespace

TEST_CASE("every row of the five tables is matched") {
    const std::vector<std::tuple<const char*, Scenario, std::size_t>> tables{
        {"densenet121-gpu-by-layer", {.net = "densenet121", .gpu = "v100"}, 426},
        {"resnet152_v2-layers", {.net = "resnet152_v2"}, 514},
        {"squeezenet1_1-layers", {.net = "squeezenet1_1"}, 66},
        {"resnext50-kernels", {.net = "resnext50_32x4d"}, 158},
        {"resnet101-caffe", {.net = "resnet101_caffe"}, 966}};
    for (const auto& [table, scenario, rows] : tables) {
        const Measurement measurement = measure_table(table, scenario);
        CHECK(measurement.rows.size() == rows);
        CHECK(measurement.unmatched.empty());
        CHECK_FALSE(measurement.unsupported_reason);
    }
}

TEST_CASE("a table without shapes or its first row is matched to the right layers") {
    const Measurement measurement = measure_table("densenet121-gpu-by-layer", {.net = "densenet121", .gpu = "v100"});
    CHECK(measurement.rows[5].name == "densenet0_stage1_conv0_fwd");
    CHECK(measurement.rows[5].input_shape == AxisSizes{1, 64, 56, 56});
    CHECK(measurement.rows[421].input_shape == AxisSizes{1, 1024, 7, 7});

    const std::vector<ComparedRow> rows = compare_with_predictions({&measurement, 1}, nullptr);
    const CounterAgreement agreement = compute_counter_agreement(rows);
    CHECK(agreement.conv_flops.rows == 119);
    CHECK(agreement.conv_flops.agreeing >= 100);
    CHECK(agreement.mean_occupancy_error <= 0.05);
}

TEST_CASE("kernel names determine the algorithm") {
    const Measurement measurement = measure_table("resnext50-kernels", {.net = "resnext50_32x4d", .gpu = "v100"});
    const auto algorithm = [&](std::size_t row) {
        return std::get<Convolution>(measurement.rows[row].sample.steps[0].calls[0].op.descriptor).algorithm;
    };
    CHECK(algorithm(4) == ConvAlgorithm::implicit_precomp_gemm);
    CHECK(algorithm(44) == ConvAlgorithm::implicit_gemm);
    CHECK(algorithm(141) == ConvAlgorithm::winograd);
}

TEST_CASE("rows are matched through fusion and interleaved branches, and unexpected rows are listed") {
    Network network;
    const auto conv = [&](const char* name, LayerId input, int channels) {
        return network.add(name, ConvOp{.out_channels = channels, .window = {.kernel = {1}}}, {input});
    };
    const LayerId input = network.add("x", InputOp{}, {}, make_batched_extents({3, 8, 8}));
    const LayerId left = conv("l2", network.add("bn", NormOp{}, {conv("l1", input, 4)}), 6);
    const LayerId right = conv("r2", conv("r1", input, 5), 6);
    network.add("out", PointwiseOp{}, {network.add("sum", PointwiseOp{PointwiseOp::Function::add}, {left, right})});

    const auto row = [](const char* type, int channels) {
        return ProfileRow{.name = "n", .type = type, .input_shape = {1, channels, 8, 8}};
    };
    CHECK(list_matched_layers({row("Convolution", 3), row("Convolution", 3), row("Convolution", 5), row("Pooling", 6),
                               row("Convolution", 4), row("add_relu", 6)},
                              network) == std::vector<std::string>{"l1", "r1", "r2", "!", "l2", "sum out"});
    CHECK(list_matched_layers({{"Conv_0"}, {"Conv_1"}, {"Conv_2"}, {"w.weight + Conv_3 + Add_4 + Relu_5"}}, network) ==
          std::vector<std::string>{"l1", "l2", "r1", "r2 sum out"});
    CHECK(list_matched_layers({{"R2"}, {"l1 + bn"}, {"l3"}}, network) == std::vector<std::string>{"r2", "l1 bn", "!"});
}

TEST_CASE("another network's profile, or a part of one, is rejected") {
    for (const char* net : {"densenet169", "resnet50"}) {
        check_rejected([&] { measure_table("densenet121-gpu-by-layer", {.net = net, .gpu = "v100"}); },
                       "not a profile of the network");
    }
    check_rejected([] { measure_table("resnext50-kernels", {.net = "resnet50"}); }, "not a profile of the network");
    check_rejected([] { measure_table("squeezenet1_1-layers", {.net = "squeezenet1_1", .batch = 2}); }, "--batch");
    Profile half = read_profile(get_table_path("resnet152_v2-layers"));
    half.rows.resize(200);
    check_rejected([&] { measure_profile(half, {.net = "resnet152_v2"}); }, "truncated");
    half.is_partial = true;
    CHECK(measure_profile(half, {.net = "resnet152_v2"}).rows.size() == 200);
}

TEST_CASE("errors equal independently computed values, with 0 as under the resolution") {
    const std::vector<ComparedRow> rows{{.measured_us = 100, .predicted_us = 110},
                                        {.measured_us = 300, .predicted_us = 240},
                                        {.measured_us = 0, .predicted_us = 30, .resolution_us = 20}};
    const ErrorSummary errors = summarize_errors(rows);
    CHECK(*errors.compute_mean_error() == Approx(0.15));
    CHECK(*errors.compute_summed_error() == Approx(80.0 / 400));
    CHECK(*errors.compute_total_error() == Approx(-20.0 / 400));
}

TEST_CASE("analysis sums by type, and derives the roofline bound from the counters") {
    const Profile profile{
        .rows = {
            {.name = "a", .type = "conv", .gpu_us = 30, .counters = {.flops = 900, .dram_bytes = 10, .occupancy = 0.1}},
            {.name = "b", .type = "relu", .gpu_us = 10, .counters = {.flops = 10, .dram_bytes = 40, .occupancy = 0.7}},
            {.name = "c",
             .type = "conv",
             .gpu_us = 10,
             .counters = {.flops = 90, .dram_bytes = 50, .occupancy = 0.5}}}};
    const ProfileAnalysis analysis = analyze_profile(profile, 15);
    CHECK(analysis.layers[0].memory_bound == false);
    CHECK(analysis.layers[2].memory_bound == true);
    CHECK(analysis.types[0].name == "conv");
    CHECK(*analysis.types[0].time_fraction == Approx(0.8));
    CHECK(*analysis.types[0].counters.occupancy == Approx(0.2));
    CHECK(analysis.total.counters.arithmetic_intensity() == 10);
    CHECK(analysis.total.memory_bound == true);
    CHECK(shorten_kernel_name("void at::native::(anonymous namespace)::k<at::F<float>, (int)4>(int, F(x))") ==
          "k<F<float>, (int)4>");
    CHECK(shorten_kernel_name("_ZN2at4gemmEi") == "gemm");
}

TEST_CASE("an unknown device is fitted forward and backward") {
    const Measurement measurement = measure_table("resnet101-caffe", {.net = "resnet101_caffe"});
    const UserFit fit = fit_measurements({&measurement, 1}, {});
    for (const ErrorSummary& pass :
         summarize_errors_by_pass(compare_with_predictions({&measurement, 1}, fit.held_out_shape_us))) {
        CHECK(pass.compute_summed_error() < (pass.name == "forward" ? 0.15 : 0.20));
    }
}

TEST_CASE("a trace with shapes needs neither a network nor a GPU") {
    const Profile profile = parse_profile(R"({"deviceProperties": [{"id": 0, "name": "Tesla T4"}], "traceEvents": [
        {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "tid": 1, "ts": 0, "dur": 9,
         "args": {"Input Dims": [[64, 32], [32, 16]], "Input type": ["float", "float"]}},
        {"ph": "X", "cat": "cuda_runtime", "name": "l", "tid": 1, "ts": 1, "dur": 1, "args": {"correlation": 1}},
        {"ph": "X", "cat": "cuda_runtime", "name": "l", "tid": 1, "ts": 20, "dur": 1, "args": {"correlation": 2}},
        {"ph": "X", "cat": "kernel", "name": "sgemm", "ts": 5, "dur": 7, "args": {"correlation": 1}},
        {"ph": "X", "cat": "kernel", "name": "custom", "ts": 25, "dur": 3, "args": {"correlation": 2}}]})",
                                          "trace");
    const Measurement measurement = measure_profile(profile, {});
    REQUIRE(measurement.rows.size() == 1);
    const Sample& sample = measurement.rows[0].sample;
    const auto matmul = std::get<Matmul>(sample.steps[0].calls[0].op.descriptor);
    CHECK((sample.gpu->id == "t4" && sample.measured_us == 7 && matmul.m * matmul.n * matmul.k == 64 * 32 * 16));
    REQUIRE(measurement.unmatched.size() == 1);
    CHECK(measurement.unmatched[0].name == "custom");
}
