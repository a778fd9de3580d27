#include <doctest/doctest.h>

#include "calibration/fit/user_fit.hpp"
#include "tests/calibration/synthetic_samples.hpp"

namespace layersim {
namespace {

using doctest::Approx;

TEST_CASE("the fit recovers a known coefficient despite noise and outliers") {
    Device truth = make_test_device("v100", "pytorch");
    const std::size_t overhead = get_coefficient_index("call.plain_us");
    truth.values[overhead] *= 1.6;
    std::vector<Sample> samples = make_addition_samples(truth, Timing::call, 120);
    for (std::size_t index = 0; index < samples.size(); index += 20) samples[index].measured_us *= 30;

    const auto get_std_dev = [](const CoefficientSpec& spec) { return spec.name == "call.plain_us" ? 1.0 : 0.0; };
    const ScopeHierarchy hierarchy{make_user_hierarchy().make_base_device,
                                   [&](const Sample&) { return std::vector<FitScope>{{"mine", get_std_dev}}; }};
    const ScopeFactors factors = fit_factors(make_sample_refs(samples), hierarchy);
    CHECK(factors.at("mine").at(overhead) == Approx(1.6).epsilon(0.02));
    CHECK(fit_factors(make_sample_refs(samples), hierarchy) == factors);
}

TEST_CASE("a lower DRAM bandwidth is fitted, and applies to other frameworks on that GPU only") {
    Device truth = make_test_device("v100", "pytorch");
    truth.values[get_coefficient_index("gpu.dram_efficiency")] *= 0.75;
    const std::vector<Sample> samples = make_addition_samples(truth, Timing::kernel, 80);
    const UserFit fit = fit_user_calibration(samples);
    CHECK(compute_mean_error_pct(make_sample_refs(samples), fit.built_in_us) > 8);
    CHECK(fit.calibration.cross_validated_error_pct < 2);

    CHECK(make_test_device("v100", "mxnet", &fit.calibration).values != make_test_device("v100", "mxnet").values);
    CHECK(make_test_device("t4", "pytorch", &fit.calibration).values == make_test_device("t4", "pytorch").values);
}

TEST_CASE("a slower host is fitted, and applies to other GPUs under that framework only") {
    Device truth = make_test_device("v100", "pytorch");
    truth.values[get_coefficient_index("host.dispatch")] *= 2;
    const Calibration calibration = fit_user_calibration(make_addition_samples(truth, Timing::stream, 80)).calibration;

    const Device other_gpu = make_test_device("t4", "pytorch", &calibration);
    const Sample host_bound = make_operator_sample({.descriptor = Elementwise{.read_bytes = 4, .write_bytes = 4}},
                                                   nullptr, *truth.software, Timing::stream, 0);
    CHECK(predict_sample_us(host_bound, other_gpu) == Approx(predict_sample_us(host_bound, truth)).epsilon(0.05));
    CHECK(describe_applied_scopes(calibration, other_gpu).starts_with("Only the calibration's host overheads"));
    CHECK(make_test_device("t4", "mxnet", &calibration).values == make_test_device("t4", "mxnet").values);
}

TEST_CASE("noise alone changes no coefficient") {
    const auto samples = make_addition_samples(make_test_device("a100", "pytorch"), Timing::kernel, 40);
    CHECK(fit_user_calibration(samples).calibration.factors.empty());
}

}  // namespace
}  // namespace layersim
