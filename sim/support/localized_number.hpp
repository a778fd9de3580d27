#pragma once

#include <optional>
#include <string_view>

namespace layersim {

/// The decimal mark that a written number proves: '.' for "2.5" or "1,234,567", ',' for "2,5".
/// 0 for one that proves none, such as "12" or "1,234".
char infer_decimal_mark(std::string_view text);

/// A finite number with that decimal mark, its digits grouped in threes or not at all.
std::optional<double> parse_localized_number(std::string_view text, char decimal_mark);

}  // namespace layersim
