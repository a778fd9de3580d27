#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace layersim {

/// The names that model types have for one field.
using KeyAliases = std::initializer_list<std::string_view>;

/// Typed access to a Hugging Face config. A key that the file lacks takes the model type's default, null counts as
/// "none", and a value of the wrong type is an InputError that names the file and the field.
class ConfigFields {
public:
    ConfigFields(std::string_view json, std::string path);

    /// The object under a key, with no defaults.
    [[nodiscard]] std::optional<ConfigFields> find_section(std::string_view key) const;
    /// Every member, each of which must be an object.
    [[nodiscard]] std::vector<std::pair<std::string_view, ConfigFields>> get_sections() const;
    [[nodiscard]] std::vector<std::string_view> get_keys() const;
    /// Whether the key has a value other than null or an empty list or object.
    [[nodiscard]] bool is_set(std::string_view key) const;
    [[nodiscard]] bool is_string(std::string_view key) const;
    [[nodiscard]] ConfigFields add_defaults(std::string_view json) const;

    /// A positive integer that must have a value.
    [[nodiscard]] std::int64_t get_size(KeyAliases keys) const;
    /// The same without defaults: a top-level config always has the model's main sizes.
    [[nodiscard]] std::int64_t get_explicit_size(KeyAliases keys) const;
    [[nodiscard]] std::optional<std::int64_t> find_size(KeyAliases keys, std::int64_t min = 1) const;
    [[nodiscard]] std::optional<double> find_number(KeyAliases keys) const;
    [[nodiscard]] std::optional<bool> find_bool(KeyAliases keys) const;
    [[nodiscard]] std::optional<std::string> find_string(KeyAliases keys) const;
    [[nodiscard]] std::vector<std::string> get_strings(std::string_view key) const;
    /// The strings of a list of lists.
    [[nodiscard]] std::vector<std::string> get_nested_strings(std::string_view key) const;
    [[nodiscard]] std::vector<std::int64_t> get_integers(std::string_view key) const;
    [[nodiscard]] std::int64_t member_count() const;

    /// The field as this config names it, such as "text_config.hidden_size".
    [[nodiscard]] std::string get_key_path(KeyAliases keys) const;
    [[noreturn]] void throw_error(KeyAliases keys, std::string_view problem) const;

private:
    struct Scope;
    ConfigFields(std::shared_ptr<const Scope> scope, std::string path, std::string prefix);

    std::shared_ptr<const Scope> scope_;
    std::shared_ptr<const Scope> defaults_;
    std::string path_;
    std::string prefix_;

    template <class Value>
    std::optional<Value> find_value(KeyAliases keys, std::string_view expected) const;
};

}  // namespace layersim
