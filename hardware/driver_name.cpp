#include "hardware/driver_name.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "hardware/gpu_file.hpp"
#include "sim/support/format.hpp"

// Every word of a driver's name must be accounted for, as one more word usually names another GPU: "RTX 4090 D",
// "H100 NVL", "RTX 3090 Ti".

namespace layersim {
namespace {

using Words = std::vector<std::string>;

/// Words that do not distinguish two GPUs.
constexpr auto kIgnoredWords =
    std::to_array<std::string_view>({"nvidia", "amd", "tesla", "geforce", "instinct", "gpu", "tensor", "core", "oam",
                                     "vf", "hbm2", "hbm2e", "hbm3", "hbm3e"});

/// Names of boards, and the GPUs on them.
constexpr auto kBoardNames = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"pg509-200", "sxm-40gb"}, {"pg509-210", "sxm-80gb"}, {"dgxs", "sxm"}, {"mi250x/mi250", "mi250"}});

/// Lower-case words, with every SXM generation read as "sxm".
Words split_words(std::string_view name) {
    std::string text = to_lower(name);
    for (const auto& [board, gpu] : kBoardNames) {
        if (const std::size_t start = text.find(board); start != std::string::npos) {
            text.replace(start, board.size(), gpu);
        }
    }
    Words words;
    for (const std::string_view word : split_string(text, " _-()")) {
        if (!word.empty() && !std::ranges::contains(kIgnoredWords, word)) {
            words.emplace_back(word.starts_with("sxm") ? "sxm" : word);
        }
    }
    return words;
}

/// Without the device index that profilers append, as in "Tesla T4 (0)".
std::string_view strip_device_index(std::string_view name) {
    const std::size_t open = name.rfind('(');
    const bool has_index = open != std::string_view::npos && name.ends_with(')') &&
                           parse_number<int>(name.substr(open + 1, name.size() - open - 2));
    return has_index ? name.substr(0, open) : name;
}

/// "rtx4090" for "GeForce RTX 4090" and for "rtx-4090".
std::string make_compact_name(std::string_view name) {
    return split_words(name) | std::views::join | std::ranges::to<std::string>();
}

/// The id and the aliases.
std::vector<std::string_view> list_gpu_names(const Gpu& gpu) {
    std::vector<std::string_view> names = make_name_views(gpu.aliases);
    names.emplace_back(gpu.id);
    return names;
}

/// Words that tell variants of one model apart. A driver may leave them out.
bool is_variant(std::string_view word) {
    return word == "sxm" || word == "pcie" || word == "maxwell" || word.ends_with("gb");
}

/// Higher is better; nothing where the driver names another GPU.
std::optional<int> compute_match_score(const Words& driver, const Gpu& gpu) {
    const Words id = split_words(gpu.id);
    Words true_words = split_words(format_text("{} {} {:g}GB", gpu.id, gpu.name, gpu.dram_gb));
    const bool is_sxm = std::ranges::contains(true_words, "sxm");
    if (!is_sxm) true_words.emplace_back("pcie");
    if (!std::ranges::all_of(driver,
                             [&](const std::string& word) { return std::ranges::contains(true_words, word); })) {
        return std::nullopt;
    }
    int score = is_sxm ? 1 : 0;  // "H100 80GB HBM3" is the SXM card: drivers always say PCIe.
    for (const std::string& word : id) {
        const bool is_named = std::ranges::contains(driver, word);
        if (!is_named && !is_variant(word)) return std::nullopt;
        score += is_named ? 8 : -2;
    }
    return score;
}

/// Whether `typed` is `known` cut short, reordered, or with one character doubled or undoubled.
/// A changed character, as in "a30" for "a10", is more likely another GPU than a typo.
bool is_mistyped_name(std::string typed, std::string known) {
    if (typed.size() > 2 && known.starts_with(typed)) return true;
    if (typed.size() == known.size()) return std::ranges::is_permutation(typed, known);
    if (typed.size() > known.size()) std::swap(typed, known);
    const auto extra = std::ranges::mismatch(typed, known).in2;
    const bool is_doubled = extra != known.begin() && *extra == *(extra - 1);
    known.erase(extra);
    return typed == known && is_doubled;
}

}  // namespace

std::optional<Gpu> find_gpu_by_driver_name(std::string_view driver_name) {
    driver_name = strip_device_index(trim_whitespace(driver_name));
    const Words driver = split_words(driver_name);
    const std::string compact_name = make_compact_name(driver_name);
    std::optional<Gpu> best;
    std::optional<int> best_score;
    for (const Gpu& gpu : load_built_in_gpus()) {
        if (gpu.vendor == Vendor::cpu) continue;
        if (std::ranges::contains(list_gpu_names(gpu), compact_name, make_compact_name)) return gpu;
        if (const auto score = compute_match_score(driver, gpu); score > best_score) {
            best = gpu;
            best_score = score;
        }
    }
    return best;
}

std::optional<std::string> suggest_gpu_name(std::string_view name) {
    // Real GPUs whose names look like typos of built-in ones.
    constexpr auto kOtherGpus = std::to_array<std::string_view>({"h20", "l40", "v100s", "a1000", "rtxa1000"});
    const std::string typed = make_compact_name(name);
    if (std::ranges::contains(kOtherGpus, typed)) return std::nullopt;
    std::optional<std::string> shortest;
    for (const Gpu& gpu : load_built_in_gpus()) {
        for (const std::string_view known : list_gpu_names(gpu)) {
            const bool is_shorter = !shortest || known.size() < shortest->size();
            if (is_shorter && is_mistyped_name(typed, make_compact_name(known))) shortest = known;
        }
    }
    return shortest;
}

}  // namespace layersim
