#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "sim/support/parallel.hpp"

struct gzFile_s;     // NOLINT(readability-identifier-naming): zlib's
struct ZSTD_DCtx_s;  // NOLINT(readability-identifier-naming): zstd's

namespace layersim {

/// True for the first bytes of a gzip or zstd file.
bool is_compressed(std::string_view head);

/// Reads a file or pipe in chunks, and decompresses gzip and zstd.
class ChunkedReader {
public:
    ChunkedReader(std::string path, Progress progress);

    /// Empty at the end, and valid until the next call. Throws an InputError once the content passes the limit.
    std::string_view read_chunk(std::size_t limit_bytes);

private:
    /// Each fills its buffer, unless the file ends first, and returns the filled part.
    std::string_view read_with_zlib(std::string& buffer);
    std::string_view decompress_zstd();
    void check_limits(std::size_t limit_bytes) const;

    std::string path_;
    Progress progress_;
    std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
    std::size_t stored_bytes_ = 0;  ///< 0 for a pipe.
    std::size_t read_bytes_ = 0;
    std::string buffer_;

    std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> zstd_;  ///< Null unless the file is zstd.
    std::string compressed_buffer_;
    std::string_view compressed_input_;  ///< The part of `compressed_buffer_` that zstd has not consumed.
    bool is_frame_complete_ = false;
};

}  // namespace layersim
