#include "sim/report/value.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "sim/report/report.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

template <class Number>
void append_number(std::string& out, Number number) {
    std::array<char, 32> digits{};
    out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void append_content(std::string& /*out*/, std::monostate /*absent*/) {}
void append_content(std::string& out, bool flag) { out += flag ? "true" : "false"; }
void append_content(std::string& out, std::int64_t count) { append_number(out, count); }
void append_content(std::string& out, const std::string& text) { out += text; }

void append_content(std::string& out, double number) {
    // A count held in a double is written out in full: 5000000000, not 5e+09.
    if (number == std::trunc(number) && std::abs(number) < 0x1p63) {
        append_number(out, static_cast<std::int64_t>(number));
    } else if (std::isfinite(number)) {
        append_number(out, number);
    }
}

void append_content(std::string& out, const Value::Dimensions& dimensions) {
    for (std::size_t axis = 0; axis < dimensions.size(); ++axis) {
        if (axis > 0) out += 'x';
        append_number(out, dimensions[axis]);
    }
}

void append_content(std::string& out, const Value::Rows& rows) {
    for (std::size_t row = 0; row < rows->row_count; ++row) {
        if (row > 0) out += ';';
        append_plain(out, rows->columns.front().cell(row));
    }
}

}  // namespace

Value::Value(Table rows) : content_(std::make_shared<const Table>(std::move(rows))) {}

std::optional<double> Value::number() const {
    if (const auto* count = std::get_if<std::int64_t>(&content_)) return static_cast<double>(*count);
    const auto* number = std::get_if<double>(&content_);
    return number != nullptr && std::isfinite(*number) ? std::optional(*number) : std::nullopt;
}

Value parse_cell(std::string_view cell) {
    if (cell.empty()) return {};
    const auto number = parse_number<double>(cell);
    if (!number) return cell;
    std::string printed;
    append_plain(printed, *number);
    return printed == cell ? Value(*number) : Value(cell);
}

std::string format_value(const Value& value, Unit unit) {
    if (const auto* flag = std::get_if<bool>(&value.content())) return *flag ? "yes" : "no";
    if (const auto number = value.number(); number && is_numeric(unit)) return format_quantity(*number, unit);
    std::string text;
    append_plain(text, value);
    return text;
}

void append_plain(std::string& out, const Value& value) {
    std::visit([&](const auto& content) { append_content(out, content); }, value.content());
}

}  // namespace layersim
