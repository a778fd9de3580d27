#include "sim/walk/resource_cache.hpp"

#include <algorithm>

#include "calibration/coefficients/calibration_file.hpp"
#include "hardware/gpu_file.hpp"
#include "sim/graph/parameters.hpp"
#include "sim/graph/resize.hpp"
#include "sim/importers/load.hpp"
#include "sim/passes/passes.hpp"
#include "sim/passes/python_references.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

constexpr std::size_t kMaxNetworks = 64;
constexpr std::size_t kMaxDevices = 256;

template <class Entry>
Entry& insert_entry(std::deque<Entry>& entries, Entry entry, std::size_t limit) {
    if (entries.size() == limit) entries.pop_back();
    return entries.emplace_front(std::move(entry));
}

SharedNetwork make_loaded_network(const std::shared_ptr<const Network>& network) {
    return std::make_shared<const LoadedNetwork>(
        LoadedNetwork{network, count_parameters(*network).trainable_count(), find_last_references(*network)});
}

/// The calibration's release, where the scenario names none and that release is meant for such work. Otherwise null.
const SoftwareStack* select_calibrated_software(const Calibration& calibration, const Scenario& scenario,
                                                const Gpu& gpu, std::string_view default_framework) {
    if (!scenario.framework.empty()) return nullptr;
    const SoftwareStack* software = find_calibrated_software(calibration, gpu, default_framework);
    const bool is_suitable = software != nullptr && !software->is_library &&
                             software->is_serving_engine == scenario.generate.has_value() &&
                             (software->supports_training || scenario.mode != Mode::training);
    return is_suitable ? software : nullptr;
}

LoadedDevice load_device(const Scenario& scenario) {
    std::optional<Calibration> calibration;
    if (!scenario.calibration.empty()) calibration = load_calibration(scenario.calibration);

    std::string gpu_name = scenario.gpu;
    if (gpu_name.empty() && calibration && calibration->gpus.size() == 1) gpu_name = calibration->gpus.front();
    if (gpu_name.empty()) throw UsageError("no GPU is given; add --gpu, with a name from 'sim list gpus'");
    Gpu gpu = load_gpu(gpu_name);
    if (gpu.id == "unknown" && (!calibration || std::ranges::count(calibration->gpus, gpu.id) == 0)) {
        throw InputError(
            "the GPU 'unknown' has no built-in times; fit it with 'sim calibrate PROFILE --gpu unknown -o FILE' "
            "and add --calibration FILE");
    }
    apply_gpu_overrides(scenario, gpu);

    const std::string_view default_framework =
        scenario.generate && check_gpu_support(find_software_stack("vllm", gpu), gpu) ? "vllm" : "pytorch";
    const SoftwareStack* calibrated_software =
        calibration ? select_calibrated_software(*calibration, scenario, gpu, default_framework) : nullptr;
    const SoftwareStack& software =
        calibrated_software != nullptr
            ? *calibrated_software
            : find_software_stack(scenario.framework.empty() ? default_framework : scenario.framework, gpu);
    const auto device =
        std::make_shared<Device>(make_fitted_device(std::move(gpu), software, calibration ? &*calibration : nullptr));
    if (!scenario.host.empty()) device->host = load_host(scenario.host);
    if (!calibration) return {device, {}};
    return {device, describe_applied_scopes(*calibration, *device, calibrated_software != nullptr)};
}

}  // namespace

NetworkSizes get_network_sizes(const Scenario& scenario) {
    NetworkSizes sizes{.seq_len = scenario.seq_len};
    if (!scenario.input.empty()) sizes.input = Shape(scenario.input);
    for (const AxisSize& axis : scenario.dims) sizes.dims.emplace_back(axis.name, axis.size);
    return sizes;
}

SharedNetwork ResourceCache::get_network(const Scenario& scenario) {
    const NetworkSizes sizes = get_network_sizes(scenario);
    for (const NetworkEntry& entry : networks_) {
        if (entry.name != scenario.net || entry.given != scenario.loaded_net) continue;
        const bool any_length = entry.loaded->network->info().config && entry.sizes.seq_len && sizes.seq_len;
        if (any_length ? entry.sizes.input == sizes.input && sizes.dims.empty() : entry.sizes == sizes) {
            return entry.loaded;
        }
    }
    if (!scenario.loaded_net && scenario.net.empty()) {
        throw UsageError("no network is given; add --net, with a file or a name from 'sim list nets'");
    }
    std::shared_ptr<const Network> network = scenario.loaded_net;
    if (!network) {
        network = std::make_shared<const Network>(load_network(scenario.net, sizes));
    } else if (sizes != NetworkSizes{} && !network->info().config) {
        network = std::make_shared<const Network>(resize_network(*network, sizes));
    }
    return insert_entry(networks_, {scenario.net, scenario.loaded_net, sizes, make_loaded_network(network)},
                        kMaxNetworks)
        .loaded;
}

SharedNetwork ResourceCache::get_transformer(const std::shared_ptr<const TransformerConfig>& config,
                                             const TransformerBuildOptions& run) {
    for (const TransformerEntry& entry : transformers_) {
        if (entry.run == run && entry.loaded->network->info().config == config) return entry.loaded;
    }
    return insert_entry(transformers_,
                        {run, make_loaded_network(std::make_shared<const Network>(build_transformer(config, run)))},
                        kMaxNetworks)
        .loaded;
}

SharedNetwork ResourceCache::apply_graph_passes(const SharedNetwork& source, const GraphPassOptions& options) {
    for (const GraphPassEntry& entry : graph_pass_results_) {
        if (entry.source == source && entry.options == options) return entry.result;
    }
    SharedNetwork result = source;
    for (const GraphPass pass : kGraphPasses) {
        if (std::optional<Network> rewritten = pass(*result->network, options)) {
            result = make_loaded_network(std::make_shared<const Network>(std::move(*rewritten)));
        }
    }
    return insert_entry(graph_pass_results_, {source, options, result}, kMaxNetworks).result;
}

const LoadedDevice& ResourceCache::get_device(const Scenario& scenario) {
    const bool generates = scenario.generate.has_value();
    for (const DeviceEntry& entry : devices_) {
        if (entry.gpu == scenario.gpu && entry.framework == scenario.framework && entry.generates == generates &&
            entry.mode == scenario.mode && entry.calibration == scenario.calibration &&
            entry.overrides == scenario.gpu_overrides && entry.host == scenario.host &&
            entry.gpus_per_node == scenario.gpus_per_node && entry.network_gbit_per_s == scenario.network_gbit_per_s) {
            return entry.loaded;
        }
    }
    return insert_entry(devices_,
                        {scenario.gpu, scenario.gpu_overrides, scenario.host, scenario.gpus_per_node,
                         scenario.network_gbit_per_s, scenario.framework, scenario.calibration, generates,
                         scenario.mode, load_device(scenario)},
                        kMaxDevices)
        .loaded;
}

}  // namespace layersim
