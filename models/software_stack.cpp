#include "models/software_stack.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>
#include <tuple>

#include "sim/support/data_files.hpp"
#include "sim/support/error.hpp"
#include "sim/support/format.hpp"

namespace layersim {

static Names get_names(Fusion /*fusion*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"none", "add_relu", "epilogue", "compiler"});
    return kNames;
}

static Names get_names(Tf32Default /*tf32*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"nothing", "convolutions", "everything"});
    return kNames;
}

static Names get_names(LayoutPolicy /*policy*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"requested", "by_flops", "tensor_cores"});
    return kNames;
}

static Names get_names(MemoryBudget /*budget*/) {
    static constexpr auto kNames =
        std::to_array<std::string_view>({"tensors", "tensors_and_graphs", "weights_and_cache", "free_memory"});
    return kNames;
}

namespace {

constexpr std::string_view kSoftwareDirectory = "models/software/";

void read_libraries(DataTable& table, LibraryVersions& libraries) {
    table.read("cudnn", libraries.cudnn);
    table.read("cublas", libraries.cublas);
    table.read("nccl", libraries.nccl);
    table.read("flash_attention", libraries.flash_attention);
    table.reject_unknown_keys();
}

void read_stack_keys(DataTable& table, SoftwareStack& stack) {
    table.read("fitted_version", stack.fitted_version);
    if (auto libraries = table.read_table("libraries")) read_libraries(*libraries, stack.libraries);

    const std::vector<std::size_t> vendors = table.read_choices("vendors", get_names(Vendor{}));
    if (table.contains("vendors")) stack.vendors.clear();
    for (const std::size_t vendor : vendors) stack.vendors.push_back(static_cast<Vendor>(vendor));
    table.read("min_compute_capability", stack.min_compute_capability, 0, 99);
    table.read("is_library", stack.is_library);
    table.read("supports_training", stack.supports_training);
    table.read("is_serving_engine", stack.is_serving_engine);
    table.read("dispatch_us", stack.dispatch_us, 0.001, 1000);

    table.read("memory_budget", stack.memory_budget);
    table.read("gpu_memory_utilization", stack.gpu_memory_utilization, 0.01, 1);
    table.read("max_batched_tokens", stack.max_batched_tokens, 1, 1e9);

    table.read("fusion", stack.fusion);
    table.read("tf32", stack.tf32);
    table.read("layout_policy", stack.layout_policy);
    table.read("runs_python_modules", stack.runs_python_modules);
    table.read("fuses_attention", stack.fuses_attention);
    table.read("fused_attention_needs_4d", stack.fused_attention_needs_4d);
    table.read("upcasts_unfused_attention", stack.upcasts_unfused_attention);
    table.read("masks_sliding_window", stack.masks_sliding_window);
    table.read("max_pool_saves_indices", stack.max_pool_saves_indices);
    table.read("fills_before_padding", stack.fills_before_padding);
    table.read("elides_concat", stack.elides_concat);
    table.read("keeps_int8_activations", stack.keeps_int8_activations);
    table.read("accumulates_gradients", stack.accumulates_gradients);
    table.read("has_fused_optimizer", stack.has_fused_optimizer);
    table.read("has_multi_tensor_optimizer", stack.has_multi_tensor_optimizer);

    table.read("conv_policy", stack.conv_policy);
    table.read("replaces_small_fft", stack.replaces_small_fft);
    table.read("pads_conv_channels", stack.pads_conv_channels);
    table.read("has_native_depthwise", stack.has_native_depthwise);
    table.read("uses_blocked_layouts", stack.uses_blocked_layouts);
    table.read("accumulates_in_fp16", stack.accumulates_in_fp16);

    table.read("calls_cudnn_layers", stack.calls_cudnn_layers);
    table.read("generates_kernels", stack.generates_kernels);
    table.read("has_adaptive_pooling", stack.has_adaptive_pooling);
    table.read("has_fused_rms_norm", stack.has_fused_rms_norm);
    table.read("has_wide_loads", stack.has_wide_loads);
    table.read("has_scalar_token_kernels", stack.has_scalar_token_kernels);
}

/// A file NAME@VERSION.toml. The other files of the directory are only bases.
struct ReleaseFile {
    std::string_view name;
    Version version;
    const EmbeddedFile* file = nullptr;
};

/// By name, and then oldest first. No file is parsed for this.
std::vector<ReleaseFile> list_release_files() {
    std::vector<ReleaseFile> releases;
    for (const EmbeddedFile& file : list_data_files(kSoftwareDirectory)) {
        const std::string_view id = file.get_stem();
        const std::size_t separator = id.find('@');
        if (separator == std::string_view::npos) continue;
        const auto version = parse_version(id.substr(separator + 1));
        if (!version) throw InputError("{}: the file's name has no version; rename it as in vllm@0.14.toml", file.path);
        releases.push_back({id.substr(0, separator), *version, &file});
    }
    std::ranges::sort(releases, {}, [](const ReleaseFile& release) { return std::tie(release.name, release.version); });
    return releases;
}

std::span<const ReleaseFile> get_release_files() {
    static const std::vector<ReleaseFile> releases = list_release_files();
    return releases;
}

/// The releases of one framework.
std::span<const ReleaseFile> find_release_files(std::string_view name) {
    const auto releases = get_release_files();
    auto names = releases | std::views::transform(&ReleaseFile::name) | std::ranges::to<std::vector>();
    names.erase(std::ranges::unique(names).begin(), names.end());
    return std::ranges::equal_range(releases, names[require_name("framework", name, names)], {}, &ReleaseFile::name);
}

/// The stack of one version, with the keys of `release`. Each is parsed once.
const SoftwareStack& load_version(const ReleaseFile& release, const Version& version) {
    static std::mutex mutex;
    static std::map<std::pair<std::string_view, Version>, SoftwareStack> loaded;
    const std::scoped_lock lock(mutex);
    const std::pair key(release.name, version);
    if (const auto found = loaded.find(key); found != loaded.end()) return found->second;
    SoftwareStack stack{.name = std::string(release.name),
                        .version = format_version(version),
                        .described_version = format_version(release.version)};
    stack.fitted_version = stack.described_version;
    read_data_file(*release.file, [&](DataTable& table) { read_stack_keys(table, stack); });
    return loaded.emplace(key, std::move(stack)).first->second;
}

const SoftwareStack& load_release(const ReleaseFile& release) { return load_version(release, release.version); }

}  // namespace

std::expected<void, std::string> check_gpu_support(const SoftwareStack& software, const Gpu& gpu) {
    if (!software.vendors.empty() && !std::ranges::contains(software.vendors, gpu.vendor)) {
        std::vector<std::string_view> names;
        names.reserve(software.vendors.size());
        for (const Vendor vendor : software.vendors) names.push_back(get_name(vendor));
        return std::unexpected(format_text("{} runs only on {} devices, and the vendor of {} is {}", software.name,
                                           join_strings(names, " and "), gpu.id, get_name(gpu.vendor)));
    }
    if (gpu.vendor == Vendor::nvidia && gpu.compute_capability < software.min_compute_capability) {
        return std::unexpected(format_text("{} needs compute capability {:.1f}, and {} has {:.1f}", software.release(),
                                           software.min_compute_capability, gpu.id, gpu.compute_capability));
    }
    return {};
}

std::span<const SoftwareStack> load_software_stacks() {
    static const auto stacks =
        get_release_files() | std::views::transform(load_release) | std::ranges::to<std::vector>();
    return stacks;
}

const SoftwareStack& find_software_stack(std::string_view name_and_version) {
    const std::size_t separator = name_and_version.find('@');
    const auto releases = find_release_files(name_and_version.substr(0, separator));
    if (separator == std::string_view::npos) return load_release(releases.back());

    const std::string_view text = name_and_version.substr(separator + 1);
    const auto version = parse_version(text);
    if (!version) {
        throw InputError("the version of framework '{}' is not a release number; write one such as {}",
                         make_excerpt(name_and_version), releases.back().file->get_stem());
    }
    const auto later = std::ranges::upper_bound(releases, *version, {}, &ReleaseFile::version);
    return load_version(later == releases.begin() ? *later : *std::prev(later), *version);
}

const SoftwareStack& find_software_stack(std::string_view name_and_version, const Gpu& gpu) {
    if (name_and_version.contains('@')) return find_software_stack(name_and_version);
    const auto releases = find_release_files(name_and_version);
    const auto newest_supported = std::ranges::find_if(releases | std::views::reverse, [&](const ReleaseFile& release) {
        return check_gpu_support(load_release(release), gpu).has_value();
    });
    return load_release(newest_supported == releases.rend() ? releases.front() : *newest_supported);
}

}  // namespace layersim
