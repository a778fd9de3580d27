#include "calibration/profiles/trace/trace_log.hpp"

#include <simdjson.h>

#include <cmath>
#include <unordered_map>

#include "calibration/profiles/trace/event_batches.hpp"
#include "sim/support/error.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

namespace dom = simdjson::dom;
namespace ondemand = simdjson::ondemand;

constexpr std::size_t kMaxEvents = 12'000'000;
constexpr std::size_t kMaxDistinctCalls = 400'000;
constexpr double kMaxTimeUs = 1e18;

enum class Category : std::uint8_t { other, op, launch, kernel, transfer, counter_range };

Category parse_category(std::string_view name) {
    if (name == "cpu_op" || name == "Operator" || name == "user_annotation") return Category::op;
    if (name == "cuda_runtime" || name == "cuda_driver" || name == "Runtime") return Category::launch;
    if (name == "kernel" || name == "Kernel") return Category::kernel;
    if (name == "gpu_memcpy" || name == "gpu_memset" || name == "Memcpy" || name == "Memset") return Category::transfer;
    return name == "cuda_profiler_range" ? Category::counter_range : Category::other;
}

/// The lists that describe an operator's arguments, as JSON text.
struct ArgumentLists {
    std::string_view dims;
    std::string_view strides;
    std::string_view types;
    std::string_view values;
};

/// Views into the batch that is being parsed.
struct RawEvent {
    Category category = Category::other;
    bool is_span = false;
    std::string_view category_name;
    std::string_view name;
    std::string_view thread;
    TimeSpan span;
    std::int64_t correlation = -1;
    std::int64_t device = 0;
    std::int64_t group_size = 0;
    ArgumentLists lists;
};

std::string_view get_list_text(ondemand::value value) {
    ondemand::array list;
    return value.get_array().get(list) == simdjson::SUCCESS ? std::string_view(list.raw_json()) : std::string_view();
}

void read_args(ondemand::object args, RawEvent& event) {
    for (auto field : args) {
        const ondemand::raw_json_string key = field.key();
        if (key == "correlation") {
            event.correlation = field.value().get_int64();
        } else if (key == "device") {
            event.device = field.value().get_int64();
        } else if (key == "Group size") {
            if (field.value().get(event.group_size) != simdjson::SUCCESS) event.group_size = 0;
        } else if (key == "Input Dims" || key == "Input dims") {
            event.lists.dims = get_list_text(field.value());
        } else if (key == "Input Strides") {
            event.lists.strides = get_list_text(field.value());
        } else if (key == "Input type") {
            event.lists.types = get_list_text(field.value());
        } else if (key == "Concrete Inputs") {
            event.lists.values = get_list_text(field.value());
        }
    }
}

double read_time_us(ondemand::value value) {
    const double time_us =
        value.type() == ondemand::json_type::string ? value.get_double_in_string() : value.get_double();
    if (!(std::abs(time_us) < kMaxTimeUs))
        throw InputError("an event has the time {:g} us, which is out of range; export the trace again", time_us);
    return time_us;
}

/// Stops at the first field that shows the event to be irrelevant, as most are.
RawEvent read_event(ondemand::object object) {
    RawEvent event;
    for (auto field : object) {
        const ondemand::raw_json_string key = field.key();
        if (key == "ph") {
            event.is_span = std::string_view(field.value()) == "X";
            if (!event.is_span) break;
        } else if (key == "cat") {
            event.category_name = field.value();
            event.category = parse_category(event.category_name);
            if (event.category == Category::other) break;
        } else if (key == "name") {
            event.name = field.value();
        } else if (key == "tid") {
            event.thread = trim_whitespace(field.value().raw_json_token());
        } else if (key == "ts") {
            event.span.start_us = read_time_us(field.value());
        } else if (key == "dur") {
            event.span.duration_us = std::max(0.0, read_time_us(field.value()));
        } else if (ondemand::object args; key == "args" && field.value().get(args) == simdjson::SUCCESS) {
            read_args(args, event);
        }
    }
    return event;
}

/// [2, 3] is one tensor, and [[2, 3], [4]] a list of them.
std::vector<AxisSizes> parse_tensor_sizes(dom::element entry) {
    std::vector<AxisSizes> tensors;
    if (!entry.is_array()) return tensors;
    AxisSizes single;
    for (const dom::element item : entry.get_array()) {
        if (item.is_array()) {
            AxisSizes& sizes = tensors.emplace_back();
            for (const dom::element size : item.get_array()) sizes.push_back(size.get_int64());
        } else {
            single.push_back(item.get_int64());
        }
    }
    if (!single.empty()) tensors.push_back(std::move(single));
    return tensors;
}

std::string to_text(dom::element entry) {
    return entry.is_string() ? std::string(entry.get_string().value()) : simdjson::minify(entry);
}

/// Assigns indices to strings in the order in which they first appear.
class Interner {
public:
    /// The index, and whether it is new.
    std::pair<int, bool> intern(std::string_view text) {
        if (const auto known = indices_.find(text); known != indices_.end()) return {known->second, false};
        const auto index = static_cast<int>(indices_.size());
        indices_.emplace(texts_.emplace_back(text), index);
        return {index, true};
    }

private:
    std::deque<std::string> texts_;
    std::unordered_map<std::string_view, int> indices_;
};

}  // namespace

class TraceParser::State {
public:
    void feed(std::string_view chunk) { batcher_.feed(chunk); }

