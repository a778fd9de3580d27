#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "sim/support/data_table.hpp"
#include "sim/support/embedded.hpp"

namespace layersim {

/// The data files under a directory of the project, such as "hardware/hosts/", sorted by path.
/// They are the embedded ones and those under $LAYERSIM_DATA_DIR, which replace embedded files of the same path.
std::span<const EmbeddedFile> list_data_files(std::string_view directory);

/// Calls `read_keys` on each file that the list `base` names, which are siblings of `file`, and then on `file` itself,
/// so that its keys override theirs. Throws an InputError for a key that `read_keys` does not request.
void read_data_file(const EmbeddedFile& file, const std::function<void(DataTable&)>& read_keys);

}  // namespace layersim
