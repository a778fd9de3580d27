#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "calibration/profiles/profile.hpp"

namespace layersim {

struct TextFile {
    std::string path;
    std::string text;
};

/// What `trtexec` wrote for one engine.
struct TrtexecFiles {
    TextFile profile;                ///< --exportProfile
    std::optional<TextFile> layers;  ///< --exportLayerInfo
    std::optional<TextFile> meta;    ///< The device and the end-to-end time.
};

enum class TrtexecFile : std::uint8_t { profile, layers, meta };

std::optional<TrtexecFile> detect_trtexec_file_kind(std::string_view text);

/// The profile and the files in its directory whose names have "layers", "graph" or "meta" instead of "profile".
TrtexecFiles find_companion_files(TextFile profile);

/// `batch` replaces the first axis of an engine with dynamic shapes.
Profile read_trtexec(const TrtexecFiles& files, std::optional<std::int64_t> batch = {});

}  // namespace layersim
