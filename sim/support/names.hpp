#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/support/text.hpp"

namespace layersim {

using Names = std::span<const std::string_view>;

/// The `name` of each row of a fixed table.
template <class Row, std::size_t Size>
constexpr auto collect_names(const std::array<Row, Size>& rows, std::string_view Row::* name) {
    std::array<std::string_view, Size> names;
    for (std::size_t index = 0; index < Size; ++index) names[index] = rows[index].*name;
    return names;
}

/// Views of strings, or of one member of each item. The items must outlive them.
std::vector<std::string_view> make_name_views(const auto& texts) { return {texts.begin(), texts.end()}; }
std::vector<std::string_view> make_name_views(const auto& items, auto member) {
    std::vector<std::string_view> names;
    names.reserve(items.size());
    for (const auto& item : items) names.emplace_back(item.*member);
    return names;
}

/// Equal but for letter case and the choice of `-` or `_`.
bool is_same_name(std::string_view left, std::string_view right);
std::optional<std::size_t> find_name(std::string_view name, Names candidates);
/// The candidate at the smallest edit distance.
std::string_view find_nearest_name(std::string_view name, Names candidates);
/// "unknown GPU 'v10'; did you mean 'v100'?", with all the names where they are few.
std::string format_unknown_name(std::string_view kind, std::string_view name, Names candidates);
/// The name's index, or an InputError with `format_unknown_name`.
std::size_t require_name(std::string_view kind, std::string_view name, Names candidates);

std::string join_strings(Names names, std::string_view separator = ", ");
/// "3x224x224"
std::string join_dimensions(std::span<const std::int64_t> sizes);

// An enum gets its names from an overload `get_names(Enum)` beside it, which lists them in the enumerators' order.

template <class Enum>
std::string_view get_name(Enum value) {
    return get_names(value)[static_cast<std::size_t>(value)];
}

template <class Enum>
Enum parse_enum(std::string_view kind, std::string_view name) {
    return static_cast<Enum>(require_name(kind, name, get_names(Enum{})));
}

}  // namespace layersim
