#pragma once

#include <format>
#include <string>
#include <string_view>

namespace layersim {

std::string vformat_text(std::string_view format, std::format_args args);

/// std::format, compiled once. A direct call adds about four seconds of optimizer time to its translation unit.
template <class... Args>
[[nodiscard]] std::string format_text(std::format_string<const Args&...> format, const Args&... args) {
    return vformat_text(format.get(), std::make_format_args(args...));
}

}  // namespace layersim
