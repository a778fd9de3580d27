#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "sim/support/units.hpp"

namespace layersim {

/// The first bytes of a regular file, which can then be opened again by the reader for its format.
std::string read_file_prefix(const std::string& path, std::size_t byte_count);

/// The UTF-8 text of a file or a pipe, without its byte-order mark.
std::string read_text(const std::string& path, std::size_t limit_bytes);
std::string_view strip_byte_order_mark(std::string_view text);

/// Replaces the file in one step: a failure or an interrupt leaves the old one whole and no temporary file.
void write_atomically(const std::string& path, std::string_view content);

/// Whether both paths name one existing file, through links too.
bool is_same_file(const std::string& left, const std::string& right);
bool file_exists(const std::string& path);
bool is_directory(const std::string& path);
/// "nets/resnet.onnx" gives "resnet.onnx" and "resnet".
std::string get_file_name(const std::string& path);
std::string get_file_stem(const std::string& path);

}  // namespace layersim
