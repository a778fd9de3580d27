#pragma once

#include <string>
#include <vector>

#include "calibration/measurements/sample.hpp"

namespace layersim {

/// One measured table of the built-in fit.
struct Dataset {
    std::string name;
    std::vector<Sample> samples;
    /// For a profile of one step, how many of the first samples are its layers. Their sum may follow them.
    std::size_t layer_count = 0;
};

struct DataDirectories {
    std::string shared = "../shared";
    std::string timm = "build/timm";
};

/// The tables whose names contain any of `filters`, or all of them, weighted for the fit.
std::vector<Dataset> load_datasets(const DataDirectories& directories, const std::vector<std::string>& filters);

}  // namespace layersim
