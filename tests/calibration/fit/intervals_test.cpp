#include "calibration/measurements/intervals.hpp"

#include <doctest/doctest.h>

#include "calibration/fit/interval_estimation.hpp"
#include "tests/calibration/synthetic_samples.hpp"

namespace layersim {
namespace {

using doctest::Approx;

constexpr IntervalQuery kMatmulQuery{Workload::matmul, Timing::kernel, DataType::fp16, 100};

/// The intervals of fp16 matmuls on a V100 that were all predicted at 100 us, and measured at these multiples.
/// With its GPU held out, a row's log error doubles.
std::string estimate_intervals(const std::vector<double>& ratios) {
    const auto gpu = std::make_shared<const Gpu>(load_gpu("v100"));
    std::vector<Sample> samples;
    samples.reserve(ratios.size());
    std::vector<HeldOutPrediction> predictions;
    for (const double ratio : ratios) {
        samples.push_back({.gpu = gpu,
                           .software = &find_software_stack("pytorch"),
                           .workload = Workload::matmul,
                           .type = DataType::fp16,
                           .measured_us = 100 * ratio});
        predictions.push_back({&samples.back(), 100, 100 / ratio});
    }
    return format_intervals(predictions);
}

/// 91 ratios from 0.8 to 1.25, evenly spaced, and 9 outliers above them.
std::vector<double> make_skewed_ratios() {
    std::vector<double> ratios(9, 5.0);
    for (int step = 0; step <= 90; ++step) ratios.push_back(0.8 + 0.005 * step);
    return ratios;
}

void check_bounds(const PredictionInterval& interval, double expected_low, double expected_high) {
    CHECK(interval.low == Approx(expected_low).epsilon(0.001));
    CHECK(interval.high == Approx(expected_high).epsilon(0.001));
}

TEST_CASE("the interval is the narrowest that holds 90% of the residuals") {
    const std::string table = estimate_intervals(make_skewed_ratios());
    const PredictionInterval interval =
        compute_prediction_interval(kMatmulQuery, make_test_device("v100", "pytorch"), table);
    check_bounds(interval, 0.8, 1.25);
    CHECK_FALSE(describe_interval_widening(interval));
}

TEST_CASE("log-normal residuals give the analytic interval, which covers 90% of new rows") {
    std::mt19937 random(11);
    std::lognormal_distribution<double> ratio(0, 0.1);
    std::vector<double> ratios(4000);
    for (double& value : ratios) value = ratio(random);
    const PredictionInterval interval =
        compute_prediction_interval(kMatmulQuery, make_test_device("v100", "pytorch"), estimate_intervals(ratios));
    CHECK(std::log(interval.high / interval.low) / (2 * 1.645 * 0.1) == Approx(1).epsilon(0.02));

    constexpr int kNewRowCount = 20000;
    double covered_count = 0;
    for (int row = 0; row < kNewRowCount; ++row) {
        const double value = ratio(random);
        if (interval.low <= value && value <= interval.high) ++covered_count;
    }
    CHECK(std::abs(covered_count / kNewRowCount - 0.9) < 0.015);
}

TEST_CASE("an unmeasured GPU, type or size widens the interval and is reported") {
    const std::string table = estimate_intervals(make_skewed_ratios());
    const Device v100 = make_test_device("v100", "pytorch");
    const PredictionInterval new_gpu =
        compute_prediction_interval(kMatmulQuery, make_test_device("t4", "mxnet"), table);
    check_bounds(new_gpu, 0.8 * 0.8, 1.25 * 1.25);
    CHECK(describe_interval_widening(new_gpu).value().contains("on this GPU"));

    const auto query = [&](DataType type, double time_us) {
        return compute_prediction_interval({Workload::matmul, Timing::kernel, type, time_us}, v100, table);
    };
    check_bounds(query(DataType::bf16, 21), 0.8, 1.25);
    for (const PredictionInterval& extrapolated :
         {query(DataType::int8, 100), query(DataType::fp16, 19), query(DataType::fp16, 2001)}) {
        check_bounds(extrapolated, std::pow(0.8, 1.5), std::pow(1.25, 1.5));
        CHECK(describe_interval_widening(extrapolated));
    }
}

TEST_CASE("too few residuals give the interval of an unmeasured workload") {
    const std::string table = estimate_intervals(std::vector(19, 1.0));
    check_bounds(compute_prediction_interval(kMatmulQuery, make_test_device("v100", "pytorch"), table), 0.5, 2);
}

}  // namespace
}  // namespace layersim
