#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sim/support/quantity_format.hpp"

// One cell of a result.

namespace layersim {

struct Table;

class Value {
public:
    using Dimensions = std::vector<std::int64_t>;  ///< 1x3x224x224, or a JSON array.
    using Rows = std::shared_ptr<const Table>;     ///< A JSON array of objects; elsewhere, its first column.
    using Content = std::variant<std::monostate, bool, std::int64_t, double, std::string, Dimensions, Rows>;

    Value() = default;  ///< Absent: null in JSON, empty elsewhere.

    // NOLINTBEGIN(google-explicit-constructor): a cell converts from whatever a getter returns.
    Value(bool flag) : content_(flag) {}
    template <std::integral Integer>
    Value(Integer count) : content_(static_cast<std::int64_t>(count)) {}
    Value(double number) : content_(number) {}
    Value(std::string text) : content_(std::move(text)) {}
    Value(std::string_view text) : content_(std::string(text)) {}
    Value(const char* text) : content_(std::string(text)) {}
    Value(Dimensions dimensions) : content_(std::move(dimensions)) {}
    Value(Table rows);
    template <class Inner>
    Value(const std::optional<Inner>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}
    // NOLINTEND(google-explicit-constructor)

    [[nodiscard]] const Content& content() const { return content_; }
    /// Empty for text, and for a number that is absent or not finite.
    [[nodiscard]] std::optional<double> number() const;

private:
    Content content_;
};

/// A user's text: a number where that prints as it was written, and absent where it is empty.
Value parse_cell(std::string_view cell);

/// The value as a person reads it: three significant digits and a unit.
std::string format_value(const Value& value, Unit unit);

/// The value as a program reads it: a bare number, or the text itself.
void append_plain(std::string& out, const Value& value);

}  // namespace layersim
