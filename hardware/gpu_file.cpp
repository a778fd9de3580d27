#include "hardware/gpu_file.hpp"

#include <algorithm>
#include <cmath>

#include "hardware/driver_name.hpp"
#include "sim/support/data_files.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"
#include "sim/support/text.hpp"
#include "sim/support/toml_file.hpp"

namespace layersim {

static Names get_names(Market /*unused*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"server", "desktop"});
    return kNames;
}

static Names get_names(DramKind /*unused*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"hbm", "gddr"});
    return kNames;
}

namespace {

constexpr int kFormatVersion = 1;
constexpr std::size_t kMaxFileBytes = kMiB;
constexpr std::string_view kGpuDirectory = "hardware/gpus/";
constexpr std::string_view kSuffix = ".toml";

enum class Presence : std::uint8_t { required, optional };

/// The ranges catch a figure in the wrong unit, and leave room for hardware that does not exist yet.
struct Key {
    std::string_view name;
    double Gpu::* field;
    Presence presence;
    double min;
    double max;
    double default_value = 0;
};

constexpr auto kKeys = std::to_array<Key>({
    {"compute_capability", &Gpu::compute_capability, Presence::optional, 1, 99},
    {"sm_count", &Gpu::sm_count, Presence::required, 1, 1e4},
    {"fp32_lanes_per_sm", &Gpu::fp32_lanes_per_sm, Presence::required, 1, 4096},
    {"base_mhz", &Gpu::base_mhz, Presence::optional, 100, 2e4},
    {"boost_mhz", &Gpu::boost_mhz, Presence::required, 100, 2e4},
    {"tdp_w", &Gpu::tdp_w, Presence::required, 1, 1e5},
    {"fp32_tflops", &Gpu::fp32_tflops, Presence::required, 1e-3, 1e4},
    {"fp32_matrix_tflops", &Gpu::fp32_matrix_tflops, Presence::optional, 1e-3, 1e5},
    {"tf32_tflops", &Gpu::tf32_tflops, Presence::optional, 1e-3, 1e5},
    {"fp16_fp32acc_tflops", &Gpu::fp16_fp32acc_tflops, Presence::optional, 1e-3, 1e6},
    {"fp16_fp16acc_tflops", &Gpu::fp16_fp16acc_tflops, Presence::optional, 1e-3, 1e6},
    {"bf16_tflops", &Gpu::bf16_tflops, Presence::optional, 1e-3, 1e6},
    {"fp8_tflops", &Gpu::fp8_tflops, Presence::optional, 1e-3, 1e6},
    {"int8_tops", &Gpu::int8_tops, Presence::optional, 1e-3, 1e6},
    {"dram_gb", &Gpu::dram_gb, Presence::required, 0.1, 1e4},
    {"usable_dram_gib", &Gpu::usable_dram_gib, Presence::optional, 0.01, 1e4},
    {"dram_gb_per_s", &Gpu::dram_gb_per_s, Presence::required, 5, 1e6},
    {"l2_mib", &Gpu::l2_mib, Presence::required, 0.01, 4096},
    {"smem_per_sm_kib", &Gpu::smem_per_sm_kib, Presence::required, 16, 4096},
    {"max_warps_per_sm", &Gpu::max_warps_per_sm, Presence::required, 16, 512},
    {"max_blocks_per_sm", &Gpu::max_blocks_per_sm, Presence::optional, 1, 512, 32},
    {"registers_per_sm", &Gpu::registers_per_sm, Presence::optional, 16384, 0x1p22, 65536},
    {"link_gb_per_s_per_direction", &Gpu::link_gb_per_s_per_direction, Presence::optional, 0.1, 1e5},
    {"max_linked_gpus", &Gpu::max_linked_gpus, Presence::optional, 2, 1e6},
    {"pcie_gb_per_s_per_direction", &Gpu::pcie_gb_per_s_per_direction, Presence::optional, 0.1, 1e4, 15.75},
    {"gpus_per_node", &Gpu::gpus_per_node, Presence::optional, 1, 1e6, 8},
    {"network_gbit_per_s", &Gpu::network_gbit_per_s, Presence::optional, 0.1, 1e6, 25},
});
constexpr auto kTextKeys = std::to_array<std::string_view>(
    {"format_version", "id", "name", "aliases", "vendor", "architecture", "market", "memory"});
constexpr auto kKeyNames = [] {
    std::array<std::string_view, kKeys.size() + kTextKeys.size()> names;
    std::ranges::copy(kTextKeys, std::ranges::transform(kKeys, names.begin(), &Key::name).out);
    return names;
}();

void set_key(Gpu& gpu, const Key& key, double value) {
    const bool absent = value == 0 && key.presence == Presence::optional && key.default_value == 0;
    const bool in_range = value >= key.min && value <= key.max;
    if (!absent && !in_range) {
        throw InputError("{} is {:g}, but must be from {:g} to {:g}; check its unit", key.name, value, key.min,
                         key.max);
    }
    gpu.*key.field = value;
}

double compute_simt_tflops(const Gpu& gpu) { return 2 * gpu.sm_count * gpu.fp32_lanes_per_sm * gpu.boost_mhz * 1e-6; }

void read_key(Gpu& gpu, const TomlFile& file, std::string_view key_text, const toml::node& node) {
    const auto index = find_name(key_text, kKeyNames);
    if (!index) file.fail(node, format_unknown_name("key", key_text, kKeyNames));
    const std::string_view key = kKeyNames[*index];
    const double number = *index < kKeys.size() ? file.number(node, key) : 0;
    const std::string enumerator = key == "vendor" || key == "market" || key == "memory" ? file.text(node, key) : "";
    try {
        if (*index < kKeys.size()) set_key(gpu, kKeys[*index], number);
        if (key == "vendor") gpu.vendor = parse_enum<Vendor>(key, enumerator);
        if (key == "market") gpu.market = parse_enum<Market>(key, enumerator);
        if (key == "memory") gpu.memory = parse_enum<DramKind>(key, enumerator);
    } catch (const InputError& error) {
        file.fail(node, error.what());
    }
    if (key == "id") gpu.id = file.text(node, key);
    if (key == "name") gpu.name = file.text(node, key);
    if (key == "architecture") gpu.architecture = file.text(node, key);
    if (key != "aliases") return;
    for (const toml::node& alias : file.array(node, key)) gpu.aliases.push_back(file.text(alias, key));
}

void check_required_keys(const Gpu& gpu, const std::string& path) {
    std::vector<std::string_view> missing;
    if (gpu.architecture.empty()) missing.emplace_back("architecture");
    if (gpu.vendor == Vendor::nvidia && gpu.compute_capability == 0) missing.emplace_back("compute_capability");
    for (const Key& key : kKeys) {
        if (key.presence == Presence::required && gpu.*key.field == 0) missing.push_back(key.name);
    }
    if (!missing.empty()) throw InputError("{}: add the missing {} from the spec sheet", path, join_strings(missing));

    // Vendors quote the peak at slightly different clocks, but a factor of 1.5 is a wrong figure.
    constexpr double kMaxMismatch = 1.5;
    const double ratio = gpu.fp32_tflops / compute_simt_tflops(gpu);
    if (std::max(ratio, 1 / ratio) > kMaxMismatch) {
        throw InputError(
            "{}: fp32_tflops is {:g}, but 2 x sm_count x fp32_lanes_per_sm x boost_mhz gives {:.3g}; "
            "correct one of them",
            path, gpu.fp32_tflops, compute_simt_tflops(gpu));
    }
}

/// The names of a vendor's architectures.
std::vector<std::string_view> list_architecture_names(Vendor vendor) {
    std::vector<std::string_view> names;
    for (const Architecture* architecture : load_architectures()) {
        if (architecture->vendor == vendor && !std::ranges::contains(names, architecture->name)) {
            names.emplace_back(architecture->name);
        }
    }
    return names;
}

/// Sets `gpu.features`. The architecture selects fitted coefficients too, so a wrong one is an error.
void resolve_architecture(Gpu& gpu, const std::string& path) {
    gpu.features = gpu.vendor == Vendor::nvidia ? &find_nvidia_architecture(gpu.compute_capability)
                                                : find_named_architecture(gpu.architecture);
    if (gpu.features != nullptr && gpu.features->vendor == gpu.vendor &&
        is_same_name(gpu.architecture, gpu.features->name)) {
        gpu.architecture = gpu.features->name;
        return;
    }
    if (gpu.vendor == Vendor::nvidia) {
        throw InputError(
            "{}: architecture is '{}', but that of compute_capability {:.1f} is '{}'; correct one of them, "
            "or describe a new generation in a data file",
            path, make_excerpt(gpu.architecture), gpu.compute_capability, gpu.features->name);
    }
    throw InputError(
        "{}: architecture is '{}', but those of vendor {} are {}; name one of them, "
        "or describe a new generation in a data file",
        path, make_excerpt(gpu.architecture), get_name(gpu.vendor), join_strings(list_architecture_names(gpu.vendor)));
}

/// For a file without `usable_dram_gib`. Inline ECC takes a sixteenth of the memory, and the driver up to 2% more.
double estimate_usable_dram_gib(const Gpu& gpu) {
    constexpr double kEccFraction = 15.0 / 16;
    constexpr double kDriverFraction = 0.98;
    // No card is sold with a fractional size, so that is already the driver's figure.
    if (gpu.vendor == Vendor::cpu || gpu.dram_gb != std::floor(gpu.dram_gb)) return gpu.dram_gb;
    return gpu.dram_gb * (gpu.has_inline_ecc() ? kEccFraction : 1) * kDriverFraction;
}

/// For a file without `max_linked_gpus`. A slow link is a graphics card's bridge, and a fast one on a board within a
/// PCIe card's power is a data-center card's.
bool has_bridge(const Gpu& gpu) {
    constexpr double kMaxGraphicsBridgeGbPerS = 60;
    constexpr double kDataCenterBridgeGbPerS = 300;
    constexpr double kMaxPcieCardWatts = 350;
    const double link_gb_per_s = gpu.link_gb_per_s_per_direction;
    return (link_gb_per_s > 0 && link_gb_per_s < kMaxGraphicsBridgeGbPerS) ||
           (link_gb_per_s == kDataCenterBridgeGbPerS && gpu.tdp_w <= kMaxPcieCardWatts);
}

Gpu parse_built_in(const EmbeddedFile& file) { return parse_gpu(file.text, std::string(file.path)); }

std::optional<Gpu> find_built_in(std::string_view name) {
    std::string id = to_lower(trim_whitespace(name));
    std::ranges::replace_if(id, [](char character) { return character == '_' || character == ' '; }, '-');
    for (const EmbeddedFile& file : list_data_files(kGpuDirectory)) {
        if (file.get_stem() == id) return parse_built_in(file);
        // Searching the text first avoids parsing every file at start-up.
        if (!file.text.contains('"' + id + '"')) continue;
        if (Gpu gpu = parse_built_in(file); std::ranges::count(gpu.aliases, id) != 0) return gpu;
    }
    return std::nullopt;
}

}  // namespace

Gpu parse_gpu(std::string_view toml, const std::string& path) {
    const TomlFile file(toml, path, kFormatVersion);
    Gpu gpu{.id = get_file_stem(path)};
    for (const Key& key : kKeys) gpu.*key.field = key.default_value;
    for (const auto& [key, node] : file.root()) read_key(gpu, file, key.str(), node);
    if (gpu.name.empty()) gpu.name = gpu.id;
    check_required_keys(gpu, path);
    resolve_architecture(gpu, path);
    if (gpu.usable_dram_gib == 0) gpu.usable_dram_gib = estimate_usable_dram_gib(gpu);
    if (gpu.usable_dram_gib > gpu.dram_gb) {
        throw InputError("{}: usable_dram_gib is {:g}, but must not exceed dram_gb, which is {:g}", path,
                         gpu.usable_dram_gib, gpu.dram_gb);
    }
    if (gpu.max_linked_gpus == 0 && has_bridge(gpu)) gpu.max_linked_gpus = 2;
    return gpu;
}

Gpu load_gpu(const std::string& name_or_path) {
    if (auto gpu = find_built_in(name_or_path)) return *gpu;
    const bool is_file = file_exists(name_or_path) || name_or_path.ends_with(kSuffix);
    if (auto gpu = is_file ? std::nullopt : find_gpu_by_driver_name(name_or_path)) return *gpu;
    if (is_file || name_or_path.contains('/')) return parse_gpu(read_text(name_or_path, kMaxFileBytes), name_or_path);
    const auto suggestion = suggest_gpu_name(name_or_path);
    throw InputError("unknown GPU '{}'; {}'sim list gpus' shows the built-in ones, and any other needs a TOML file",
                     make_excerpt(name_or_path), suggestion ? format_text("did you mean '{}'? ", *suggestion) : "");
}

std::string format_gpu_file(const Gpu& gpu) {
    std::string text = format_text("format_version = {}\n", kFormatVersion);
    const auto add_string = [&](std::string_view key, std::string_view value) {
        text += format_text("{} = {}\n", key, quote_toml_string(std::string(value)));
    };
    add_string("id", gpu.id);
    add_string("name", gpu.name);
    add_string("vendor", get_name(gpu.vendor));
    add_string("architecture", gpu.architecture);
    add_string("market", get_name(gpu.market));
    add_string("memory", get_name(gpu.memory));
    text += '\n';
    for (const Key& key : kKeys) {
        if (gpu.*key.field != 0) text += format_text("{} = {:.7g}\n", key.name, gpu.*key.field);
    }
    return text;
}

std::vector<Gpu> load_built_in_gpus() {
    std::vector<Gpu> gpus;
    std::ranges::transform(list_data_files(kGpuDirectory), std::back_inserter(gpus), parse_built_in);
    return gpus;
}

Names get_gpu_keys() { return Names(kKeyNames).first(kKeys.size()); }

void override_gpu_key(Gpu& gpu, std::string_view key_name, double value, bool scale) {
    const Key& key = kKeys[require_name("GPU key", key_name, get_gpu_keys())];
    if (scale && gpu.*key.field == 0) throw InputError("{} has no {} to scale; give it a value", gpu.id, key.name);
    if (key.field == &Gpu::compute_capability && (gpu.vendor != Vendor::nvidia || value == 0)) {
        throw InputError("compute_capability cannot be {:g} on {}: every NVIDIA GPU has one, and no other does", value,
                         gpu.id);
    }
    const double dram_gb_before = gpu.dram_gb;
    const double tflops_before = compute_simt_tflops(gpu);
    const double changed = scale ? gpu.*key.field * value : value;
    set_key(gpu, key, key.field == &Gpu::sm_count ? std::round(changed) : changed);
    if (key.field == &Gpu::compute_capability) {
        gpu.features = &find_nvidia_architecture(gpu.compute_capability);
        gpu.architecture = gpu.features->name;
    }
    if (key.field == &Gpu::dram_gb) gpu.usable_dram_gib *= gpu.dram_gb / dram_gb_before;
    if (gpu.usable_dram_gib == 0) gpu.usable_dram_gib = estimate_usable_dram_gib(gpu);
    gpu.dram_gb = std::max(gpu.dram_gb, gpu.usable_dram_gib);
    const double speedup = compute_simt_tflops(gpu) / tflops_before;
    for (const Key& rate : kKeys) {
        const bool is_derived = key.field == &Gpu::fp32_lanes_per_sm
                                    ? rate.field == &Gpu::fp32_tflops
                                    : rate.name.ends_with("_tflops") || rate.name.ends_with("_tops");
        if (is_derived) gpu.*rate.field *= speedup;
    }
}

}  // namespace layersim
