#pragma once

#include <array>
#include <optional>
#include <string>

#include "calibration/measurements/sample.hpp"

// Prediction intervals, from the held-out residuals that `calibration/fit/interval_estimation.hpp` summarizes.

namespace layersim {

/// The 90% interval of measured over predicted time.
struct PredictionInterval {
    double low = 1;
    double high = 1;
    bool is_unmeasured_gpu = false;
    bool is_unmeasured_type = false;
    bool is_unmeasured_size = false;
};

/// What was predicted.
struct IntervalQuery {
    Workload workload = Workload::cnn;
    Timing timing = Timing::wall;
    DataType type = DataType::fp32;
    double time_us = 0;
};

/// From `calibration/fitted/intervals.toml`.
PredictionInterval compute_prediction_interval(const IntervalQuery& query, const Device& device);
/// From the text of another such file.
PredictionInterval compute_prediction_interval(const IntervalQuery& query, const Device& device,
                                               std::string_view intervals_toml);

/// The names of that file's tables that cover such measurements, the more specific first.
std::array<std::string, 2> format_interval_keys(Workload workload, Timing timing, const SoftwareStack& software);

/// Why the interval is wider than usual, where no measurement covers the prediction.
std::optional<std::string> describe_interval_widening(const PredictionInterval& interval);

}  // namespace layersim
