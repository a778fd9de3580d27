#include "calibration/profiles/pytorch.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "calibration/profiles/trace/steps.hpp"
#include "sim/support/error.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

/// The host events of a step as a tree of operators.
class OperatorTree {
public:
    OperatorTree(const TraceLog& log, const TypicalStep& step) : first_(step.first_event) {
        for (std::size_t index = step.first_event; index < step.end_event; ++index) {
            const TraceLog::HostEvent& event = log.host[index];
            enclosing_.push_back(find_enclosing_operator(event));
            if (event.call < 0) continue;
            open_[event.thread].push_back(static_cast<int>(events.size()));
            last_thread_ = event.thread;
            events.push_back({log.calls[event.call], enclosing_.back()});
            spans.push_back(event.span);
        }
    }

    /// The innermost operator around a launch, or -1. It and its ancestors are marked as launching.
    int mark_launch(std::size_t launch) {
        const int launcher = launch - first_ < enclosing_.size() ? enclosing_[launch - first_] : -1;
        for (int ancestor = launcher; ancestor >= 0 && !events[ancestor].launches; ancestor = events[ancestor].parent)
            events[ancestor].launches = true;
        return launcher;
    }

    std::vector<TraceEvent> events;
    std::vector<TimeSpan> spans;

private:
    int find_enclosing_operator(const TraceLog::HostEvent& event) {
        // Some versions number a thread in one way for operators and in another for launches.
        const bool has_other_thread_ids = event.call < 0 && !open_.contains(event.thread);
        std::vector<int>& open = open_[has_other_thread_ids ? last_thread_ : event.thread];
        // Times are rounded, so a child can seem to outlast its parent. Its midpoint cannot.
        const double middle_us = event.span.start_us + event.span.duration_us / 2;
        const auto has_ended = [&](int ancestor) { return spans[ancestor].end_us() < middle_us; };
        if (has_other_thread_ids) return open.empty() || has_ended(open.back()) ? -1 : open.back();
        while (!open.empty() && has_ended(open.back())) open.pop_back();
        return open.empty() ? -1 : open.back();
    }

    std::size_t first_;
    std::vector<int> enclosing_;
    std::unordered_map<std::uint32_t, std::vector<int>> open_;
    std::uint32_t last_thread_ = 0;
};

/// Operators have a namespace. Annotations and the autograd engine's wrappers only enclose them.
bool is_operator(std::string_view name) { return name.contains("::") && !name.contains("autograd::"); }

ProfileRow make_row(const TraceCall& call, const TimeSpan& span) {
    ProfileRow row{.name = call.name, .type = call.name, .host_us = span.duration_us};
    const auto tensor =
        std::ranges::find_if(call.arguments, [](const TraceArgument& argument) { return !argument.dims.empty(); });
    if (tensor != call.arguments.end()) row.input_shape = tensor->dims.front();
    return row;
}

/// For each event, the outermost operator that is it or encloses it, or -1.
std::vector<int> find_outermost_operators(const std::vector<TraceEvent>& events) {
    std::vector<int> outermost;
    for (const TraceEvent& event : events) {
        const int enclosing = event.parent < 0 ? -1 : outermost[event.parent];
        outermost.push_back(enclosing < 0 && is_operator(event.call->name) ? static_cast<int>(outermost.size())
                                                                           : enclosing);
    }
    return outermost;
}

void add_rows(const OperatorTree& tree, Profile& profile) {
    const std::vector<int> outermost = find_outermost_operators(tree.events);
    std::vector<int> event_rows(tree.events.size(), -1);
    const auto get_row_index = [&](int event) {
        if (event_rows[event] < 0) {
            event_rows[event] = static_cast<int>(profile.rows.size());
            profile.rows.push_back(make_row(*tree.events[event].call, tree.spans[event]));
        }
        return event_rows[event];
    };
    for (MeasuredKernel& kernel : profile.kernels) {
        if (kernel.event < 0 || kernel.is_transfer) continue;
        kernel.row = get_row_index(outermost[kernel.event] < 0 ? kernel.event : outermost[kernel.event]);
        std::optional<double>& gpu_us = profile.rows[kernel.row].gpu_us;
        accumulate_optional(gpu_us, kernel.time_us.value_or(0));
    }
    if (!profile.rows.empty()) return;
    for (const int event : outermost) {
        if (event >= 0) get_row_index(event);
    }
}

