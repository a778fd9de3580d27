#include "calibration/profiles/trace/steps.hpp"

#include <boost/container_hash/hash.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "calibration/profiles/trace/stream_order.hpp"
#include "sim/support/format.hpp"
#include "sim/support/units.hpp"

namespace layersim {
namespace {

/// A time further than this from its median is warm-up or interference. The absolute term tolerates rounding to whole
/// microseconds.
constexpr double kOutlierFraction = 0.25;
constexpr double kOutlierUs = 2;

struct RecordedStep {
    std::size_t first_event = 0;
    std::size_t end_event = 0;
    TimeSpan marker;  ///< Of length 0 where the trace has no step markers.
    std::vector<GpuActivity> activities;
    double kernel_us = 0;
    std::size_t kernel_count = 0;
    std::size_t signature = 0;  ///< Of the kernels' names in order.
};

double compute_median(std::span<double> values) {
    const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
    std::nth_element(values.begin(), middle, values.end());
    return *middle;
}

double compute_mean_without_outliers(std::span<double> times_us) {
    const double median_us = compute_median(times_us);
    double sum_us = 0;
    double sample_count = 0;
    for (const double time_us : times_us) {
        if (std::abs(time_us - median_us) > kOutlierFraction * median_us + kOutlierUs) continue;
        sum_us += time_us;
        ++sample_count;
    }
    return sum_us / sample_count;
}

void sort_by_time(TraceLog& log) {
    // An operator comes before whatever starts with it and is shorter.
    std::ranges::stable_sort(log.host, {}, [](const TraceLog::HostEvent& event) {
        return std::tuple(event.span.start_us, -event.span.duration_us, event.call < 0);
    });
    std::ranges::stable_sort(log.gpu, {}, [](const TraceLog::GpuEvent& event) { return event.span.start_us; });
    std::ranges::sort(log.steps, {}, &TimeSpan::start_us);
}

int find_busiest_device(const TraceLog& log, std::vector<std::string>& notes) {
    std::map<int, double> busy_us;
    for (const auto& event : log.gpu) busy_us[event.device] += event.is_transfer ? 0 : event.span.duration_us;
    if (busy_us.empty()) return 0;
    const int device = std::ranges::max_element(busy_us, {}, &std::pair<const int, double>::second)->first;
    if (busy_us.size() > 1) {
        notes.push_back(format_text("{} GPUs ran; only the busiest, {}, is read.", busy_us.size(), device));
    }
    return device;
}

/// One step for each step marker, up to the next marker.
std::vector<RecordedStep> split_host_events(const TraceLog& log) {
    if (log.steps.empty()) return {{.end_event = log.host.size()}};
    std::vector<RecordedStep> steps;
    for (const TimeSpan& marker : log.steps) {
        const auto first = std::ranges::lower_bound(
            log.host, marker.start_us, {}, [](const TraceLog::HostEvent& event) { return event.span.start_us; });
        const auto first_event = static_cast<std::size_t>(first - log.host.begin());
        if (!steps.empty()) steps.back().end_event = first_event;
        steps.push_back({.first_event = first_event, .end_event = log.host.size(), .marker = marker});
    }
    return steps;
}

class LaunchIndex {
public:
    explicit LaunchIndex(const TraceLog& log) {
        for (std::size_t index = 0; index < log.host.size(); ++index) {
            if (log.host[index].correlation >= 0) launches_.emplace_back(log.host[index].correlation, index);
        }
        std::ranges::sort(launches_);
    }

    [[nodiscard]] std::optional<std::size_t> find(std::int64_t correlation) const {
        const auto found = std::ranges::lower_bound(launches_, std::pair(correlation, std::size_t{0}));
        if (found == launches_.end() || found->first != correlation) return std::nullopt;
        return found->second;
    }

