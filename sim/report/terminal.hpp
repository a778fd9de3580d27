#pragma once

#include <string>
#include <string_view>

#include "sim/report/render.hpp"

namespace layersim {

/// The parameters of ANSI's "select graphic rendition".
using TextAttribute = std::string_view;
constexpr TextAttribute kPlain{};
constexpr TextAttribute kBold = "1";
constexpr TextAttribute kDim = "2";
constexpr TextAttribute kAccent = "36";

/// Lines of styled text under construction.
class Terminal {
public:
    static constexpr std::size_t kIndent = 2;
    static constexpr std::size_t kGap = 2;

    explicit Terminal(const TextStyle& style) : style_(style) {}

    Terminal& write(std::string_view text, TextAttribute attribute = kPlain);
    Terminal& write_spaces(std::size_t count);
    /// Continues the line, which has reached `column`, and starts further lines there.
    Terminal& write_wrapped(std::string_view text, std::size_t column, TextAttribute attribute = kPlain);
    void end_line();
    /// Starts a section with an empty line and its heading, if it has one.
    void write_heading(const std::string& text);

    [[nodiscard]] const TextStyle& style() const { return style_; }
    std::string text() && { return std::move(out_); }

private:
    TextStyle style_;
    std::string out_;
};

void print_table(Terminal& terminal, const Table& table);

}  // namespace layersim
