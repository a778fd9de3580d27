#include "sim/support/version.hpp"

#include <charconv>
#include <cstdint>

#include "sim/support/format.hpp"

namespace layersim {
namespace {

/// Removes the leading digits from `text`, and returns their value.
std::optional<int> take_component(std::string_view& text) {
    std::uint16_t component = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), component);
    if (error != std::errc{}) return std::nullopt;
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    return component;
}

}  // namespace

std::optional<Version> parse_version(std::string_view text) {
    const auto major = take_component(text);
    if (!major) return std::nullopt;
    if (text.empty()) return Version{*major, 0};
    if (!text.starts_with('.')) return std::nullopt;
    text.remove_prefix(1);
    return take_component(text).transform([&](int minor) { return Version{*major, minor}; });
}

std::string format_version(const Version& version) { return format_text("{}.{}", version.major, version.minor); }

}  // namespace layersim
