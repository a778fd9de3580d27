#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// UTF-8 text, measured in characters.

namespace layersim {

/// Drops the bytes that are not UTF-8, which names in binary files may hold.
std::string make_valid_utf8(std::string_view text);

/// Valid UTF-8 with control characters replaced, so that a name cannot drive the terminal.
std::string make_printable(std::string_view text);

/// In quotes. `<` is escaped too, so that the JSON can stand inside a page's script element.
std::string quote_json_string(std::string_view text);

std::size_t count_characters(std::string_view text);

/// Replaces the middle by an ellipsis, as the names of layers differ at both ends.
std::string elide_middle(std::string_view text, std::size_t width);

/// At least one line. A word that is longer than a line is broken.
std::vector<std::string> wrap_text(std::string_view text, std::size_t width);

}  // namespace layersim
