#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "sim/cli/command.hpp"
#include "sim/report/render.hpp"

namespace layersim {

/// Where and how a report goes out. It checks its flags before the work starts.
class Output {
public:
    explicit Output(const Arguments& arguments = {});

    /// Files first, so that a closed pipe cannot cut one short; then the result, then the notes.
    void emit(const Report& report) const;
    [[nodiscard]] const TextStyle& style() const { return style_; }

private:
    std::size_t format_;
    std::string html_path_;
    TextStyle style_;
};

/// Throws an InputError where standard output cannot take it all.
void print_result(std::string_view text);
/// One line on standard error.
void print_message(std::string_view kind, const std::string& message);

/// Shows a job's progress on standard error, once it has taken long enough to need that.
class ProgressBar {
public:
    ProgressBar() = default;
    ~ProgressBar();
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;

    void show(std::string_view stage, double done_fraction);

private:
    std::chrono::steady_clock::time_point last_shown_ = std::chrono::steady_clock::now();
    bool needs_clearing_ = false;
};

}  // namespace layersim
