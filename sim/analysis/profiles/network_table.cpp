#include "sim/analysis/profiles/network_table.hpp"

#include <algorithm>
#include <cctype>

#include "calibration/profiles/cells.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/parallel.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {
namespace {

constexpr auto kNetworkColumnAliases = std::to_array<ColumnAliases>({
    {"net", "network model model_name"},
    {"gpu", "device gpu_name"},
    {"batch", "batch_size batchsize bs micro_batch micro_batch_size"},
    {"dtype", "precision data_type datatype"},
    {"layout", "memory_format data_format"},
    {"seq_len", "seqlen seq_length sequence_length input_len input_length input_tokens prompt_len prompt_tokens isl"},
    {"generate", "output_len output_length output_tokens new_tokens max_new_tokens osl"},
    {"compile", "compiled torch_compile"},
    {"cuda_graphs", "cuda_graph cudagraph cudagraphs"},
    {"data_parallel", "dp dp_size data_parallel_size"},
    {"tensor_parallel", "tp tp_size tensor_parallel_size"},
});

std::optional<CsvReader> find_network_header(std::string_view text, const std::string& path) {
    return CsvReader::open(text, path, [](CsvReader::Columns columns) {
        if (CsvReader::find(columns, "op")) return false;
        // A table of layer times may name its model too.
        return CsvReader::find(columns, "net") ||
               (find_any_column(columns, {"network", "model", "model_name"}) &&
                !find_any_column(columns, {"layer_name", "name", "layer", "node", "module"}));
    });
}

/// Applies the current row's cell in this column, if it has one.
void apply_cell(BenchmarkTable& table, std::string_view column, bool is_count, Scenario& scenario) {
    if (!table.has_value(column)) return;
    // A flag's comma separates the values of a sweep, while a table's groups digits.
    const std::optional<double> count = is_count ? table.read_number(column) : std::nullopt;
    const std::string value = count ? format_text("{:.15g}", *count) : std::string(table.read_text(column));
    apply_setting(scenario, {std::string(column), value});
}

/// The letters that a name starts with: "regnet" for regnet_y_8gf, "efficientnet" for tf_efficientnet_b4.
std::string get_network_family(const std::string& net) {
    std::string name = to_lower(get_file_stem(net));
    for (const std::string_view port : {"tf_", "legacy_", "gluon_"}) {
        if (name.starts_with(port)) name.erase(0, port.size());
    }
    name.erase(std::ranges::find_if_not(name, [](unsigned char character) { return std::isalpha(character) != 0; }),
               name.end());
    return name;
}

}  // namespace

bool is_network_table(std::string_view text) { return find_network_header(text, "").has_value(); }

BenchmarkTable open_network_table(std::string_view text, const std::string& path) {
    if (auto csv = find_network_header(text, path)) return {std::move(*csv), kNetworkColumnAliases};
    throw InputError("{}: a table of networks needs the columns net and time_ms", path);
}

std::vector<NetworkRow> read_network_rows(BenchmarkTable& table, const Scenario& base) {
    const CsvReader& csv = table.csv();
    std::vector<NetworkRow> rows;
    while (table.next()) {
        NetworkRow& row =
            rows.emplace_back(NetworkRow{base, table.read_time_us(), format_text("{}:{}", csv.path(), csv.line())});
        try {
            for (const ScenarioKey& key : get_scenario_keys()) {
                std::string column(key.name);
                std::ranges::replace(column, '-', '_');
                apply_cell(table, column, key.kind == ScenarioKey::Kind::count, row.scenario);
            }
            for (const CsvColumn& column : csv.columns()) {
                if (column.name.starts_with(kGpuKeyPrefix)) apply_cell(table, column.name, false, row.scenario);
            }
            table.check_unread_cells();
        } catch (const InputError& error) {
            table.fail(error);
        }
    }
    return rows;
}

std::vector<NetworkRow> read_network_table(std::string_view text, const std::string& path, const Scenario& base) {
    BenchmarkTable table = open_network_table(text, path);
    return read_network_rows(table, base);
}

std::vector<Sample> make_network_samples(const std::vector<NetworkRow>& rows) {
    std::vector<Sample> samples(rows.size());
    std::vector<Predictor> predictors(resolve_thread_count());
    parallel_for(rows.size(), [&](std::size_t i, std::size_t worker) {
        try {
            samples[i] = predictors[worker].sample(rows[i].scenario);
        } catch (const InputError& error) {
            throw InputError("{}: {}", rows[i].location, error.what());
        }
        samples[i].measured_us = rows[i].measured_us;
        samples[i].group = std::hash<std::string>{}(get_network_family(rows[i].scenario.net));
    });
    return samples;
}

}  // namespace layersim