std::optional<std::string> find_uncalibratable_reason(const Profile& profile, const TraceLog& log) {
    if (std::ranges::all_of(profile.kernels, &MeasuredKernel::is_transfer)) {
        return log.has_counter_ranges
                   ? "the trace has counters but no timed kernels; record with activities=[ProfilerActivity.CPU, "
                     "ProfilerActivity.CUDA] and without profiler_metrics in experimental_config"
                   : "the trace has no timed kernels; record with activities=[ProfilerActivity.CPU, "
                     "ProfilerActivity.CUDA]";
    }
    if (profile.events.empty()) {
        return "the trace has no operators, and so no shapes; record with activities=[ProfilerActivity.CPU, "
               "ProfilerActivity.CUDA] and record_shapes=True";
    }
    double shaped_us = 0;
    double other_us = 0;
    for (const MeasuredKernel& kernel : profile.kernels) {
        const bool has_shape = kernel.row >= 0 && !profile.rows[kernel.row].input_shape.empty();
        if (!kernel.is_transfer) (has_shape ? shaped_us : other_us) += kernel.time_us.value_or(0);
    }
    if (std::ranges::all_of(profile.events, [](const TraceEvent& event) { return event.call->arguments.empty(); })) {
        return "the trace's operators have no shapes; record with record_shapes=True";
    }
    // Below this, the few operators outside a replayed CUDA graph would be mistaken for the whole step.
    constexpr double kMinShapedFraction = 0.25;
    if (shaped_us >= kMinShapedFraction * (shaped_us + other_us)) return std::nullopt;
    return "most of the trace's kernels have no operator with shapes, as when a CUDA graph is replayed; record with "
           "record_shapes=True and graphs off (enforce_eager=True in vLLM)";
}

std::string infer_framework(const TraceLog& log) {
    if (log.has_legacy_categories) return "pytorch@1.9";
    return log.has_runtime_version ? "pytorch" : "pytorch@2.1";
}

}  // namespace

bool is_chrome_trace(std::string_view head) {
    head = trim_whitespace(head);
    if (head.starts_with('[')) return head.contains("\"ph\"");
    return head.starts_with('{') && head.contains("\"traceEvents\"");
}

Profile make_pytorch_profile(TraceLog log) {
    if (log.host.empty() && log.gpu.empty()) {
        throw InputError("the trace has no operators or kernels; record it with torch.profiler.profile");
    }
    TypicalStep step = select_typical_step(log);
    Profile profile{.format = ProfileFormat::pytorch,
                    .framework = infer_framework(log),
                    .world_size = log.world_size,
                    .steps = step.steps_averaged,
                    .wall_us = step.wall_us,
                    .idle_us = step.idle_us,
                    .notes = std::move(step.notes)};
    const auto device = std::ranges::find(log.devices, step.device, &TraceLog::DeviceName::id);
    if (!log.devices.empty()) profile.gpu = (device == log.devices.end() ? log.devices.front() : *device).name;
    if (log.has_untyped_tensors) profile.notes.emplace_back("The trace records no tensor types; fp32 is assumed.");
    const auto is_integral = [](const GpuActivity& activity) {
        return std::fmod(activity.event->span.duration_us, 1) == 0;
    };
    if (std::ranges::all_of(step.activities, is_integral)) profile.resolution_us = 1;

    OperatorTree tree(log, step);
    profile.kernels.reserve(step.activities.size());
    for (const GpuActivity& activity : step.activities) {
        profile.kernels.push_back({.name = log.kernel_names[activity.event->name],
                                   .time_us = activity.time_us,
                                   .is_transfer = activity.event->is_transfer,
                                   .event = tree.mark_launch(activity.launch)});
        const MeasuredKernel& kernel = profile.kernels.back();
        if (kernel.event >= 0 && !kernel.is_transfer) tree.events[kernel.event].own_kernel_us += activity.time_us;
    }
    add_rows(tree, profile);
    profile.events = std::move(tree.events);
    profile.uncalibratable_reason = find_uncalibratable_reason(profile, log);
    return profile;
}

}  // namespace layersim
