#pragma once

#include <simdjson.h>

#include <string_view>

namespace layersim {

/// The JSON object that `text` holds, which lives as long as `parser`.
/// Throws an InputError that gives the line of a syntax error.
simdjson::dom::object parse_json_object(simdjson::dom::parser& parser, std::string_view text);

}  // namespace layersim
