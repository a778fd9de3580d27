#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "hardware/architecture.hpp"

namespace layersim {

/// Values by the numeric keys of a GPU file.
using GpuKeyValues = std::map<std::string, double, std::less<>>;

/// What a driver reports about a GPU.
struct DriverProperties {
    std::string name;
    Vendor vendor = Vendor::nvidia;
    GpuKeyValues values;
};

struct GpuDescription {
    std::string id;
    std::string file_text;
};

/// The TFLOP/s that a large matmul reaches in the type of a GPU file's rate `key`, or nullopt if none can run.
using MatmulBenchmark = std::function<std::optional<double>(std::string_view key)>;

/// The GPU file of a device. A built-in GPU keeps its own values. Any other takes those of `driver`, the rates of its
/// matrix units from `benchmark`, and the rest from the nearest built-in GPU of its architecture. `overrides` take
/// precedence in both cases.
GpuDescription describe_gpu(const DriverProperties& driver, const GpuKeyValues& overrides,
                            const MatmulBenchmark& benchmark);

}  // namespace layersim
