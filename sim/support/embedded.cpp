#include "sim/support/embedded.hpp"

#include <algorithm>
#include <stdexcept>

#include "sim/support/format.hpp"

namespace layersim {

std::string_view EmbeddedFile::get_stem() const {
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return name.substr(0, name.rfind('.'));
}

std::span<const EmbeddedFile> list_embedded_files(std::string_view prefix) {
    const auto get_prefix = [&](const EmbeddedFile& file) { return file.path.substr(0, prefix.size()); };
    return std::ranges::equal_range(list_embedded_files(), prefix, {}, get_prefix);
}

std::string_view get_embedded_text(std::string_view path) {
    const auto files = list_embedded_files(path);
    if (files.empty() || files.front().path != path) throw std::logic_error(format_text("'{}' is not embedded", path));
    return files.front().text;
}

}  // namespace layersim