    TraceLog finish() {
        try {
            read_frame(dom_.parse(batcher_.finish()));
        } catch (const simdjson::simdjson_error& error) {
            throw InputError("the JSON outside traceEvents is malformed ({}); export the trace again", error.what());
        }
        return std::move(log_);
    }

private:
    void read_batch(std::string& batch) {
        batch.reserve(batch.size() + simdjson::SIMDJSON_PADDING);
        try {
            ondemand::document events = parser_.iterate(batch.data(), batch.size(), batch.capacity());
            for (ondemand::value entry : events) {
                if (entry.type() != ondemand::json_type::object) continue;
                ++event_count_;
                store_event(read_event(entry));
            }
        } catch (const simdjson::simdjson_error& error) {
            throw InputError("the trace is malformed at or soon after event {} ({}); export it again", event_count_,
                             error.what());
        }
        if (log_.calls.size() + log_.kernel_names.size() > kMaxDistinctCalls) {
            throw InputError("the trace has more than {} different calls; record fewer steps", kMaxDistinctCalls);
        }
        if (log_.host.size() + log_.gpu.size() + log_.steps.size() > kMaxEvents) {
            throw InputError("the trace has more than {} operators, launches and kernels; record fewer steps",
                             kMaxEvents);
        }
    }

    void store_event(const RawEvent& event) {
        if (!event.is_span) return;
        switch (event.category) {
            case Category::op:
                log_.has_legacy_categories |= event.category_name == "Operator";
                if (event.name.starts_with("ProfilerStep#")) {
                    log_.steps.push_back(event.span);
                } else {
                    log_.host.push_back({event.span, -1, intern_call(event), intern_thread(event)});
                }
                break;
            case Category::launch:
                log_.host.push_back({event.span, event.correlation, -1, intern_thread(event)});
                break;
            case Category::kernel:
            case Category::transfer:
                log_.gpu.push_back({event.span, event.correlation, intern_kernel(event.name), intern_thread(event),
                                    static_cast<std::int16_t>(event.device), event.category == Category::transfer});
                break;
            case Category::counter_range: log_.has_counter_ranges = true; break;
            case Category::other: break;
        }
    }

    std::uint32_t intern_thread(const RawEvent& event) {
        std::string_view thread = event.thread;
        if (thread.size() > 1 && thread.front() == '"') thread = thread.substr(1, thread.size() - 2);
        return static_cast<std::uint32_t>(threads_.intern(thread).first);
    }

    int intern_kernel(std::string_view name) {
        const auto [index, is_new] = kernels_.intern(name);
        if (is_new) log_.kernel_names.emplace_back(name);
        return index;
    }

    int intern_call(const RawEvent& event) {
        const ArgumentLists& lists = event.lists;
        key_.assign(event.name).append(lists.dims).append(lists.strides).append(lists.types).append(lists.values);
        if (event.group_size != 0) key_ += std::to_string(event.group_size);
        const auto [index, is_new] = calls_.intern(key_);
        if (is_new) {
            log_.calls.push_back(std::make_shared<TraceCall>(
                TraceCall{std::string(event.name), parse_arguments(lists), event.group_size}));
        }
        return index;
    }

    std::vector<TraceArgument> parse_arguments(const ArgumentLists& lists) {
        std::vector<TraceArgument> arguments;
        const auto fill = [&](std::string_view list, auto field, auto convert) {
            if (list.empty()) return;
            std::size_t position = 0;
            for (const dom::element entry : dom_.parse(list.data(), list.size()).get_array()) {
                if (position == arguments.size()) arguments.emplace_back();
                arguments[position++].*field = convert(entry);
            }
        };
        fill(lists.dims, &TraceArgument::dims, parse_tensor_sizes);
        fill(lists.strides, &TraceArgument::strides, parse_tensor_sizes);
        fill(lists.types, &TraceArgument::type, to_text);
        fill(lists.values, &TraceArgument::value, to_text);
        for (TraceArgument& argument : arguments) {
            if (argument.dims.empty() || !argument.type.empty()) continue;
            argument.type = "float";
            log_.has_untyped_tensors = true;
        }
        return arguments;
    }

    void read_frame(dom::element frame) {
        log_.has_runtime_version = frame["cuda_runtime_version"].error() == simdjson::SUCCESS ||
                                   frame["hip_runtime_version"].error() == simdjson::SUCCESS;
        if (frame["distributedInfo"]["world_size"].get(log_.world_size) != simdjson::SUCCESS) log_.world_size = 0;
        dom::array devices;
        if (frame["deviceProperties"].get(devices) != simdjson::SUCCESS) return;
        for (const dom::element device : devices) {
            std::int64_t id = 0;
            std::string_view name;
            if (device["id"].get(id) == simdjson::SUCCESS && device["name"].get(name) == simdjson::SUCCESS) {
                log_.devices.push_back({id, std::string(name)});
            }
        }
    }

    TraceLog log_;
    EventBatcher batcher_{[this](std::string& batch) { read_batch(batch); }};
    ondemand::parser parser_;
    dom::parser dom_;
    Interner threads_;
    Interner kernels_;
    Interner calls_;
    std::string key_;
    std::size_t event_count_ = 0;
};

TraceParser::TraceParser() : state_(std::make_unique<State>()) {}
TraceParser::~TraceParser() = default;

void TraceParser::feed(std::string_view chunk) { state_->feed(chunk); }
TraceLog TraceParser::finish() { return state_->finish(); }

}  // namespace layersim
