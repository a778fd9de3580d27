#include "sim/support/data_files.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <ranges>
#include <string>
#include <vector>

#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

constexpr const char* kOverlayVariable = "LAYERSIM_DATA_DIR";

/// Whether a file at `path` would be read: it must be a sibling of an embedded TOML file of the hardware or the models.
bool is_data_path(const std::filesystem::path& path) {
    return std::ranges::any_of(list_embedded_files(), [&](const EmbeddedFile& file) {
        return (file.path.starts_with("hardware/") || file.path.starts_with("models/")) &&
               std::filesystem::path(file.path).parent_path() == path.parent_path();
    });
}

/// The text of each TOML file under `root`, by its relative path.
std::map<std::string, std::string> read_overlay(const std::filesystem::path& root) {
    std::error_code error;
    const std::filesystem::recursive_directory_iterator entries(
        root, std::filesystem::directory_options::skip_permission_denied, error);
    if (error) {
        throw InputError("{} is '{}', which cannot be listed: {}", kOverlayVariable, root.string(), error.message());
    }
    std::map<std::string, std::string> texts;
    for (const std::filesystem::directory_entry& entry : entries) {
        if (entry.path().extension() != ".toml") continue;
        const std::filesystem::path relative = entry.path().lexically_relative(root);
        if (!is_data_path(relative)) {
            throw InputError("{}: no data is read from '{}' in {}; use a directory such as hardware/architectures",
                             entry.path().string(), relative.parent_path().string(), kOverlayVariable);
        }
        texts.emplace(relative.generic_string(), read_text(entry.path().string(), kMiB));
    }
    return texts;
}

std::vector<EmbeddedFile> merge_overlay() {
    const char* root = std::getenv(kOverlayVariable);  // NOLINT(concurrency-mt-unsafe): nothing here sets a variable.
    static const auto overlay =
        root == nullptr || *root == '\0' ? std::map<std::string, std::string>() : read_overlay(root);
    std::vector<EmbeddedFile> added;
    added.reserve(overlay.size());
    for (const auto& [path, text] : overlay) added.push_back({path, text});
    std::vector<EmbeddedFile> files;
    std::ranges::set_union(added, list_embedded_files(), std::back_inserter(files), {}, &EmbeddedFile::path,
                           &EmbeddedFile::path);
    return files;
}

// NOLINTNEXTLINE(misc-no-recursion): kMaxDepth bounds it.
void read_with_bases(const EmbeddedFile& file, const std::function<void(DataTable&)>& read_keys, int depth) {
    constexpr int kMaxDepth = 32;
    DataTable table(file.text, std::string(file.path));
    if (depth == kMaxDepth) table.fail("base", format_text("base nests {} files deep; remove the cycle", kMaxDepth));
    const auto siblings = list_data_files(file.path.substr(0, file.path.rfind('/') + 1));
    const auto ids = siblings | std::views::transform(&EmbeddedFile::get_stem) | std::ranges::to<std::vector>();
    for (const std::size_t base : table.read_choices("base", ids))
        read_with_bases(siblings[base], read_keys, depth + 1);
    read_keys(table);
    table.reject_unknown_keys();
}

}  // namespace

std::span<const EmbeddedFile> list_data_files(std::string_view directory) {
    static const std::vector<EmbeddedFile> files = merge_overlay();
    return std::ranges::equal_range(files, directory, {},
                                    [&](const EmbeddedFile& file) { return file.path.substr(0, directory.size()); });
}

void read_data_file(const EmbeddedFile& file, const std::function<void(DataTable&)>& read_keys) {
    read_with_bases(file, read_keys, 0);
}

}  // namespace layersim