    /// Correlations count up, so a lower one than any recorded was launched before the recording began.
    [[nodiscard]] bool precedes_all(std::int64_t correlation) const {
        return !launches_.empty() && correlation < launches_.front().first;
    }

private:
    std::vector<std::pair<std::int64_t, std::size_t>> launches_;
};

/// Gives each step the work that it launched. A kernel whose launch is missing goes with the kernel before it.
void assign_activities(const TraceLog& log, std::vector<RecordedStep>& steps, TypicalStep& typical) {
    const LaunchIndex launches(log);
    double early_us = 0;
    auto after = steps.begin() + 1;
    for (const TraceLog::GpuEvent& event : log.gpu) {
        if (event.device != typical.device) continue;
        const auto launch = launches.find(event.correlation);
        if (launch) after = std::ranges::upper_bound(steps, *launch, {}, &RecordedStep::first_event);
        if (after == steps.begin() || launches.precedes_all(event.correlation)) {
            early_us += event.is_transfer ? 0 : event.span.duration_us;
        } else {
            std::prev(after)->activities.push_back({&event, launch.value_or(log.host.size()), event.span.duration_us});
        }
    }
    if (early_us > 0) {
        typical.notes.push_back(format_text(
            "{:.3g} ms of kernels were launched before the first recorded step. They count as neither kernel time nor "
            "idle time.",
            early_us / kUsPerMs));
    }
}

void summarize_step(RecordedStep& step) {
    std::ranges::stable_sort(step.activities, {}, &GpuActivity::launch);
    for (const GpuActivity& activity : step.activities) {
        if (activity.event->is_transfer) continue;
        step.kernel_us += activity.time_us;
        ++step.kernel_count;
        boost::hash_combine(step.signature, activity.event->name);
    }
}

/// Of the steps whose kernels recur most often, the one of median time.
const RecordedStep& find_most_typical_step(const std::vector<RecordedStep>& steps) {
    std::map<std::size_t, std::size_t> signature_counts;
    std::size_t max_count = 0;
    for (const RecordedStep& step : steps) max_count = std::max(max_count, ++signature_counts[step.signature]);
    std::vector<const RecordedStep*> common;
    for (const RecordedStep& step : steps) {
        if (signature_counts[step.signature] == max_count) common.push_back(&step);
    }
    std::ranges::stable_sort(common, {}, &RecordedStep::kernel_us);
    return *common[(common.size() - 1) / 2];
}

BusyTimeline make_busy_timeline(const TraceLog& log, int device) {
    std::vector<TimeSpan> activities;
    for (const TraceLog::GpuEvent& event : log.gpu) {
        if (event.device == device) activities.push_back(event.span);
    }
    return BusyTimeline(std::move(activities));
}

/// The step's marker, if it is as long as the kernels. Otherwise the span from the first event to the last, excluding
/// the time for which the step's first GPU activity is queued behind earlier ones.
TimeSpan find_wall_span(const RecordedStep& step, const TraceLog& log, const BusyTimeline& timeline) {
    if (step.marker.duration_us > 0 && step.marker.duration_us >= step.kernel_us) return step.marker;
    double start_us = HUGE_VAL;
    double end_us = -HUGE_VAL;
    const auto cover = [&](const TimeSpan& span) {
        start_us = std::min(start_us, span.start_us);
        end_us = std::max(end_us, span.end_us());
    };
    for (const GpuActivity& activity : step.activities) cover(activity.event->span);
    const double backlog_end_us = step.activities.empty() ? -HUGE_VAL : timeline.find_idle_start_us(start_us);
    for (std::size_t index = step.first_event; index < step.end_event; ++index) cover(log.host[index].span);
    start_us = std::max(start_us, backlog_end_us);
    return start_us < end_us ? TimeSpan{start_us, end_us - start_us} : TimeSpan{};
}

void average_kernels(std::span<const RecordedStep* const> similar_steps, std::vector<GpuActivity>& typical) {
    std::vector<std::size_t> positions(similar_steps.size());
    std::vector<double> times_us(similar_steps.size());
    for (GpuActivity& activity : typical) {
        if (activity.event->is_transfer) continue;
        for (std::size_t step = 0; step < similar_steps.size(); ++step) {
            const std::vector<GpuActivity>& recorded = similar_steps[step]->activities;
            while (recorded[positions[step]].event->is_transfer) ++positions[step];
            times_us[step] = recorded[positions[step]++].time_us;
        }
        activity.time_us = compute_mean_without_outliers(times_us);
    }
}

}  // namespace

TypicalStep select_typical_step(TraceLog& log) {
    sort_by_time(log);
    TypicalStep typical;
    if (const std::size_t corrupt_count = remove_stream_overlaps(log); corrupt_count > 0) {
        typical.notes.push_back(
            format_text("Kernels whose recorded time overlaps the next two on their stream: {}. Each is timed until "
                        "the next one starts.",
                        corrupt_count));
    }
    typical.device = find_busiest_device(log, typical.notes);
    std::vector<RecordedStep> steps = split_host_events(log);
    assign_activities(log, steps, typical);
    std::ranges::for_each(steps, summarize_step);
    const auto is_idle = [](const RecordedStep& step) { return step.kernel_count == 0; };
    if (!std::ranges::all_of(steps, is_idle)) std::erase_if(steps, is_idle);

    const RecordedStep& selected = find_most_typical_step(steps);
    std::vector<const RecordedStep*> similar_steps;
    std::vector<double> wall_times_us;
    std::vector<double> idle_times_us;
    const BusyTimeline timeline = make_busy_timeline(log, typical.device);
    for (const RecordedStep& step : steps) {
        if (step.signature != selected.signature || step.kernel_count != selected.kernel_count) continue;
        similar_steps.push_back(&step);
        const TimeSpan wall = find_wall_span(step, log, timeline);
        wall_times_us.push_back(wall.duration_us);
        idle_times_us.push_back(timeline.compute_idle_us(wall));
    }
    if (similar_steps.size() < steps.size()) {
        typical.notes.push_back(
            format_text("{} of {} steps launch other kernels than the typical one, and are left out.",
                        steps.size() - similar_steps.size(), steps.size()));
    }
    typical.first_event = selected.first_event;
    typical.end_event = selected.end_event;
    typical.activities = selected.activities;
    typical.steps_averaged = similar_steps.size();
    typical.wall_us = compute_median(wall_times_us);
    typical.idle_us = compute_median(idle_times_us);
    average_kernels(similar_steps, typical.activities);
    return typical;
}

}  // namespace layersim
