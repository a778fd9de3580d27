#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sim/support/names.hpp"
#include "sim/support/version.hpp"

namespace layersim {

/// One table of a TOML data file, read key by key. Each `read` leaves its target unchanged where the key is absent,
/// and throws an InputError with the file and line where the value has the wrong type or range.
/// The table remembers the keys that were requested, whose text must outlive it.
class DataTable {
public:
    /// Parses a file of format version 1. `path` goes into errors.
    DataTable(std::string_view text, std::string path);
    DataTable(DataTable&&) noexcept;
    DataTable& operator=(DataTable&&) noexcept;
    ~DataTable();

    void read(std::string_view key, bool& value);
    void read(std::string_view key, double& value, double min, double max);
    void read(std::string_view key, int& value, int min, int max);
    void read(std::string_view key, std::string& value);
    void read(std::string_view key, Version& value);

    template <class Enum>
        requires std::is_enum_v<Enum>
    void read(std::string_view key, Enum& value) {
        if (const auto index = read_choice(key, get_names(value))) value = static_cast<Enum>(*index);
    }

    /// The index in `choices` of the key's text.
    std::optional<std::size_t> read_choice(std::string_view key, Names choices);
    /// The same for each element of a list. Like the other lists, it is empty where the key is absent.
    std::vector<std::size_t> read_choices(std::string_view key, Names choices);
    std::vector<std::string> read_strings(std::string_view key);
    std::vector<int> read_integers(std::string_view key, int min, int max);
    std::optional<DataTable> read_table(std::string_view key);
    std::vector<DataTable> read_tables(std::string_view key);

    [[nodiscard]] bool contains(std::string_view key) const;
    /// Call this after the last `read`.
    void reject_unknown_keys() const;
    /// Throws an InputError that names the file and the line of `key`, or of the table where `key` is absent.
    [[noreturn]] void fail(std::string_view key, const std::string& message) const;

private:
    struct State;
    explicit DataTable(State state);

    std::unique_ptr<State> state_;
};

}  // namespace layersim
