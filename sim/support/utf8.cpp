#include "sim/support/utf8.hpp"

#include <boost/locale/encoding_utf.hpp>

#include <algorithm>

#include "sim/support/format.hpp"

namespace layersim {
namespace {

bool is_control(char byte) { return static_cast<unsigned char>(byte) < ' ' || byte == '\x7f'; }

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

bool starts_character(char byte) { return !boost::locale::utf::utf_traits<char>::is_trail(byte); }

/// The bytes that the first `characters` take.
std::size_t count_prefix_bytes(std::string_view text, std::size_t characters) {
    const auto* const end =
        std::ranges::find_if(text, [&](char byte) { return starts_character(byte) && characters-- == 0; });
    return static_cast<std::size_t>(end - text.begin());
}

}  // namespace

std::string make_valid_utf8(std::string_view text) {
    if (std::ranges::all_of(text, is_ascii)) return std::string(text);
    return boost::locale::conv::utf_to_utf<char>(text.begin(), text.end());
}

std::string make_printable(std::string_view text) {
    std::string safe = make_valid_utf8(text);
    std::ranges::replace_if(safe, is_control, ' ');
    return safe;
}

std::string quote_json_string(std::string_view text) {
    std::string json = "\"";
    for (const char byte : make_valid_utf8(text)) {
        if (byte == '"' || byte == '\\') {
            json.append(1, '\\').append(1, byte);
        } else if (byte == '<' || is_control(byte)) {
            json += format_text("\\u{:04x}", static_cast<int>(byte));
        } else {
            json += byte;
        }
    }
    return json += '"';
}

std::size_t count_characters(std::string_view text) {
    return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

std::string elide_middle(std::string_view text, std::size_t width) {
    const std::size_t length = count_characters(text);
    if (length <= width) return std::string(text);
    const std::size_t head = width / 3;
    const std::size_t tail = width - head - 1;
    return std::string(text.substr(0, count_prefix_bytes(text, head)))
        .append("…")
        .append(text.substr(count_prefix_bytes(text, length - tail)));
}

std::vector<std::string> wrap_text(std::string_view text, std::size_t width) {
    std::vector<std::string> lines;
    for (std::size_t max_bytes = 0; (max_bytes = count_prefix_bytes(text, width)) < text.size();) {
        const std::size_t space = text.rfind(' ', max_bytes);
        const bool at_space = space != std::string_view::npos && space > 0;
        lines.emplace_back(text.substr(0, at_space ? space : max_bytes));
        text.remove_prefix(at_space ? space + 1 : max_bytes);
    }
    lines.emplace_back(text);
    return lines;
}

}  // namespace layersim
