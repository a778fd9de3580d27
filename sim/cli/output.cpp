#include "sim/cli/output.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "sim/scenario/quantity.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

constexpr auto kFormats = std::to_array<std::string_view>({"table", "csv", "json"});
constexpr auto kColorChoices = std::to_array<std::string_view>({"auto", "always", "never"});
constexpr std::size_t kDefaultTerminalRows = 20;
constexpr std::size_t kMinTerminalWidth = 60;
constexpr const char* kClearLine = "\r\x1b[K";

std::string_view get_environment(const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets the environment
    return value != nullptr ? value : "";
}

bool is_terminal(int descriptor) { return isatty(descriptor) != 0 && get_environment("TERM") != "dumb"; }

std::size_t get_terminal_width(int descriptor) {
    winsize size{};
    if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return TextStyle::kMaxWidth;
    return std::clamp<std::size_t>(size.ws_col, kMinTerminalWidth, TextStyle::kMaxWidth);
}

std::size_t parse_option_choice(const Arguments& arguments, std::string_view name, Names choices) {
    const auto given = arguments.get_all(name);
    return given.empty() ? 0 : parse_choice(name, given.back(), choices);
}

TextStyle make_text_style(const Arguments& arguments) {
    const std::string_view color = kColorChoices.at(parse_option_choice(arguments, "color", kColorChoices));
    TextStyle style{.width = get_terminal_width(STDOUT_FILENO),
                    .color = color == "auto" ? is_terminal(STDOUT_FILENO) && get_environment("NO_COLOR").empty()
                                             : color == "always",
                    .max_rows = isatty(STDOUT_FILENO) != 0 ? kDefaultTerminalRows : 0,
                    .is_default_row_limit = arguments.get_last("top").empty()};
    if (const std::string top = arguments.get_last("top"); !top.empty()) {
        style.max_rows = static_cast<std::size_t>(parse_count("top", top, kMaxCount));
    }
    if (!arguments.get_all("all").empty()) style.max_rows = 0;
    return style;
}

void print_stderr(const std::string& text) { std::fputs(text.c_str(), stderr); }

void print_note(const std::string& note) {
    std::string_view prefix = "note: ";
    for (const std::string& line : wrap_text(make_printable(note), get_terminal_width(STDERR_FILENO) - prefix.size())) {
        print_stderr(format_text("{}{}\n", std::exchange(prefix, "      "), line));
    }
}

}  // namespace

std::vector<Flag> get_output_flags() {
    using Form = Flag::Form;
    return {{"format", "FORMAT", "The format of standard output (default: table)", Form::value,
             [] { return Names(kFormats); }},
            {"html", "FILE", "Also write a page with charts, which works offline"},
            {"top", "N", "Truncate long tables to N rows (default: 20 on a terminal, and all in a pipe)"},
            {"all", "", "Show every row", Form::bare},
            {"color", "WHEN", "Color the output (default: auto, which obeys NO_COLOR)", Form::value,
             [] { return Names(kColorChoices); }},
            {"help", "", "Show this help", Form::bare, nullptr, 'h'}};
}

Output::Output(const Arguments& arguments)
    : format_(parse_option_choice(arguments, "format", kFormats)),
      html_path_(arguments.get_last("html")),
      style_(make_text_style(arguments)) {}

void Output::emit(const Report& report) const {
    const std::string_view format = kFormats.at(format_);
    const std::string text = format == "csv"    ? render_csv(report)
                             : format == "json" ? render_json(report)
                                                : render_text(report, style_);
    if (!html_path_.empty()) write_atomically(html_path_, render_html(report));
    print_result(text);
    if (format == "table" && !report.notes.empty()) print_stderr("\n");
    for (const std::string& note : report.notes) print_note(note);
    if (!html_path_.empty()) print_note("Wrote " + html_path_);
}

void print_result(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
    throw InputError("cannot write to standard output ({})", std::generic_category().message(errno));
}

void print_message(std::string_view kind, const std::string& message) {
    print_stderr(format_text("sim: {}: {}\n", kind, make_printable(message)));
}

ProgressBar::~ProgressBar() {
    if (needs_clearing_) std::fputs(kClearLine, stderr);
}

void ProgressBar::show(std::string_view stage, double done_fraction) {
    using std::chrono_literals::operator""ms;
    constexpr int kWidth = 24;
    const bool redraws = is_terminal(STDERR_FILENO);
    const auto now = std::chrono::steady_clock::now();
    if (now - last_shown_ < (redraws ? 200ms : 1000ms)) return;
    last_shown_ = now;
    needs_clearing_ = redraws;
    const double fraction = std::clamp(done_fraction, 0.0, 1.0);
    const std::string done(static_cast<std::size_t>(fraction * kWidth), '#');
    print_stderr(format_text("{}[{:.<{}}] {:3.0f}% {}{}", redraws ? kClearLine : "", done, kWidth, 100 * fraction,
                             elide_middle(make_printable(stage), get_terminal_width(STDERR_FILENO) / 2),
                             redraws ? "" : "\n"));
}

}  // namespace layersim
