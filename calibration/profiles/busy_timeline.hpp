#pragma once

#include <vector>

namespace layersim {

struct TimeSpan {
    double start_us = 0;
    double duration_us = 0;

    [[nodiscard]] double end_us() const { return start_us + duration_us; }
};

/// The times at which a GPU runs a kernel or a transfer on any stream.
class BusyTimeline {
public:
    /// `activities` may overlap, and may be in any order.
    explicit BusyTimeline(std::vector<TimeSpan> activities);

    [[nodiscard]] double compute_idle_us(const TimeSpan& window) const;
    /// The start of the idle gap that ends at `time_us`: `time_us` itself where there is none, and minus infinity
    /// where nothing ran earlier.
    [[nodiscard]] double find_idle_start_us(double time_us) const;

private:
    struct Interval {
        double start_us = 0;
        double end_us = 0;
        double earlier_busy_us = 0;  ///< The total length of the intervals before this one.
    };

    /// The last interval that starts before `time_us`, or null.
    [[nodiscard]] const Interval* find_last_before(double time_us) const;
    [[nodiscard]] double compute_busy_us_until(double time_us) const;

    std::vector<Interval> intervals_;  ///< Disjoint and sorted.
};

}  // namespace layersim
