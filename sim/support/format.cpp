#include "sim/support/format.hpp"

#include <cmath>
#include <type_traits>

#include "sim/support/text.hpp"

namespace layersim {
namespace {

/// Whether the argument is a whole number that `{}` or `{:g}` may print with an exponent, as 1e+05.
bool is_large_whole_number(std::format_args args, std::size_t index) {
    const auto check_value = [](const auto& value) {
        if constexpr (std::is_same_v<std::remove_cvref_t<decltype(value)>, double>) {
            return std::abs(value) >= 1e5 && std::abs(value) <= 0x1p53 && value == std::floor(value);
        }
        return false;
    };
    return std::visit_format_arg(check_value, args.get(index));
}

/// Gives the fields of such arguments the specification `.0f`, where they have none or `g`.
std::string use_fixed_notation(std::string_view format, std::format_args args) {
    std::string result;
    std::size_t next_index = 0;
    for (std::size_t open = 0; (open = format.find('{')) != std::string_view::npos;) {
        const bool is_escape = format.substr(open).starts_with("{{");
        result += format.substr(0, open + (is_escape ? 2 : 1));
        format.remove_prefix(open + (is_escape ? 2 : 1));
        if (is_escape) continue;
        const std::string_view id = format.substr(0, format.find_first_of(":}"));
        const std::size_t index = id.empty() ? next_index++ : parse_number<std::size_t>(id).value_or(0);
        const std::string_view specification = format.substr(id.size(), format.find('}') - id.size());
        if ((!specification.empty() && specification != ":g") || !is_large_whole_number(args, index)) continue;
        result.append(id).append(":.0f");
        format.remove_prefix(id.size() + specification.size());
    }
    return result.append(format);
}

}  // namespace

std::string vformat_text(std::string_view format, std::format_args args) {
    for (std::size_t index = 0; args.get(index); ++index) {
        if (is_large_whole_number(args, index)) return std::vformat(use_fixed_notation(format, args), args);
    }
    return std::vformat(format, args);
}

}  // namespace layersim
