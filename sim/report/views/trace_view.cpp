#include "sim/report/views/trace_view.hpp"

#include <algorithm>
#include <map>

#include "sim/report/views/prediction_view.hpp"
#include "sim/support/format.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

using Row = LayerPrediction;

constexpr int kHostTrack = 0;
// These bound the size of the file: later repeats of a region are omitted.
constexpr double kMaxRepeatCount = 1000;
constexpr double kMaxRepeatedRows = 100'000;

int get_track(const Row& row) { return kHostTrack + 1 + row.stream; }

class TraceWriter {
public:
    explicit TraceWriter(const Prediction& prediction) : prediction_(prediction) {
        json_ = format_text(R"({{"displayTimeUnit": "ms", "traceEvents": [)"
                            "\n"
                            R"({{"ph": "M", "pid": 1, "name": "process_name", "args": {{"name": {}}}}})",
                            quote_json_string(format_title(prediction.setup)));
    }

    std::string render() && {
        const auto& rows = prediction_.layers;
        for (auto first = rows.begin(); first != rows.end();) {
            const auto last = std::find_if(first, rows.end(), [&](const Row& row) {
                return row.count != first->count || row.phase != first->phase;
            });
            write_repeat_region({first, last}, last == rows.end() ? get_detail_end_us() : last->start_us);
            first = last;
        }
        const double remaining_us = prediction_.total.time_us - get_detail_end_us();
        if (count_decoded_tokens() > 1)
            write_slice(kHostTrack + 1, "later tokens", "decode", get_detail_end_us(), remaining_us);
        return std::move(json_) + "\n]}\n";
    }

private:
    [[nodiscard]] double count_decoded_tokens() const {
        return static_cast<double>(prediction_.setup.generate.value_or(1) - 1);
    }

    [[nodiscard]] double get_detail_end_us() const {
        const auto& generation = prediction_.total.generation;
        return generation ? generation->first_token_us + generation->token_us : prediction_.total.time_us;
    }

    /// Rows that run `count` times over, one after the other, until `end_us`.
    void write_repeat_region(std::span<const Row> rows, double end_us) {
        const double period_us = std::max(0.0, end_us - rows.front().start_us) / rows.front().count;
        const double max_repeats = kMaxRepeatedRows / static_cast<double>(prediction_.layers.size());
        for (int repeat = 0; repeat < std::min({rows.front().count, kMaxRepeatCount, max_repeats}); ++repeat) {
            for (const Row& row : rows) write_layer(row, repeat * period_us);
        }
    }

    void write_layer(const Row& row, double offset_us) {
        const double calls = row.phase == Phase::decode ? std::max(1.0, count_decoded_tokens()) : 1;
        write_slice(kHostTrack, row.name, "launch", row.launch_us + offset_us, row.host_time_us / calls);
        const double time_us = row.gpu_time_us / calls;
        const std::string details = format_text(R"("type": "{}", "limiter": "{}", "algorithm": "{}", "flops": {})",
                                                row.type, get_name(row.limiter), row.algorithm, row.flops / calls);
        Span remaining =
            write_slice(get_track(row), row.name, row.pass_name(), row.start_us + offset_us, time_us, details);
        double remaining_us = 0;
        for (const auto& [kernel, time] : row.kernels) remaining_us += kernel.launches * time.time_us;
        for (const auto& [kernel, time] : row.kernels) {
            const double kernel_us = kernel.launches * time.time_us;
            const double fraction = kernel_us < remaining_us ? kernel_us / remaining_us : 1;
            const Span span{remaining.start_ns, std::floor(fraction * remaining.duration_ns)};
            write_event(get_track(row), std::string(kernel.name), "kernel", span,
                        format_text(R"("launches": {}, "blocks": {})", kernel.launches / calls, kernel.blocks));
            remaining = {remaining.start_ns + span.duration_ns, remaining.duration_ns - span.duration_ns};
            remaining_us -= kernel_us;
        }
    }

    /// In whole nanoseconds, as a viewer drops a slice that overlaps another by a rounding error.
    struct Span {
        double start_ns = 0;
        double duration_ns = 0;
    };

    Span write_slice(int track, const std::string& name, std::string_view category, double start_us, double time_us,
                     std::string_view details = "") {
        const auto [end_ns, is_new] = track_end_ns_.try_emplace(track, 0);
        if (is_new) {
            json_ += format_text(
                ",\n"
                R"({{"ph": "M", "pid": 1, "tid": {}, "name": "thread_name", "args": {{"name": "{}"}}}})",
                track, track == kHostTrack ? "host" : format_text("GPU stream {}", track - kHostTrack - 1));
        }
        const Span span{std::max(std::round(start_us * 1e3), end_ns->second), std::floor(time_us * 1e3)};
        if (span.duration_ns > 0) end_ns->second = span.start_ns + span.duration_ns;
        write_event(track, name, category, span, details);
        return span;
    }

    void write_event(int track, const std::string& name, std::string_view category, Span span,
                     std::string_view details) {
        if (span.duration_ns <= 0) return;
        json_ += format_text(
            ",\n"
            R"({{"ph": "X", "pid": 1, "tid": {}, "name": {}, "cat": "{}", "ts": {:.3f}, "dur": {:.3f}, "args": {{{}}}}})",
            track, quote_json_string(name), category, span.start_ns / 1e3, span.duration_ns / 1e3, details);
    }

    const Prediction& prediction_;
    std::string json_;
    std::map<int, double> track_end_ns_;
};

}  // namespace

std::string render_trace(const Prediction& prediction) { return TraceWriter(prediction).render(); }

}  // namespace layersim
