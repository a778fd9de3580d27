#pragma once

#include <span>
#include <string_view>

// The data files that are compiled into the program. `embedded_files.cpp.in` defines the list.

namespace layersim {

struct EmbeddedFile {
    std::string_view path;  ///< From the project's root, such as "hardware/gpus/t4.toml".
    std::string_view text;

    /// The file name without its directory and extension, such as "t4".
    [[nodiscard]] std::string_view get_stem() const;
};

/// Every file, sorted by path.
std::span<const EmbeddedFile> list_embedded_files();
/// The files whose path starts with `prefix`, such as "hardware/gpus/".
std::span<const EmbeddedFile> list_embedded_files(std::string_view prefix);
std::string_view get_embedded_text(std::string_view path);

}  // namespace layersim
