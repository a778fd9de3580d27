#include "sim/support/data_table.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "sim/support/format.hpp"
#include "sim/support/text.hpp"
#include "sim/support/toml_file.hpp"

namespace layersim {
namespace {

constexpr int kDataFormatVersion = 1;

/// Empties the lines that hold only a comment. toml++ spends about 100 instructions on each of their characters.
std::string strip_comment_lines(std::string_view text) {
    std::string stripped;
    while (!text.empty()) {
        const std::string_view line = take_until(text, '\n');
        if (!line.starts_with('#')) stripped += line;
        stripped += '\n';
    }
    return stripped;
}

}  // namespace

struct DataTable::State {
    std::shared_ptr<const TomlFile> file;
    const toml::table* table = nullptr;
    std::vector<std::string_view> requested_keys;

    const toml::node* request(std::string_view key) {
        requested_keys.push_back(key);
        return table->get(key);
    }

    [[nodiscard]] double to_number(const toml::node& node, std::string_view key, double min, double max) const {
        const double value = file->number(node, key);
        if (value < min || value > max) {
            file->fail(node, format_text("{} is {:g}, but must be from {:g} to {:g}", key, value, min, max));
        }
        return value;
    }

    [[nodiscard]] int to_integer(const toml::node& node, std::string_view key, int min, int max) const {
        const double value = to_number(node, key, min, max);
        if (value != std::floor(value)) file->fail(node, format_text("{} is {:g}, but must be an integer", key, value));
        return static_cast<int>(value);
    }

    [[nodiscard]] std::size_t to_choice(const toml::node& node, std::string_view key, Names choices) const {
        const std::string text = file->text(node, key);
        const auto index = find_name(text, choices);
        if (!index) file->fail(node, format_unknown_name(key, text, choices));
        return *index;
    }

    [[nodiscard]] DataTable to_table(const toml::node& node, std::string_view key) const {
        return DataTable({.file = file, .table = &file->table(node, key)});
    }

    template <class Convert>
    auto convert_list(std::string_view key, const Convert& convert) {
        std::vector<std::invoke_result_t<Convert, const toml::node&>> values;
        if (const toml::node* list = request(key)) {
            for (const toml::node& element : file->array(*list, key)) values.push_back(convert(element));
        }
        return values;
    }
};

DataTable::DataTable(std::string_view text, std::string path) : state_(std::make_unique<State>()) {
    state_->file = std::make_shared<const TomlFile>(strip_comment_lines(text), std::move(path), kDataFormatVersion);
    state_->table = &state_->file->root();
    state_->request("format_version");
}

DataTable::DataTable(State state) : state_(std::make_unique<State>(std::move(state))) {}
DataTable::DataTable(DataTable&&) noexcept = default;
DataTable& DataTable::operator=(DataTable&&) noexcept = default;
DataTable::~DataTable() = default;

void DataTable::read(std::string_view key, bool& value) {
    const toml::node* node = state_->request(key);
    if (node == nullptr) return;
    if (!node->is_boolean()) fail(key, format_text("{} must be true or false, without quotes", key));
    value = node->as_boolean()->get();
}

void DataTable::read(std::string_view key, double& value, double min, double max) {
    if (const toml::node* node = state_->request(key)) value = state_->to_number(*node, key, min, max);
}

void DataTable::read(std::string_view key, int& value, int min, int max) {
    if (const toml::node* node = state_->request(key)) value = state_->to_integer(*node, key, min, max);
}

void DataTable::read(std::string_view key, std::string& value) {
    if (const toml::node* node = state_->request(key)) value = state_->file->text(*node, key);
}

void DataTable::read(std::string_view key, Version& value) {
    const toml::node* node = state_->request(key);
    if (node == nullptr) return;
    const std::string text = state_->file->text(*node, key);
    const auto version = parse_version(text);
    if (!version) fail(key, format_text("{} is '{}', but must be a version such as \"12.4\"", key, make_excerpt(text)));
    value = *version;
}

std::optional<std::size_t> DataTable::read_choice(std::string_view key, Names choices) {
    const toml::node* node = state_->request(key);
    return node == nullptr ? std::nullopt : std::optional(state_->to_choice(*node, key, choices));
}

std::vector<std::size_t> DataTable::read_choices(std::string_view key, Names choices) {
    return state_->convert_list(key, [&](const toml::node& node) { return state_->to_choice(node, key, choices); });
}

std::vector<std::string> DataTable::read_strings(std::string_view key) {
    return state_->convert_list(key, [&](const toml::node& node) { return state_->file->text(node, key); });
}

std::vector<int> DataTable::read_integers(std::string_view key, int min, int max) {
    return state_->convert_list(key, [&](const toml::node& node) { return state_->to_integer(node, key, min, max); });
}

std::optional<DataTable> DataTable::read_table(std::string_view key) {
    const toml::node* node = state_->request(key);
    return node == nullptr ? std::nullopt : std::optional(state_->to_table(*node, key));
}

std::vector<DataTable> DataTable::read_tables(std::string_view key) {
    return state_->convert_list(key, [&](const toml::node& node) { return state_->to_table(node, key); });
}

bool DataTable::contains(std::string_view key) const { return state_->table->contains(key); }

void DataTable::reject_unknown_keys() const {
    for (const auto& [key, node] : *state_->table) {
        if (!std::ranges::contains(state_->requested_keys, key.str())) {
            state_->file->fail(node, format_unknown_name("key", key.str(), state_->requested_keys));
        }
    }
}

void DataTable::fail(std::string_view key, const std::string& message) const {
    const toml::node* node = state_->table->get(key);
    state_->file->fail(node != nullptr ? *node : *state_->table, message);
}

}  // namespace layersim
