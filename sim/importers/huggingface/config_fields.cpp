#include "sim/importers/huggingface/config_fields.hpp"

#include <cmath>

#include "sim/support/error.hpp"
#include "sim/support/json.hpp"
#include "sim/support/text.hpp"

namespace layersim {

namespace dom = simdjson::dom;

/// A JSON object, and the parser that owns its memory.
struct ConfigFields::Scope {
    std::shared_ptr<dom::parser> parser;
    dom::object object;

    [[nodiscard]] std::optional<dom::key_value_pair> find(KeyAliases keys) const {
        for (const std::string_view key : keys) {
            for (const dom::key_value_pair member : object) {
                if (member.key == key) return member;
            }
        }
        return std::nullopt;
    }
};

namespace {

constexpr double kMaxSize = 1 << 30;

}  // namespace

ConfigFields::ConfigFields(std::string_view json, std::string path) : path_(std::move(path)) {
    Scope scope{std::make_shared<dom::parser>(), {}};
    try {
        scope.object = parse_json_object(*scope.parser, json);
    } catch (const InputError& error) {
        throw InputError("{}: {}", path_, error.what());
    }
    scope_ = std::make_shared<const Scope>(std::move(scope));
}

ConfigFields::ConfigFields(std::shared_ptr<const Scope> scope, std::string path, std::string prefix)
    : scope_(std::move(scope)), path_(std::move(path)), prefix_(std::move(prefix)) {}

template <class Value>
std::optional<Value> ConfigFields::find_value(KeyAliases keys, std::string_view expected) const {
    for (const Scope* scope : {scope_.get(), defaults_.get()}) {
        const auto member = scope != nullptr ? scope->find(keys) : std::nullopt;
        if (!member) continue;
        if (member->value.is_null()) return std::nullopt;
        Value value{};
        if (member->value.get(value) != simdjson::SUCCESS) {
            throw_error(keys,
                        format_text("is {}; it must be {}", make_excerpt(simdjson::minify(member->value)), expected));
        }
        return value;
    }
    return std::nullopt;
}

std::optional<ConfigFields> ConfigFields::find_section(std::string_view key) const {
    const auto object = find_value<dom::object>({key}, "an object");
    if (!object) return std::nullopt;
    return ConfigFields(std::make_shared<const Scope>(Scope{scope_->parser, *object}), path_,
                        get_key_path({key}) + ".");
}

std::vector<std::pair<std::string_view, ConfigFields>> ConfigFields::get_sections() const {
    std::vector<std::pair<std::string_view, ConfigFields>> sections;
    for (const dom::key_value_pair member : scope_->object) {
        dom::object object;
        if (member.value.get(object) != simdjson::SUCCESS) throw_error({member.key}, "must be an object");
        sections.emplace_back(member.key, ConfigFields(std::make_shared<const Scope>(Scope{scope_->parser, object}),
                                                       path_, prefix_ + make_excerpt(member.key) + "."));
    }
    return sections;
}

std::vector<std::string_view> ConfigFields::get_keys() const {
    std::vector<std::string_view> keys;
    for (const dom::key_value_pair member : scope_->object) keys.push_back(member.key);
    return keys;
}

bool ConfigFields::is_set(std::string_view key) const {
    const auto member = scope_->find({key});
    if (!member || member->value.is_null()) return false;
    if (member->value.is_object()) return member->value.get_object().value_unsafe().size() > 0;
    return !member->value.is_array() || member->value.get_array().value_unsafe().size() > 0;
}

bool ConfigFields::is_string(std::string_view key) const {
    const auto member = scope_->find({key});
    return member && member->value.is_string();
}

ConfigFields ConfigFields::add_defaults(std::string_view json) const {
    ConfigFields fields = *this;
    fields.defaults_ = ConfigFields(json, path_).scope_;
    return fields;
}

std::optional<std::int64_t> ConfigFields::find_size(KeyAliases keys, std::int64_t min) const {
    const auto value = find_value<double>(keys, "an integer");
    if (!value) return std::nullopt;
    if (*value != std::floor(*value) || *value < static_cast<double>(min) || *value > kMaxSize) {
        throw_error(keys, format_text("is {}; it must be an integer from {} to {}", *value, min,
                                      static_cast<std::int64_t>(kMaxSize)));
    }
    return static_cast<std::int64_t>(*value);
}

std::int64_t ConfigFields::get_size(KeyAliases keys) const {
    const auto value = find_size(keys);
    if (!value) throw_error(keys, "is missing; copy it from the model's config.json");
    return *value;
}

std::int64_t ConfigFields::get_explicit_size(KeyAliases keys) const {
    const bool nested = !prefix_.empty();  // A nested config is saved as its differences from the defaults.
    if (!nested && !scope_->find(keys)) throw_error(keys, "is missing; copy it from the model's config.json");
    return get_size(keys);
}

std::optional<double> ConfigFields::find_number(KeyAliases keys) const {
    const auto value = find_value<double>(keys, "a number");
    if (value && *value < 0) throw_error(keys, format_text("is {}; it must not be negative", *value));
    return value;
}

std::optional<bool> ConfigFields::find_bool(KeyAliases keys) const { return find_value<bool>(keys, "true or false"); }

std::optional<std::string> ConfigFields::find_string(KeyAliases keys) const {
    const auto value = find_value<std::string_view>(keys, "a string");
    return value ? std::optional<std::string>(*value) : std::nullopt;
}

std::vector<std::string> ConfigFields::get_strings(std::string_view key) const {
    std::vector<std::string> values;
    const auto array = find_value<dom::array>({key}, "a list of strings");
    if (!array) return values;
    for (const dom::element item : *array) {
        if (!item.is_string()) throw_error({key}, "must be a list of strings");
        values.emplace_back(item.get_string().value_unsafe());
    }
    return values;
}

std::vector<std::string> ConfigFields::get_nested_strings(std::string_view key) const {
    std::vector<std::string> values;
    const auto lists = find_value<dom::array>({key}, "a list of lists of strings");
    if (!lists) return values;
    for (const dom::element list : *lists) {
        if (!list.is_array()) throw_error({key}, "must be a list of lists of strings");
        for (const dom::element item : dom::array(list)) {
            if (!item.is_string()) throw_error({key}, "must be a list of lists of strings");
            values.emplace_back(item.get_string().value_unsafe());
        }
    }
    return values;
}

std::vector<std::int64_t> ConfigFields::get_integers(std::string_view key) const {
    std::vector<std::int64_t> values;
    const auto array = find_value<dom::array>({key}, "a list of integers");
    if (!array) return values;
    for (const dom::element item : *array) {
        if (!item.is_int64()) throw_error({key}, "must be a list of integers");
        values.push_back(item.get_int64().value_unsafe());
    }
    return values;
}

std::int64_t ConfigFields::member_count() const { return static_cast<std::int64_t>(scope_->object.size()); }

std::string ConfigFields::get_key_path(KeyAliases keys) const {
    for (const Scope* scope : {scope_.get(), defaults_.get()}) {
        if (const auto member = scope != nullptr ? scope->find(keys) : std::nullopt) {
            return prefix_ + make_excerpt(member->key);
        }
    }
    return prefix_ + std::string(*keys.begin());
}

void ConfigFields::throw_error(KeyAliases keys, std::string_view problem) const {
    throw InputError("{}: {} {}", path_, get_key_path(keys), problem);
}

}  // namespace layersim
