#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>

#include "sim/support/error.hpp"

namespace layersim {

/// A parsed TOML file of ours, whose errors name the file and the line.
class TomlFile {
public:
    /// Refuses a file whose `format_version` is above `newest_version`. A missing one means 1.
    TomlFile(std::string_view text, std::string path, int newest_version);

    [[nodiscard]] const toml::table& root() const { return root_; }
    [[nodiscard]] double number(const toml::node& node, std::string_view key) const;
    [[nodiscard]] std::string text(const toml::node& node, std::string_view key) const;
    [[nodiscard]] const toml::table& table(const toml::node& node, std::string_view key) const;
    [[nodiscard]] const toml::array& array(const toml::node& node, std::string_view key) const;
    [[noreturn]] void fail(const toml::node& node, const std::string& message) const;

private:
    std::string path_;
    toml::table root_;
};

/// The text as a TOML string, quotes included.
std::string quote_toml_string(const std::string& text);

}  // namespace layersim
