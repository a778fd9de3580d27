#include "calibration/profiles/read.hpp"

#include "calibration/profiles/chunked_reader.hpp"
#include "calibration/profiles/pytorch.hpp"
#include "calibration/profiles/tables.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

constexpr std::size_t kMaxTraceBytes = 4 * kGiB;
constexpr std::size_t kMaxTableBytes = 256 * kMiB;

/// The plain table comes last, since the others have names and times too.
constexpr std::array kTableReaders{read_mlmodelscope, read_caffe, read_nsight_systems, read_nsight_compute,
                                   read_layer_times};

Profile finalize_profile(Profile profile, const std::string& path) {
    if (profile.rows.empty() && profile.kernels.empty() && profile.format != ProfileFormat::pytorch) {
        throw InputError("{}: the {} has no rows; copy or export it again", path, get_name(profile.format));
    }
    profile.path = path;
    return profile;
}

/// `read_chunk` returns an empty chunk at the end.
Profile read_trace(std::string_view chunk, const std::function<std::string_view()>& read_chunk,
                   const std::string& path) {
    TraceParser parser;
    const auto with_path_in_errors = [&](const auto& action) {
        try {
            return action();
        } catch (const InputError& error) {
            throw InputError("{}: {}", path, error.what());
        }
    };
    for (; !chunk.empty(); chunk = read_chunk()) with_path_in_errors([&] { parser.feed(chunk); });
    return finalize_profile(with_path_in_errors([&] { return make_pytorch_profile(parser.finish()); }), path);
}

void require_text(std::string_view head, const std::string& path) {
    if (trim_whitespace(head).empty()) throw InputError("{}: the file is empty; export the profile again", path);
    if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) {
        throw InputError("{}: the file is UTF-16; save it as UTF-8", path);
    }
    if (head.contains('\0')) {
        throw InputError(
            "{}: the file is binary; export a profile as text (nsys stats --format csv, ncu --csv, or "
            "export_chrome_trace in PyTorch)",
            path);
    }
}

Profile read_table(std::string_view text, const std::string& path) {
    for (const auto reader : kTableReaders) {
        if (auto profile = reader(text, path)) return finalize_profile(std::move(*profile), path);
    }
    throw InputError(
        "{}: not a profile that can be read: expected a PyTorch trace, a trtexec profile, a table from "
        "MLModelScope, CK-Caffe or Nsight, or a table with the columns name and time_us (or time_ms)",
        path);
}

/// Gathers the files of trtexec, which can come in any order.
class TrtexecFileSet {
public:
    void add(TrtexecFile kind, TextFile file) {
        if (kind == TrtexecFile::profile) {
            profiles_.push_back(std::move(file));
        } else {
            (kind == TrtexecFile::layers ? layers_ : metas_).push_back(std::move(file));
        }
    }

    void read_into(std::vector<Profile>& profiles, const ReadOptions& options) {
        for (const auto* companions : {&layers_, &metas_}) {
            if (companions->empty() || companions->size() == profiles_.size()) continue;
            throw InputError(
                "{}: the file describes an engine but holds no layer times; also name the engine's file from "
                "trtexec --exportProfile",
                companions->back().path);
        }
        for (std::size_t index = 0; index < profiles_.size(); ++index) {
            TrtexecFiles files = find_companion_files(std::move(profiles_[index]));
            if (!layers_.empty()) files.layers = std::move(layers_[index]);
            if (!metas_.empty()) files.meta = std::move(metas_[index]);
            profiles.push_back(finalize_profile(read_trtexec(files, options.batch), files.profile.path));
        }
    }

private:
    std::vector<TextFile> profiles_;
    std::vector<TextFile> layers_;
    std::vector<TextFile> metas_;
};

}  // namespace

MeasurementFiles read_measurement_files(std::span<const std::string> paths, const ReadOptions& options) {
    if (paths.empty()) throw UsageError("name a profile, such as a PyTorch trace or a table of layer times");
    MeasurementFiles files;
    TrtexecFileSet engines;
    for (const std::string& path : paths) {
        ChunkedReader reader(path, options.progress);
        const std::string_view head = strip_byte_order_mark(reader.read_chunk(kMaxTraceBytes));
        require_text(head, path);
        if (is_chrome_trace(head)) {
            files.profiles.push_back(read_trace(head, [&] { return reader.read_chunk(kMaxTraceBytes); }, path));
            continue;
        }
        TextFile file{path, ""};
        for (std::string_view chunk = head; !chunk.empty(); chunk = reader.read_chunk(kMaxTableBytes))
            file.text += chunk;
        if (const auto kind = detect_trtexec_file_kind(file.text)) {
            engines.add(*kind, std::move(file));
        } else if (options.is_benchmark_table != nullptr && options.is_benchmark_table(file.text)) {
            files.benchmark_tables.push_back(std::move(file));
        } else {
            files.profiles.push_back(read_table(file.text, path));
        }
    }
    engines.read_into(files.profiles, options);
    return files;
}

Profile read_profile(const std::string& path) { return std::move(read_measurement_files({&path, 1}).profiles.front()); }

Profile parse_profile(std::string_view text, const std::string& path) {
    text = strip_byte_order_mark(text);
    require_text(text, path);
    if (is_chrome_trace(text)) return read_trace(text, [] { return std::string_view(); }, path);
    if (detect_trtexec_file_kind(text) == TrtexecFile::profile) {
        return finalize_profile(read_trtexec({{path, std::string(text)}}), path);
    }
    return read_table(text, path);
}

bool is_pytorch_trace(std::string_view head) {
    return is_compressed(head) || is_chrome_trace(strip_byte_order_mark(head));
}

}  // namespace layersim
