#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace layersim {

/// A release number. Components compare as numbers, so 2.16 is later than 2.9.
struct Version {
    int major = 0;
    int minor = 0;
    auto operator<=>(const Version&) const = default;
};

/// Reads "12", "2.9" or "2.9.1+cu128". What follows the minor number names a patch or a build, and is dropped.
std::optional<Version> parse_version(std::string_view text);

/// Such as "2.9".
std::string format_version(const Version& version);

}  // namespace layersim
