#include "sim/commands/list.hpp"

#include "sim/graph/parameters.hpp"
#include "sim/importers/huggingface/config.hpp"
#include "sim/importers/load.hpp"
#include "sim/report/views/list_view.hpp"
#include "sim/scenario/quantity.hpp"
#include "sim/support/error.hpp"
#include "sim/walk/resource_cache.hpp"
#include "sim/zoo/built_in.hpp"

namespace layersim {
namespace {

Table list_networks() {
    std::vector<NetworkSummary> networks;
    for (const Names names : {get_built_in_network_names(), get_built_in_transformer_names()}) {
        for (const std::string_view name : names) {
            const Network network = load_network(std::string(name));
            const Shape& input = network.shape(0);
            networks.push_back({name,
                                network.info().transformer ? "transformer" : "cnn",
                                count_parameters(network).trainable_count(),
                                {input.begin() + 1, input.end()}});
        }
    }
    return make_network_table(std::move(networks));
}

Table list_coefficients(const Scenario& scenario) {
    const auto device = scenario == Scenario{} ? nullptr : ResourceCache().get_device(scenario).device;
    return make_coefficient_table(device.get());
}

constexpr auto kTopics =
    std::to_array<std::string_view>({"nets", "gpus", "hosts", "frameworks", "algorithms", "coefficients"});
constexpr std::array kFixedTables{list_networks, make_gpu_table, make_host_table, make_framework_table,
                                  make_algorithm_table};

}  // namespace

Names get_list_topics() { return kTopics; }

Report run_list_command(std::string_view topic, const Scenario& scenario) {
    const std::size_t index = parse_choice("topic", topic, kTopics);
    const bool is_fixed = index < kFixedTables.size();
    if (is_fixed && scenario != Scenario{}) {
        throw UsageError("--gpu, --framework and --calibration apply only to coefficients");
    }
    Table table = is_fixed ? kFixedTables.at(index)() : list_coefficients(scenario);
    table.show_all_rows = true;
    return {.sections = {std::move(table)}};
}

}  // namespace layersim
