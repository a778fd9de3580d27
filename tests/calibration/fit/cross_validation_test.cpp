#include "calibration/fit/cross_validation.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "tests/calibration/synthetic_samples.hpp"

namespace layersim {
namespace {

using doctest::Approx;

/// The predicted time of every sample of `add_constant_samples`.
constexpr std::string_view kEventsCoefficient = "layer.events_us";
constexpr double kBaseEventsUs = 10;

double get_wide_std_dev(const CoefficientSpec& spec) { return spec.name == kEventsCoefficient ? 3 : 0; }
double get_narrow_std_dev(const CoefficientSpec& spec) { return spec.name == kEventsCoefficient ? 0.3 : 0; }

/// A model with one coefficient, in a scope of all GPUs and optionally in one for each GPU.
ScopeHierarchy make_constant_hierarchy(bool has_gpu_scopes = false) {
    return {[](const Sample& sample) {
                Device device = make_unfitted_sample_device(sample);
                device.values[get_coefficient_index(kEventsCoefficient)] = kBaseEventsUs;
                return device;
            },
            [has_gpu_scopes](const Sample& sample) {
                std::vector<FitScope> scopes{{"all", get_wide_std_dev}};
                if (has_gpu_scopes) scopes.push_back({sample.gpu->id, get_narrow_std_dev});
                return scopes;
            }};
}

/// Appends layers that launch nothing, so that their predicted time is the coefficient itself.
void add_constant_samples(std::vector<Sample>& samples, std::uint64_t group, int count, double measured_us,
                          const std::string& gpu = "v100") {
    Sample sample = make_operator_sample({.descriptor = Elementwise{.read_bytes = 4, .write_bytes = 4}},
                                         std::make_shared<const Gpu>(load_gpu(gpu)), find_software_stack("pytorch"),
                                         Timing::layer, measured_us);
    sample.steps[0].calls[0].count = 0;
    sample.steps[0].calls[0].dispatches = 0;
    sample.group = group;
    samples.insert(samples.end(), count, sample);
}

TEST_CASE("folds are balanced within each workload, and the same on every run") {
    std::vector<Sample> samples;
    for (std::uint64_t group = 0; group < 25; ++group) {
        samples.insert(samples.end(), 1 + group % 3,
                       Sample{.workload = group < 5 ? Workload::cnn : Workload::conv, .group = group});
    }
    const auto folds = assign_folds(make_sample_refs(samples), 5);
    REQUIRE(folds.size() == 25);
    std::array<int, 5> cnn_counts{};
    std::array<int, 5> conv_counts{};
    for (const auto& [group, fold] : folds) ++(group < 5 ? cnn_counts : conv_counts).at(fold);
    CHECK(cnn_counts == std::array{1, 1, 1, 1, 1});
    CHECK(conv_counts == std::array{4, 4, 4, 4, 4});
    CHECK(assign_folds(make_sample_refs(samples), 5) == folds);
}

TEST_CASE("each of two groups is predicted at the other's time") {
    std::vector<Sample> samples;
    add_constant_samples(samples, 1, 10, 6);
    add_constant_samples(samples, 2, 10, 20);
    const auto predictions_us = cross_validate_groups(make_sample_refs(samples), make_constant_hierarchy(), 5);
    for (std::size_t index = 0; index < samples.size(); ++index) {
        CHECK(predictions_us[index] == Approx(index < 10 ? 20 : 6).epsilon(0.005));
    }
}

TEST_CASE("a held-out group never reaches its fold's fit") {
    constexpr std::size_t kFoldCount = 3;
    std::vector<Sample> samples;
    // The groups are interleaved, so that a split by position would leak.
    for (std::uint64_t row = 0; row < 18; ++row) add_constant_samples(samples, row % 6, 1, 12 + 0.1 * row);
    const SampleRefs refs = make_sample_refs(samples);
    const auto folds = assign_folds(refs, kFoldCount);
    const auto before_us = cross_validate_groups(refs, make_constant_hierarchy(), kFoldCount);

    for (const auto& [poisoned_group, poisoned_fold] : folds) {
        std::vector<Sample> poisoned = samples;
        for (Sample& sample : poisoned) {
            if (sample.group != poisoned_group) continue;
            sample.measured_us = 30;
            sample.weight = 1000;
        }
        const auto after_us = cross_validate_groups(make_sample_refs(poisoned), make_constant_hierarchy(), kFoldCount);
        for (std::size_t index = 0; index < samples.size(); ++index) {
            if (folds.at(samples[index].group) == poisoned_fold) {
                CHECK(after_us[index] == before_us[index]);
            } else {
                CHECK(after_us[index] == Approx(30).epsilon(0.01));
            }
        }
    }
}

TEST_CASE("a held-out GPU is predicted at the other GPUs' time") {
    std::vector<Sample> samples;
    add_constant_samples(samples, 1, 20, 12, "v100");
    add_constant_samples(samples, 2, 20, 12, "a100");
    add_constant_samples(samples, 3, 20, 18, "t4");
    const CrossValidation result =
        fit_and_cross_validate(make_sample_refs(samples), make_constant_hierarchy(true), {.hold_out_gpus = true});
    CHECK(result.held_out_shape_us.empty());
    CHECK(result.fitted_us.back() == Approx(18).epsilon(0.005));
    CHECK(result.held_out_gpu_us.back() == Approx(12).epsilon(0.005));
    // With equal priors, the shared factor is the geometric mean of the two GPUs that remain.
    CHECK(result.held_out_gpu_us.front() == Approx(std::sqrt(12.0 * 18)).epsilon(0.005));
}

}  // namespace
}  // namespace layersim
