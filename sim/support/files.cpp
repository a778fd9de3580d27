#include "sim/support/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "sim/support/error.hpp"

namespace layersim {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
    void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::string describe_errno() { return std::generic_category().message(errno); }

void check_size(const std::string& path, std::size_t size_bytes, std::size_t limit_bytes) {
    if (size_bytes > limit_bytes) {
        throw InputError("{}: larger than the limit of {} MiB for this kind of file", path, limit_bytes / kMiB);
    }
}

struct OpenFile {
    File file;
    struct stat status{};
};

OpenFile open_for_reading(const std::string& path) {
    OpenFile opened{.file = File(std::fopen(path.c_str(), "rb"))};
    if (!opened.file || fstat(fileno(opened.file.get()), &opened.status) != 0) {
        throw InputError("{}: cannot read the file ({}); check the path", path, describe_errno());
    }
    if (S_ISDIR(opened.status.st_mode)) throw InputError("{}: the path is a directory; name a file in it", path);
    return opened;
}

/// Blocks termination signals until the temporary file is renamed or removed.
class DeferredSignals {
public:
    DeferredSignals() {
        sigset_t deferred;
        sigemptyset(&deferred);
        for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGXFSZ}) sigaddset(&deferred, signal);
        pthread_sigmask(SIG_BLOCK, &deferred, &previous_);
    }
    ~DeferredSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }
    DeferredSignals(const DeferredSignals&) = delete;
    DeferredSignals& operator=(const DeferredSignals&) = delete;

private:
    sigset_t previous_{};
};

bool write_all(std::FILE* file, std::string_view content) {
    return file != nullptr && (content.empty() || std::fwrite(content.data(), content.size(), 1, file) == 1) &&
           std::fflush(file) == 0;
}

[[noreturn]] void throw_write_error(const std::string& path, const std::string& reason) {
    throw InputError("{}: cannot write the file ({}); check the directory and its free space", path, reason);
}

}  // namespace

std::string read_file_prefix(const std::string& path, std::size_t byte_count) {
    const OpenFile opened = open_for_reading(path);
    if (!S_ISREG(opened.status.st_mode))
        throw InputError("{}: not a regular file; save the data to a file first", path);
    std::string head(byte_count, '\0');
    head.resize(std::fread(head.data(), 1, byte_count, opened.file.get()));
    return head;
}

std::string read_text(const std::string& path, std::size_t limit_bytes) {
    const OpenFile opened = open_for_reading(path);
    check_size(path, static_cast<std::size_t>(opened.status.st_size), limit_bytes);
    std::string text;
    text.reserve(static_cast<std::size_t>(opened.status.st_size));
    std::array<char, 16 * kKiB> chunk{};
    while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), opened.file.get())) {
        check_size(path, text.size() + count, limit_bytes);
        text.append(chunk.data(), count);
    }
    if (std::ferror(opened.file.get()) != 0) throw InputError("{}: cannot read the file ({})", path, describe_errno());
    text.erase(0, text.size() - strip_byte_order_mark(text).size());
    return text;
}

std::string_view strip_byte_order_mark(std::string_view text) {
    constexpr std::string_view kMark = "\xEF\xBB\xBF";
    return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

void write_atomically(const std::string& path, std::string_view content) {
    std::error_code ignored;
    const fs::file_status old = fs::status(path, ignored);
    if (fs::exists(old) && !fs::is_regular_file(old)) {  // a rename would replace /dev/stdout itself
        if (!write_all(File(std::fopen(path.c_str(), "wb")).get(), content)) throw_write_error(path, describe_errno());
        return;
    }
    const std::string target = fs::exists(old) ? fs::canonical(path, ignored).string() : path;
    const std::string temporary = format_text("{}.{}.tmp", target, getpid());
    const DeferredSignals deferred;
    const File file(std::fopen(temporary.c_str(), "wbx"));
    if (!file) throw_write_error(path, describe_errno());
    if (fs::exists(old)) fs::permissions(temporary, old.permissions(), ignored);
    if (!write_all(file.get(), content) || fsync(fileno(file.get())) != 0 ||
        std::rename(temporary.c_str(), target.c_str()) != 0) {
        const std::string reason = describe_errno();
        fs::remove(temporary, ignored);
        throw_write_error(path, reason);
    }
}

bool is_same_file(const std::string& left, const std::string& right) {
    std::error_code ignored;
    return fs::equivalent(left, right, ignored);
}

bool file_exists(const std::string& path) {
    std::error_code ignored;
    return fs::exists(path, ignored);
}

bool is_directory(const std::string& path) {
    std::error_code ignored;
    return fs::is_directory(path, ignored);
}

std::string get_file_name(const std::string& path) { return fs::path(path).filename().string(); }

std::string get_file_stem(const std::string& path) { return fs::path(path).stem().string(); }

}  // namespace layersim
