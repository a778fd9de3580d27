#include "sim/support/json.hpp"

#include <algorithm>

#include "sim/support/error.hpp"
#include "sim/support/files.hpp"

namespace layersim {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr int kMaxDepth = 64;

/// Visits values in order, and stops at the first invalid one.
bool validate_value(ondemand::value value, int depth) {  // NOLINT(misc-no-recursion): bounded by kMaxDepth
    ondemand::json_type type = ondemand::json_type::null;
    if (depth == kMaxDepth || value.type().get(type) != simdjson::SUCCESS) return false;
    ondemand::value member;
    if (type == ondemand::json_type::object) {
        for (auto field : value.get_object()) {
            if (field.value().get(member) != simdjson::SUCCESS || !validate_value(member, depth + 1)) return false;
        }
    } else if (type == ondemand::json_type::array) {
        for (auto element : value.get_array()) {
            if (element.get(member) != simdjson::SUCCESS || !validate_value(member, depth + 1)) return false;
        }
    } else if (type == ondemand::json_type::number) {
        return value.get_double().error() == simdjson::SUCCESS;
    } else if (type == ondemand::json_type::boolean) {
        return value.get_bool().error() == simdjson::SUCCESS;
    }
    return true;
}

/// " near line 12", or an empty string. Only simdjson's streaming parser knows where it stopped.
std::string locate_syntax_error(std::string_view text) {
    const simdjson::padded_string padded(text);
    ondemand::parser parser;
    ondemand::document document;
    ondemand::value root;
    const char* stop = nullptr;
    if (parser.iterate(padded).get(document) != simdjson::SUCCESS ||
        document.get_value().get(root) != simdjson::SUCCESS || validate_value(root, 0) ||
        document.current_location().get(stop) != simdjson::SUCCESS) {
        return {};
    }
    return format_text(" near line {}", 1 + std::count(padded.data(), stop, '\n'));
}

/// Python's json module writes Infinity and NaN, which JSON lacks. They become the largest double and null.
std::string replace_non_finite(std::string_view text) {
    std::string json;
    bool is_in_string = false;
    while (!text.empty()) {
        const bool is_infinity = text.starts_with("Infinity");
        if (!is_in_string && (is_infinity || text.starts_with("NaN"))) {
            json += is_infinity ? "1.7976931348623157e308" : "null";
            text.remove_prefix(is_infinity ? 8 : 3);
            continue;
        }
        is_in_string ^= text.front() == '"';
        const std::string_view token = text.substr(0, text.front() == '\\' ? 2 : 1);
        json += token;
        text.remove_prefix(token.size());
    }
    return json;
}

}  // namespace

simdjson::dom::object parse_json_object(simdjson::dom::parser& parser, std::string_view text) {
    text = strip_byte_order_mark(text);
    std::string standard_json;
    if (text.contains("Infinity") || text.contains("NaN")) text = standard_json = replace_non_finite(text);
    simdjson::dom::object object;
    simdjson::error_code error = parser.allocate(text.size(), kMaxDepth);
    if (error == simdjson::SUCCESS) error = parser.parse(text.data(), text.size()).get(object);
    switch (error) {
        case simdjson::SUCCESS: return object;
        case simdjson::DEPTH_ERROR:
            throw InputError("the JSON is nested more than {} deep; flatten the file", kMaxDepth);
        case simdjson::UTF8_ERROR: throw InputError("the file is not valid UTF-8; save it as UTF-8");
        case simdjson::INCORRECT_TYPE:
            throw InputError("the top-level JSON value is not an object; enclose the keys in braces");
        case simdjson::MEMALLOC: throw std::bad_alloc();
        default:
            throw InputError(
                "the file is not valid JSON{}; check for truncation, a comment, or an extra or missing comma or quote",
                locate_syntax_error(text));
    }
}

}  // namespace layersim
