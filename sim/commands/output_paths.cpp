#include "sim/commands/output_paths.hpp"

#include <algorithm>
#include <filesystem>

#include "calibration/profiles/trtexec_paths.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

bool is_trtexec_companion(const std::string& output, const std::string& profile_path) {
    const auto names_output = [&](std::string_view word) {
        const auto path = make_companion_path(profile_path, word);
        return path && is_same_file(output, *path);
    };
    return std::ranges::any_of(kLayerFileWords, names_output) || std::ranges::any_of(kMetaFileWords, names_output);
}

/// A checkpoint is read from the *config.json files of its directory, whichever of them or the directory is named.
bool is_read_through(const std::string& output, std::string_view input) {
    const std::string path(input);
    if (is_same_file(output, path) || is_trtexec_companion(output, path)) return true;
    if (!output.ends_with("config.json") || !file_exists(path)) return false;
    const auto directory = is_directory(path) ? std::filesystem::path(path) : std::filesystem::path(path).parent_path();
    return is_same_file(output, directory / get_file_name(output));
}

std::filesystem::path resolve_path(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

}  // namespace

void check_output_paths(const std::vector<Setting>& outputs, std::span<const Setting> inputs) {
    for (const Setting& output : outputs) {
        if (output.value.empty()) continue;
        for (const Setting& other : std::span(outputs.data(), &output)) {
            if (other.value.empty() || resolve_path(other.value) != resolve_path(output.value)) continue;
            throw UsageError("--{} and --{} both name {}; give each its own path", other.key, output.key, output.value);
        }
        for (const Setting& input : inputs) {
            const auto is_replaced = [&](std::string_view path) { return is_read_through(output.value, path); };
            if (is_replaced(input.value) || std::ranges::any_of(split_string(input.value, ",="), is_replaced)) {
                throw UsageError("--{} {} would overwrite the input given as {} '{}'; choose another path", output.key,
                                 output.value, input.key, input.value);
            }
        }
    }
}

}  // namespace layersim
