#include "calibration/profiles/chunked_reader.hpp"

#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "sim/support/error.hpp"
#include "sim/support/files.hpp"

namespace layersim {
namespace {

/// Small enough to stay in the CPU's cache between the passes over it.
constexpr unsigned kChunkBytes = 512 * kKiB;
/// Traces compress 10 to 30 times. A decompression bomb has a ratio of 1,000 or more, and is rejected before the size
/// limit.
constexpr std::size_t kMaxCompressionRatio = 200;
constexpr std::size_t kMinBytesForRatioCheck = 512 * kMiB;

/// A zstd file starts with a data frame or, if pzstd wrote it, with a skippable frame.
bool is_zstd(std::string_view head) {
    return head.starts_with("\x28\xB5\x2F\xFD") || head.starts_with("\x50\x2A\x4D\x18");
}

}  // namespace

bool is_compressed(std::string_view head) { return head.starts_with("\x1F\x8B") || is_zstd(head); }

ChunkedReader::ChunkedReader(std::string path, Progress progress)
    : path_(std::move(path)),
      progress_(std::move(progress)),
      file_(gzopen(path_.c_str(), "rb"), gzclose),
      zstd_(nullptr, ZSTD_freeDCtx) {
    if (!file_) {
        throw InputError("{}: cannot read the file ({}); check the path", path_,
                         std::generic_category().message(errno));
    }
    if (is_directory(path_)) throw InputError("{}: the path is a directory; name a file in it", path_);
    if (struct stat status{}; stat(path_.c_str(), &status) == 0) {
        stored_bytes_ = static_cast<std::size_t>(status.st_size);
    }
    gzbuffer(file_.get(), kChunkBytes / 4);
    buffer_.resize(kChunkBytes);
}

std::string_view ChunkedReader::read_chunk(std::size_t limit_bytes) {
    std::string_view chunk = zstd_ ? decompress_zstd() : read_with_zlib(buffer_);
    if (read_bytes_ == 0 && !zstd_ && is_zstd(chunk)) {
        zstd_.reset(ZSTD_createDCtx());
        compressed_buffer_ = buffer_;
        compressed_input_ = {compressed_buffer_.data(), chunk.size()};
        chunk = decompress_zstd();
    }
    read_bytes_ += chunk.size();
    check_limits(limit_bytes);
    if (progress_ && stored_bytes_ > kChunkBytes) {
        progress_("Reading", static_cast<double>(gzoffset(file_.get())) / static_cast<double>(stored_bytes_));
    }
    return chunk;
}

// zlib passes a file that is not gzip through unchanged.
std::string_view ChunkedReader::read_with_zlib(std::string& buffer) {
    const int size = gzread(file_.get(), buffer.data(), kChunkBytes);
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) {
        throw InputError("{}: cannot read the file ({}); check the path", path_,
                         std::generic_category().message(errno));
    }
    if (status != Z_OK) {
        throw InputError("{}: the gzip file is {}; copy it again", path_,
                         status == Z_BUF_ERROR ? "truncated" : "corrupt");
    }
    return {buffer.data(), static_cast<std::size_t>(size)};
}

std::string_view ChunkedReader::decompress_zstd() {
    ZSTD_outBuffer output{buffer_.data(), buffer_.size(), 0};
    while (output.pos < output.size) {
        if (compressed_input_.empty()) compressed_input_ = read_with_zlib(compressed_buffer_);
        if (compressed_input_.empty() && is_frame_complete_) break;
        ZSTD_inBuffer input{compressed_input_.data(), compressed_input_.size(), 0};
        const std::size_t previous_size = output.pos;
        const std::size_t status = ZSTD_decompressStream(zstd_.get(), &output, &input);
        if (ZSTD_isError(status) != 0) {
            throw InputError("{}: cannot decompress the zstd file ({}); copy it again, or decompress it with zstd -d",
                             path_, ZSTD_getErrorName(status));
        }
        is_frame_complete_ = status == 0;
        if (input.size == 0 && output.pos == previous_size && !is_frame_complete_) {
            throw InputError("{}: the zstd file is truncated; copy it again", path_);
        }
        compressed_input_.remove_prefix(input.pos);
    }
    return {buffer_.data(), output.pos};
}

void ChunkedReader::check_limits(std::size_t limit_bytes) const {
    if (std::max(read_bytes_, stored_bytes_) > limit_bytes) {
        throw InputError("{}: the content exceeds the limit of {} MiB; record a shorter run", path_,
                         limit_bytes / kMiB);
    }
    if (read_bytes_ > kMinBytesForRatioCheck && stored_bytes_ > 0 &&
        read_bytes_ > kMaxCompressionRatio * static_cast<std::size_t>(gzoffset(file_.get()))) {
        throw InputError("{}: the compression ratio exceeds the limit of {}; decompress the file first", path_,
                         kMaxCompressionRatio);
    }
}

}  // namespace layersim
