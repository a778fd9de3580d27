#include <doctest/doctest.h>

#include "calibration/coefficients/calibration.hpp"
#include "calibration/profiles/read.hpp"
#include "hardware/gpu_file.hpp"
#include "models/selection.hpp"
#include "sim/analysis/profiles/measurement.hpp"

namespace layersim {
namespace {

TEST_CASE("ResNeXt's layers launch as many kernels as its table shows") {
    const Profile profile = read_profile("calibration/tables/resnext50-kernels.txt");
    const Measurement measurement = measure_profile(profile, {.net = "resnext50_32x4d", .gpu = "v100"});
    REQUIRE(measurement.rows.size() == 158);
    std::vector<double> recorded(measurement.rows.size());
    for (const MeasuredKernel& kernel : profile.kernels) recorded.at(kernel.row) += kernel.launches;

    const Device device = make_fitted_device(load_gpu("v100"), find_software_stack("mxnet"));
    int equal_count = 0;
    for (std::size_t row = 0; row < recorded.size(); ++row) {
        double launches = 0;
        for (const SampleStep& step : measurement.rows[row].sample.steps) {
            for (const OpLaunch& call : step.calls) launches += call.count * select_plan(call.op, device).launches;
        }
        if (launches == recorded[row]) ++equal_count;
    }
    CHECK(equal_count >= 150);
}

}  // namespace
}  // namespace layersim
