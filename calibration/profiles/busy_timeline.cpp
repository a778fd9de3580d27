#include "calibration/profiles/busy_timeline.hpp"

#include <algorithm>
#include <cmath>

namespace layersim {

BusyTimeline::BusyTimeline(std::vector<TimeSpan> activities) {
    std::ranges::sort(activities, {}, &TimeSpan::start_us);
    for (const TimeSpan& activity : activities) {
        if (!intervals_.empty() && activity.start_us <= intervals_.back().end_us) {
            intervals_.back().end_us = std::max(intervals_.back().end_us, activity.end_us());
            continue;
        }
        const Interval last = intervals_.empty() ? Interval{} : intervals_.back();
        intervals_.push_back(
            {activity.start_us, activity.end_us(), last.earlier_busy_us + (last.end_us - last.start_us)});
    }
}

double BusyTimeline::compute_idle_us(const TimeSpan& window) const {
    const double busy_us = compute_busy_us_until(window.end_us()) - compute_busy_us_until(window.start_us);
    return std::max(0.0, window.duration_us - busy_us);
}

double BusyTimeline::find_idle_start_us(double time_us) const {
    const Interval* last = find_last_before(time_us);
    return last == nullptr ? -HUGE_VAL : std::min(last->end_us, time_us);
}

const BusyTimeline::Interval* BusyTimeline::find_last_before(double time_us) const {
    const auto next = std::ranges::lower_bound(intervals_, time_us, {}, &Interval::start_us);
    return next == intervals_.begin() ? nullptr : &*std::prev(next);
}

double BusyTimeline::compute_busy_us_until(double time_us) const {
    const Interval* last = find_last_before(time_us);
    return last == nullptr ? 0 : last->earlier_busy_us + (std::min(last->end_us, time_us) - last->start_us);
}

}  // namespace layersim
