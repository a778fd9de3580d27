#include "hardware/architecture.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <optional>

#include "sim/support/data_files.hpp"
#include "sim/support/data_table.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

constexpr std::string_view kArchitectureDirectory = "hardware/architectures/";

void read_architecture_keys(DataTable& table, Architecture& architecture) {
    table.read("name", architecture.name);
    table.read("vendor", architecture.vendor);
    table.read("sm_design", architecture.sm_design);
    table.read("warp_threads", architecture.warp_threads, 1, 128);
    table.read("issue_lanes_per_sm", architecture.issue_lanes_per_sm, 1, 4096);
    table.read("shared_allocation_bytes", architecture.shared_allocation_bytes, 1, 4096);
    table.read("reserved_shared_bytes", architecture.reserved_shared_bytes, 0, 2048);
    table.read("matrix_instruction", architecture.matrix_instruction);
    table.read("has_async_copy", architecture.has_async_copy);
    table.read("is_fp32_issue_bound", architecture.is_fp32_issue_bound);
    table.read("has_switch_reduction", architecture.has_switch_reduction);
    table.read("has_channel_conflicts", architecture.has_channel_conflicts);
    table.read("has_slow_dispatch", architecture.has_slow_dispatch);
    table.read("ranks_tiles_by_padding", architecture.ranks_tiles_by_padding);
    table.read("simt_energy", architecture.simt_energy, 0.01, 10);
    table.read("tensor_core_energy", architecture.tensor_core_energy, 0.01, 10);
}

/// Parses each file once. The result lives as long as the program.
const Architecture& load_architecture(const EmbeddedFile& file) {
    static std::mutex mutex;
    static std::map<std::string_view, Architecture> loaded;
    const std::scoped_lock lock(mutex);
    if (const auto found = loaded.find(file.path); found != loaded.end()) return found->second;
    Architecture architecture;
    read_data_file(file, [&](DataTable& table) { read_architecture_keys(table, architecture); });
    if (architecture.name.empty() || architecture.sm_design.empty()) {
        throw InputError("{}: name or sm_design is missing; set both, or name a base that does", file.path);
    }
    return loaded.emplace(file.path, std::move(architecture)).first->second;
}

/// 86 for sm_86.toml, and nothing for another vendor's file.
std::optional<int> parse_sm_version(const EmbeddedFile& file) {
    constexpr std::string_view kPrefix = "sm_";
    const std::string_view id = file.get_stem();
    return id.starts_with(kPrefix) ? parse_number<int>(id.substr(kPrefix.size())) : std::nullopt;
}

}  // namespace

Names get_names(Vendor /*vendor*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"nvidia", "amd", "cpu"});
    return kNames;
}

Names get_names(MatrixInstruction /*instruction*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"none", "mma", "wgmma", "tcgen05", "mfma"});
    return kNames;
}

const Architecture& find_nvidia_architecture(double compute_capability) {
    const long requested = std::lround(compute_capability * 10);
    const auto get_rank = [&](const EmbeddedFile& file) {
        return parse_sm_version(file).transform([&](int version) { return version <= requested ? version : -version; });
    };
    const auto files = list_data_files(kArchitectureDirectory);
    return load_architecture(*std::ranges::max_element(files, {}, get_rank));
}

const Architecture* find_named_architecture(std::string_view name) {
    for (const EmbeddedFile& file : list_data_files(kArchitectureDirectory)) {
        if (!parse_sm_version(file) && is_same_name(file.get_stem(), name)) return &load_architecture(file);
    }
    return nullptr;
}

std::vector<const Architecture*> load_architectures() {
    std::vector<const Architecture*> architectures;
    for (const EmbeddedFile& file : list_data_files(kArchitectureDirectory))
        architectures.push_back(&load_architecture(file));
    return architectures;
}

}  // namespace layersim
