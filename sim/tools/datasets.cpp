#include "sim/tools/datasets.hpp"

#include <algorithm>
#include <map>

#include "calibration/measurements/operator_table.hpp"
#include "sim/analysis/profiles/measurement.hpp"
#include "sim/analysis/profiles/network_table.hpp"
#include "sim/support/files.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

struct DatasetSource {
    std::string_view name;
    Dataset (*read)(const DataDirectories&, const std::string& name);
    /// A table's rows on one GPU share the model's own errors, so together they count as this many independent ones.
    double rows_per_gpu;
};

std::string get_table_path(const DataDirectories& directories, const std::string& name) {
    return directories.shared + "/measurements/" + name + ".csv";
}

Dataset load_operator_table(const DataDirectories& directories, const std::string& name) {
    const std::string path = get_table_path(directories, name);
    const std::string text = read_text(path, kMaxOperatorTableBytes);
    std::vector<Sample> samples;
    for (OperatorTable table(text, path, {}); table.next();) samples.push_back(table.read_measured_sample());
    return {.samples = std::move(samples)};
}

Dataset load_network_table(const DataDirectories& directories, const std::string& name) {
    constexpr std::string_view kTraced = "timm";
    const std::string path = get_table_path(directories, name);
    std::vector<NetworkRow> rows = read_network_table(read_text(path, kMaxOperatorTableBytes), path, {});
    for (NetworkRow& row : rows) {
        std::string& net = row.scenario.net;
        if (!net.contains('/')) continue;
        const bool traced = net.starts_with(kTraced);
        net.replace(0, traced ? kTraced.size() : 0, traced ? directories.timm : directories.shared + "/");
    }
    return {.samples = make_network_samples(rows)};
}

/// Operator tables cover these networks' kernels, so the networks test them and fit only the frameworks' overheads.
Dataset load_host_overhead_table(const DataDirectories& directories, const std::string& name) {
    Dataset dataset = load_network_table(directories, name);
    for (Sample& sample : dataset.samples) sample.fits_kernels = false;
    return dataset;
}

Dataset load_profile(const std::string& path, const Scenario& scenario) {
    const Measurement measurement = std::move(measure_files({&path, 1}, scenario).front());
    Dataset dataset{.samples = make_weighted_samples(measurement)};
    dataset.layer_count = dataset.samples.size() - (measurement.step_total ? 1 : 0);
    return dataset;
}

Dataset load_densenet_table(const DataDirectories& /*directories*/, const std::string& /*name*/) {
    return load_profile("calibration/tables/densenet121-gpu-by-layer.txt", {.net = "densenet121", .gpu = "v100"});
}

/// A profile is held out whole, so that its error is that of coefficients which have not seen it.
Dataset assign_single_group(Dataset dataset, const std::string& name) {
    for (Sample& sample : dataset.samples) sample.group = std::hash<std::string>{}(name);
    return dataset;
}

/// The layer durations that the host timed in a built-in table. `name` is "cpu/NET/TABLE".
Dataset load_host_timed_table(const DataDirectories& /*directories*/, const std::string& name) {
    const std::size_t net = name.find('/') + 1;
    const std::size_t table = name.rfind('/');
    const Scenario scenario{.net = name.substr(net, table - net), .gpu = "cpu"};
    return assign_single_group(load_profile("calibration/tables" + name.substr(table) + ".txt", scenario), name);
}

Dataset load_shared_profile(const DataDirectories& directories, const std::string& name) {
    const std::string suffix = name.starts_with("trtexec") ? ".profile.json" : ".json.gz";
    return assign_single_group(load_profile(directories.shared + "/profiles/" + name + suffix, {}), name);
}

constexpr auto kSources = std::to_array<DatasetSource>({
    {"ops/conv_algorithms", load_operator_table, 400},
    {"ops/conv_networks", load_operator_table, 400},
    {"ops/conv_training", load_operator_table, 200},
    {"ops/conv_pytorch", load_operator_table, 1500},
    {"ops/layers_cudnn", load_operator_table, 300},
    {"ops/layers_pytorch", load_operator_table, 300},
    {"ops/layers_llm", load_operator_table, 300},
    {"ops/matmul_fp32", load_operator_table, 500},
    {"ops/matmul_tensor", load_operator_table, 800},
    {"ops/attention", load_operator_table, 300},
    {"ops/collectives", load_operator_table, 100},
    {"tables/densenet121", load_densenet_table, 150},
    {"cpu/densenet121/densenet121-gpu-by-layer", load_host_timed_table, 100},
    {"cpu/resnet152_v2/resnet152_v2-layers", load_host_timed_table, 100},
    {"cpu/resnext50_32x4d/resnext50-kernels", load_host_timed_table, 100},
    {"cpu/squeezenet1_1/squeezenet1_1-layers", load_host_timed_table, 100},
    {"pytorch/resnet50-train-b32-fp32-v100-run1", load_shared_profile, 60},
    {"pytorch/vgg13-train-b512-fp32-h100", load_shared_profile, 40},
    {"pytorch/vit-base-b4-bf16-h100", load_shared_profile, 15},
    {"pytorch/vit-base-b4-bf16-mi300x", load_shared_profile, 15},
    {"pytorch/bert-small-b1-s141-bf16-h100", load_shared_profile, 15},
    {"pytorch/qwen1.5-0.5b-b16-s559-bf16-h100", load_shared_profile, 20},
    {"trtexec/resnet18-b32-fp32-a100", load_shared_profile, 20},
    {"trtexec/resnet18-b32-fp16-a100", load_shared_profile, 20},
    {"trtexec/resnet18-b32-int8-a100", load_shared_profile, 20},
    {"trtexec/resnet50-b32-fp32-rtx3090", load_shared_profile, 20},
    {"trtexec/resnet50-b32-fp16-rtx3090", load_shared_profile, 20},
    {"trtexec/resnet50-b32-int8-rtx3090", load_shared_profile, 20},
    {"networks/cnn", load_network_table, 100},
    {"networks/timm", load_network_table, 500},
    {"networks/transformers", load_host_overhead_table, 10},
    {"networks/transformers_amd", load_host_overhead_table, 10},
    {"networks/llm", load_host_overhead_table, 80},
});

void normalize_weights(std::vector<Sample>& samples, double rows_per_gpu) {
    std::map<std::string, double> weight_by_gpu;
    for (const Sample& sample : samples) weight_by_gpu[sample.gpu->id] += sample.weight;
    for (Sample& sample : samples) sample.weight *= rows_per_gpu / weight_by_gpu[sample.gpu->id];
}

}  // namespace

std::vector<Dataset> load_datasets(const DataDirectories& directories, const std::vector<std::string>& filters) {
    std::vector<Dataset> datasets;
    for (const DatasetSource& source : kSources) {
        const std::string name(source.name);
        const auto matches = [&](const std::string& filter) { return name.contains(filter); };
        if (!filters.empty() && std::ranges::none_of(filters, matches)) continue;
        datasets.emplace_back(source.read(directories, name)).name = name;
        normalize_weights(datasets.back().samples, source.rows_per_gpu);
    }
    return datasets;
}

}  // namespace layersim
