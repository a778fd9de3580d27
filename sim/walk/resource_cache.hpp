#pragma once

#include <deque>
#include <memory>

#include "calibration/coefficients/calibration.hpp"
#include "sim/importers/huggingface/builder.hpp"
#include "sim/passes/options.hpp"
#include "sim/scenario/scenario.hpp"

namespace layersim {

/// The sizes that a network is loaded at. The batch is not among them, as it can change afterwards.
NetworkSizes get_network_sizes(const Scenario& scenario);

struct LoadedNetwork {
    std::shared_ptr<const Network> network;
    double parameters = 0;
    std::vector<LayerId> last_references;
};

using SharedNetwork = std::shared_ptr<const LoadedNetwork>;

struct LoadedDevice {
    std::shared_ptr<const Device> device;
    std::string calibration_note;
};

/// Loads what scenarios name, and keeps the most recent of each kind.
class ResourceCache {
public:
    /// A transformer may come at any length: `get_transformer` builds the graph that runs.
    SharedNetwork get_network(const Scenario& scenario);
    SharedNetwork get_transformer(const std::shared_ptr<const TransformerConfig>& config,
                                  const TransformerBuildOptions& run);
    /// The network after `kGraphPasses`.
    SharedNetwork apply_graph_passes(const SharedNetwork& source, const GraphPassOptions& options);
    /// The reference lasts until the next call.
    const LoadedDevice& get_device(const Scenario& scenario);

private:
    struct NetworkEntry {
        std::string name;
        std::shared_ptr<const Network> given;
        NetworkSizes sizes;
        SharedNetwork loaded;
    };
    struct TransformerEntry {
        TransformerBuildOptions run;
        SharedNetwork loaded;
    };
    struct GraphPassEntry {
        SharedNetwork source;
        GraphPassOptions options;
        SharedNetwork result;
    };
    struct DeviceEntry {
        std::string gpu;
        std::vector<GpuOverride> overrides;
        std::string host;
        std::optional<std::int64_t> gpus_per_node;
        std::optional<double> network_gbit_per_s;
        std::string framework;
        std::string calibration;
        bool generates = false;
        Mode mode = Mode::inference;
        LoadedDevice loaded;
    };

    std::deque<NetworkEntry> networks_;
    std::deque<TransformerEntry> transformers_;
    std::deque<GraphPassEntry> graph_pass_results_;
    std::deque<DeviceEntry> devices_;
};

}  // namespace layersim
