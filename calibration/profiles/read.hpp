#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "calibration/profiles/profile.hpp"
#include "calibration/profiles/trtexec.hpp"
#include "sim/support/parallel.hpp"

namespace layersim {

struct ReadOptions {
    std::optional<std::int64_t> batch;  ///< For a profile with a dynamic batch size.
    Progress progress;
    /// Identifies the tables that are not profiles, which the caller reads itself.
    bool (*is_benchmark_table)(std::string_view text) = nullptr;
};

/// The files of one command, plain or compressed. Each format is detected from the content.
struct MeasurementFiles {
    std::vector<Profile> profiles;
    std::vector<TextFile> benchmark_tables;
};

/// A trtexec layer file goes with the trtexec profile that is named next to it.
MeasurementFiles read_measurement_files(std::span<const std::string> paths, const ReadOptions& options = {});

Profile read_profile(const std::string& path);

/// A profile of any format from its text. `path` goes into errors.
Profile parse_profile(std::string_view text, const std::string& path);

/// True for the first bytes of a PyTorch trace, and of any gzip or zstd file.
bool is_pytorch_trace(std::string_view head);

}  // namespace layersim
