#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "calibration/profiles/profile.hpp"

// The readers of profiles that are tables. Each gives nothing for text that lacks its header, and throws an InputError
// for text that has the header and is damaged.

namespace layersim {

/// "Layer Information", "GPU Kernel Information" and "GPU Kernel Information Aggregated by Layer".
std::optional<Profile> read_mlmodelscope(std::string_view text, const std::string& path);

/// CK-Caffe's table of `caffe time`, with a cell or a row on each line.
std::optional<Profile> read_caffe(std::string_view text, const std::string& path);

/// The kernel summary or the GPU trace of `nsys stats`.
std::optional<Profile> read_nsight_systems(std::string_view text, const std::string& path);

/// `ncu --csv`, with a row or a column for each metric.
std::optional<Profile> read_nsight_compute(std::string_view text, const std::string& path);

/// Layer names and times, and perhaps types, passes and input shapes.
std::optional<Profile> read_layer_times(std::string_view text, const std::string& path);

}  // namespace layersim
