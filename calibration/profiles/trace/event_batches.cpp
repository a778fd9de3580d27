#include "calibration/profiles/trace/event_batches.hpp"

#include "sim/support/error.hpp"
#include "sim/support/units.hpp"

namespace layersim {
namespace {

constexpr int kMaxNestingDepth = 64;
constexpr std::size_t kMaxEventBytes = 16 * kMiB;

bool ends_with_events_key(std::string_view text) {
    return text.substr(0, text.find_last_not_of(" \t\r\n:[") + 1).ends_with("\"traceEvents\"");
}

}  // namespace

void EventBatcher::feed(std::string_view chunk) {
    while (!chunk.empty()) {
        chunk.remove_prefix(events_depth_ > 0 ? scan_events(chunk) : scan_frame(chunk));
    }
    if (frame_.size() > kMaxEventBytes || batch_.size() > kMaxEventBytes) {
        throw InputError("one event is larger than the limit of {} MiB; export the trace again", kMaxEventBytes / kMiB);
    }
}

std::string EventBatcher::finish() {
    if (depth_ > 0) throw InputError("the trace is truncated; copy it again, or export it after the profiler stops");
    return std::move(frame_);
}

std::size_t EventBatcher::scan_frame(std::string_view chunk) {
    const std::size_t bracket = find_next_bracket(chunk, 0);
    if (bracket == chunk.size()) {
        frame_ += chunk;
        return bracket;
    }
    frame_ += chunk.substr(0, bracket + 1);
    if (chunk[bracket] == '[' && (depth_ == 1 || (depth_ == 2 && ends_with_events_key(frame_)))) {
        events_depth_ = depth_;
        batch_.assign(1, '[');
    }
    return bracket + 1;
}

std::size_t EventBatcher::scan_events(std::string_view chunk) {
    std::size_t complete_bytes = 0;
    std::size_t bracket = find_next_bracket(chunk, 0);
    for (; bracket < chunk.size() && depth_ >= events_depth_; bracket = find_next_bracket(chunk, bracket + 1)) {
        if (depth_ == events_depth_) complete_bytes = bracket + 1;
    }
    if (complete_bytes > 0) {
        batch_.append(chunk.substr(0, complete_bytes)).push_back(']');
        consume_(batch_);
        batch_ = "[0";  // The next event comes with a comma before it.
    }
    if (bracket == chunk.size()) {
        batch_ += chunk.substr(complete_bytes);
        return bracket;
    }
    events_depth_ = 0;
    frame_ += chunk[bracket];
    return bracket + 1;
}

std::size_t EventBatcher::find_next_bracket(std::string_view chunk, std::size_t position) {
    if (in_string_) position = skip_string(chunk, position);
    while (position < chunk.size()) {
        const char character = chunk[position];
        if (character == '"') {
            position = skip_string(chunk, position + 1);
        } else if (character == '{' || character == '[') {
            if (++depth_ > kMaxNestingDepth)
                throw InputError("the JSON nests deeper than the limit of {} levels; export the trace again",
                                 kMaxNestingDepth);
            return position;
        } else if (character == '}' || character == ']') {
            if (--depth_ < 0)
                throw InputError("the trace is not valid JSON: a closing bracket has no opening one; export it again");
            return position;
        } else {
            ++position;
        }
    }
    return position;
}

std::size_t EventBatcher::skip_string(std::string_view chunk, std::size_t position) {
    bool escaped = escaped_;
    for (; position < chunk.size(); ++position) {
        if (chunk[position] == '"' && !escaped) break;
        escaped = chunk[position] == '\\' && !escaped;
    }
    escaped_ = escaped;
    in_string_ = position == chunk.size();
    return in_string_ ? position : position + 1;
}

}  // namespace layersim
