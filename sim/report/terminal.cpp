#include "sim/report/terminal.hpp"

#include <algorithm>

#include "sim/support/format.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {

Terminal& Terminal::write(std::string_view text, TextAttribute attribute) {
    if (!style_.color || attribute.empty() || text.empty()) {
        out_ += text;
    } else {
        out_.append("\x1b[").append(attribute).append("m").append(text).append("\x1b[0m");
    }
    return *this;
}

Terminal& Terminal::write_spaces(std::size_t count) {
    out_.append(count, ' ');
    return *this;
}

Terminal& Terminal::write_wrapped(std::string_view text, std::size_t column, TextAttribute attribute) {
    constexpr std::size_t kMinWrapWidth = 12;
    const auto lines = wrap_text(text, std::max(style_.width, column + kMinWrapWidth) - column);
    for (const std::string& line : lines) {
        write(line, attribute);
        if (&line == &lines.back()) break;
        end_line();
        write_spaces(column);
    }
    return *this;
}

void Terminal::end_line() {
    out_.erase(out_.find_last_not_of(' ') + 1);
    out_ += '\n';
}

void Terminal::write_heading(const std::string& text) {
    if (!out_.empty()) end_line();
    if (!text.empty()) write_wrapped(make_printable(text), 0, kBold).end_line();
}

namespace {

void print_section(Terminal& /*terminal*/, const Chart& /*page only*/) {}
void print_section(Terminal& /*terminal*/, const Nested& /*data only*/) {}
void print_section(Terminal& terminal, const Table& table) { print_table(terminal, table); }

void print_section(Terminal& terminal, const FieldGroup& group) {
    constexpr std::size_t kMaxAlignedWidth = 24;
    std::size_t label_width = 0;
    std::size_t value_width = 0;
    for (const Field& field : group.fields) {
        if (field.label.empty()) continue;
        label_width = std::max(label_width, count_characters(field.label));
        const std::size_t width = count_characters(format_value(field.value, field.unit));
        if (width <= kMaxAlignedWidth) value_width = std::max(value_width, width);
    }
    if (label_width == 0) return;
    terminal.write_heading(group.heading);
    const std::size_t value_column = Terminal::kIndent + label_width + Terminal::kGap;
    const std::size_t remark_column = value_column + (value_width > 0 ? value_width + Terminal::kGap : 0);
    for (const Field& field : group.fields) {
        if (field.label.empty()) continue;
        const std::string value = make_printable(format_value(field.value, field.unit));
        const std::string remark = make_printable(field.remark);
        terminal.write_spaces(Terminal::kIndent)
            .write(field.label)
            .write_spaces(label_width - count_characters(field.label) + Terminal::kGap);
        if (count_characters(value) <= value_width) {
            terminal.write(value, kBold).write_spaces(remark_column - value_column - count_characters(value));
            terminal.write_wrapped(remark, remark_column, value.empty() ? kPlain : kDim).end_line();
        } else {
            terminal.write_wrapped(format_text("{}  {}", value, remark), value_column).end_line();
        }
    }
}

/// Continuation lines keep a long command valid in a shell.
void print_command(Terminal& terminal, std::string_view command) {
    constexpr std::string_view kContinued = " \\";
    std::size_t column = Terminal::kIndent;
    terminal.write_spaces(column);
    for (std::size_t start = 0, end = 0; end != std::string_view::npos; start = end) {
        end = command.find(" --", start + 1);
        const std::string_view flag = command.substr(start, end - start);
        if (column + count_characters(flag) + kContinued.size() > terminal.style().width) {
            terminal.write(kContinued).end_line();
            column = 2 * Terminal::kIndent;
            terminal.write_spaces(column);
        }
        terminal.write(flag, kAccent);
        column += count_characters(flag);
    }
    terminal.end_line();
}

void print_section(Terminal& terminal, const Paragraphs& paragraphs) {
    if (paragraphs.lines.empty() && paragraphs.commands.empty()) return;
    terminal.write_heading(paragraphs.heading);
    for (const std::string& line : paragraphs.lines) {
        terminal.write_spaces(Terminal::kIndent).write_wrapped(make_printable(line), Terminal::kIndent).end_line();
    }
    for (const std::string& command : paragraphs.commands) print_command(terminal, make_printable(command));
}

}  // namespace

std::string render_text(const Report& report, const TextStyle& style) {
    Terminal terminal(style);
    terminal.write_heading(report.title);
    if (!report.subtitle.empty()) terminal.write_wrapped(make_printable(report.subtitle), 0, kDim).end_line();
    for (const Section& section : report.sections) {
        std::visit([&](const auto& part) { print_section(terminal, part); }, section);
    }
    return std::move(terminal).text();
}

}  // namespace layersim
