#include "sim/support/names.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <vector>

#include "sim/support/error.hpp"

namespace layersim {
namespace {

constexpr std::size_t kMaxListedNames = 9;

bool is_same_character(char left, char right) {
    const auto normalize = [](char character) { return character == '_' ? '-' : to_lower(character); };
    return left == right || normalize(left) == normalize(right);
}

std::size_t compute_edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (const char character : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 0; i < to.size(); ++i) {
            const std::size_t replaced = diagonal + (is_same_character(character, to[i]) ? 0 : 1);
            diagonal = row[i + 1];
            row[i + 1] = std::min({replaced, row[i] + 1, diagonal + 1});
        }
    }
    return row.back();
}

/// Whether `name` is `candidate` without a suffix or an infix.
bool is_abbreviation(std::string_view name, std::string_view candidate) {
    const auto prefix_length =
        static_cast<std::size_t>(std::ranges::mismatch(name, candidate, is_same_character).in1 - name.begin());
    const std::string_view suffix = name.substr(prefix_length);
    return prefix_length > 2 && name.size() <= candidate.size() &&
           is_same_name(suffix, candidate.substr(candidate.size() - suffix.size()));
}

/// Best first. An abbreviation ("a100-40gb") or an extension ("padding" for "pad") has a large edit distance.
enum class MatchKind : std::uint8_t { abbreviation, typo, extension, none };

std::pair<MatchKind, std::size_t> classify_match(std::string_view name, std::string_view candidate) {
    const std::size_t edits = compute_edit_distance(name, candidate);
    if (is_abbreviation(name, candidate)) return {MatchKind::abbreviation, edits};
    // Two edits turn a short name into an unrelated one, such as gb10 into a10, unless they only reorder it.
    const bool allows_two_edits = name.size() > 4 || std::ranges::is_permutation(name, candidate, is_same_character);
    if (edits <= (allows_two_edits ? 2 : 1)) return {MatchKind::typo, edits};
    const bool is_extension = candidate.size() > 2 && is_same_name(candidate, name.substr(0, candidate.size()));
    return {is_extension ? MatchKind::extension : MatchKind::none, edits};
}

}  // namespace

bool is_same_name(std::string_view left, std::string_view right) {
    return std::ranges::equal(left, right, is_same_character);
}

std::optional<std::size_t> find_name(std::string_view name, Names candidates) {
    const auto found =
        std::ranges::find_if(candidates, [&](std::string_view other) { return is_same_name(name, other); });
    if (found == candidates.end()) return std::nullopt;
    return static_cast<std::size_t>(found - candidates.begin());
}

std::string_view find_nearest_name(std::string_view name, Names candidates) {
    if (candidates.empty()) return {};
    name = name.substr(0, kMaxExcerptLength);
    return *std::ranges::min_element(candidates, {},
                                     [&](std::string_view other) { return classify_match(name, other); });
}

std::string format_unknown_name(std::string_view kind, std::string_view name, Names candidates) {
    std::string message = format_text("unknown {} '{}'", kind, make_excerpt(name));
    if (candidates.empty()) return message;
    const std::string_view nearest = find_nearest_name(name, candidates);
    const bool lists_all = candidates.size() > 1 && candidates.size() <= kMaxListedNames;
    // A dissimilar suggestion misleads, as 'nchw' would for 'channels_last'.
    if (candidates.size() > 1 && classify_match(name.substr(0, kMaxExcerptLength), nearest).first == MatchKind::none) {
        if (lists_all) return format_text("{}; use one of {}", message, join_strings(candidates));
        return format_text("{}; none of the {} known names is similar (they start with {})", message, candidates.size(),
                           join_strings(candidates.first(3)));
    }
    message += format_text("; did you mean '{}'?", nearest);
    return lists_all ? format_text("{} (one of {})", message, join_strings(candidates)) : message;
}

std::size_t require_name(std::string_view kind, std::string_view name, Names candidates) {
    if (const auto index = find_name(trim_whitespace(name), candidates)) return *index;
    throw InputError("{}", format_unknown_name(kind, name, candidates));
}

std::string join_strings(Names names, std::string_view separator) {
    return names | std::views::join_with(separator) | std::ranges::to<std::string>();
}

std::string join_dimensions(std::span<const std::int64_t> sizes) {
    const auto texts = sizes | std::views::transform([](std::int64_t size) { return std::to_string(size); });
    return texts | std::views::join_with('x') | std::ranges::to<std::string>();
}

}  // namespace layersim
