#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/gpu.hpp"

namespace layersim {

/// A built-in GPU by its id, an alias or its driver's name, or the TOML file at that path.
Gpu load_gpu(const std::string& name_or_path);

/// Reads and checks a GPU file's text. `path` goes into errors, and its stem is the id unless the file gives one.
Gpu parse_gpu(std::string_view toml, const std::string& path);

/// The text that `parse_gpu` reads back as this GPU, without its aliases.
std::string format_gpu_file(const Gpu& gpu);

std::vector<Gpu> load_built_in_gpus();

/// The built-in GPU that a driver's name, such as "Tesla V100-SXM2-16GB", stands for.
std::optional<Gpu> find_gpu_by_driver_name(std::string_view driver_name);

/// The numeric keys of a GPU file.
Names get_gpu_keys();

/// Sets one numeric key, or multiplies it where `scale` is true. Peak rates follow the SM count, the fp32 units and the
/// clock.
void override_gpu_key(Gpu& gpu, std::string_view key, double value, bool scale);

}  // namespace layersim
