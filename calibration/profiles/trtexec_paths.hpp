#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

// The files beside a trtexec profile have another word in place of "profile" in their names.

namespace layersim {

inline constexpr auto kLayerFileWords = std::to_array<std::string_view>({"layers", "graph", "layer"});
inline constexpr auto kMetaFileWords = std::to_array<std::string_view>({"meta", "profile.metadata"});

/// Empty where the file's name does not contain "profile".
inline std::optional<std::string> make_companion_path(std::string profile_path, std::string_view word) {
    constexpr std::string_view kProfileWord = "profile";
    const std::size_t position = profile_path.rfind(kProfileWord);
    if (position == std::string::npos || profile_path.find('/', position) != std::string::npos) return std::nullopt;
    return profile_path.replace(position, kProfileWord.size(), word);
}

}  // namespace layersim
