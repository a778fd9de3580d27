#include "sim/report/views/prediction_view.hpp"

#include <algorithm>

#include "sim/graph/network.hpp"
#include "sim/report/views/kernel_view.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/format.hpp"
#include "sim/support/units.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

using Row = LayerPrediction;

Value::Dimensions to_dimensions(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// The only 4-bit GEMMs are FP4 ones.
std::string format_gemm_precision(Precision precision) {
    return precision.type == DataType::int4 ? "fp4" : format_precision(precision);
}

Value get_optional_name(std::optional<DataType> type) { return type ? Value(get_name(*type)) : Value(); }

std::string describe_interval(const Totals& total) {
    return format_text("90% interval: {} to {}", format_value(total.time_low_us, Unit::time_us),
                       format_value(total.time_high_us, Unit::time_us));
}

std::string describe_kernel_time(const Totals& total) {
    const double busy = total.gpu_time_us / total.time_us;
    if (busy > 1) return format_text("in {}, which overlap on several streams", format_count(total.launches, "kernel"));
    std::string remark =
        format_text("{} of the time, in {}", format_value(busy, Unit::percent), format_count(total.launches, "kernel"));
    if (is_host_bound(total)) remark += "; the GPU waits for the host";
    return remark;
}

std::string describe_flop_rate(const Prediction& prediction) {
    const double flops_per_us = prediction.total.flops / prediction.total.gpu_time_us;
    const double peak = get_peak_flops_per_us(prediction.setup.device->gpu, prediction.setup.dtype.type);
    if (prediction.total.flops == 0 || peak == 0) return "";
    const double model_flops = prediction.total.flops - prediction.total.recomputed_flops;
    return format_text("{} in kernels; MFU {}", format_value(flops_per_us * kUsPerSecond, Unit::flops_per_second),
                       format_value(model_flops / prediction.total.time_us / peak, Unit::percent));
}

std::string describe_memory(const Totals& total) {
    std::string remark =
        format_text("{} {}", total.fits() ? "of" : "DOES NOT FIT in", format_value(total.capacity_bytes, Unit::bytes));
    std::string_view separator = ": ";
    for (std::size_t kind = 0; kind < kMemoryKindCount; ++kind) {
        if (total.memory.bytes[kind] == 0) continue;
        remark += format_text("{}{} {}", std::exchange(separator, ", "), get_names(MemoryKind{})[kind],
                              format_value(total.memory.bytes[kind], Unit::bytes));
    }
    return remark;
}

std::string describe_throughput(const Totals& total) {
    if (total.generation || total.tokens == 0) return std::string(get_throughput_unit(total));
    return format_text("samples/s; {} tokens/s",
                       format_value(total.tokens / total.time_us * kUsPerSecond, Unit::number));
}

void add_generation_fields(std::vector<Field>& fields, const GenerationTotals& generation) {
    fields.push_back(
        {"first_token_us", "TTFT", Unit::time_us, generation.first_token_us, "time to first token (prefill)"});
    fields.push_back({"token_us", generation.token_us > 0 ? "TPOT" : "", Unit::time_us, generation.token_us,
                      "mean time per output token (decode)"});
    fields.push_back({"tokens_per_s", "", Unit::number, generation.tokens_per_s});
    fields.push_back({"cache_bytes", "KV cache", Unit::bytes, generation.cache_bytes, "at the last token"});
    fields.push_back({"largest_batch", "Largest batch", Unit::count, generation.largest_batch, "that fits in memory"});
}

/// In the display formats, a row without kernels has no limiter and no bound.
template <class Getter>
auto skip_without_kernels(Getter get) {
    return [get](const Row& row) { return row.kernels.empty() ? Value() : Value(std::invoke(get, row)); };
}

void add_traffic_columns(TableBuilder<Row>& table) {
    table.add("executed_flops", "", Unit::flops, &Row::executed_flops)
        .add("tensor_bytes", "", Unit::bytes, &Row::tensor_bytes)
        .add("dram_read_bytes", "", Unit::bytes, &Row::dram_read_bytes)
        .add("dram_write_bytes", "", Unit::bytes, &Row::dram_write_bytes)
        .add("workspace_bytes", "", Unit::bytes, &Row::workspace_bytes);
}

void add_identity_columns(TableBuilder<Row>& table, const std::vector<Row>& rows) {
    const bool has_passes = std::ranges::any_of(rows, [](const Row& row) { return row.pass_name() != "forward"; });
    const bool has_repeats = std::ranges::any_of(rows, [](const Row& row) { return row.count != 1; });
    table.add("name", "Layer", Unit::text, &Row::name)
        .add("type", "Type", Unit::text, &Row::type)
        .add("pass", has_passes ? "Pass" : "", Unit::text, &Row::pass_name)
        .add("count", has_repeats ? "Count" : "", Unit::count, &Row::count);
}

}  // namespace

std::string format_title(const Setup& setup) {
    const std::int64_t gpus = setup.data_parallel * setup.tensor_parallel;
    return format_text("{} on {}{}", setup.network, gpus > 1 ? format_text("{} × ", gpus) : "", setup.device->gpu.name);
}

std::string format_subtitle(const Prediction& prediction, const Scenario& scenario) {
    const Setup& setup = prediction.setup;
    std::string text(prediction.network->info().recorded_step ? "a recorded step" : get_name(setup.mode));
    const auto add = [&](std::string_view part) { text.append(" · ").append(part); };
    if (setup.mode == Mode::training) add(format_text("optimizer {}", get_name(setup.optimizer)));
    add(format_text("batch {}{}", setup.batch, setup.data_parallel > 1 ? " on each GPU" : ""));
    add(setup.seq_len ? format_count(static_cast<double>(*setup.seq_len), "token") : "input " + to_string(setup.input));
    if (setup.generate) text += format_text(" in, {} out", format_value(*setup.generate, Unit::count));
    add(format_gemm_precision(setup.dtype));
    if (setup.weight_dtype && setup.dtype.type != DataType::int4)
        add(format_text("{} weights", get_name(*setup.weight_dtype)));
    if (setup.cache_dtype) add(format_text("{} cache", get_name(*setup.cache_dtype)));
    add(setup.seq_len ? format_text("{} attention", get_name(setup.attention)) : std::string(get_name(setup.layout)));
    add(setup.device->software->release());
    if (setup.fuse) add("fused");
    if (setup.cuda_graphs) add("CUDA graphs");
    if (setup.tensor_parallel > 1) add(format_text("tensor-parallel {}", setup.tensor_parallel));
    static constexpr auto kNotInSetup = std::to_array<std::string_view>(
        {"dim", "conv-algo", "workspace-limit", "pad-channels", "streams", "host", "gpus-per-node",
         "network-gbit-per-s", "activation-checkpointing", "gpu-memory-utilization", "calibration"});
    for (const auto& [key, value] : get_settings(scenario)) {
        if (key.starts_with(kGpuKeyPrefix) || find_name(key, kNotInSetup)) add(format_text("{} {}", key, value));
    }
    return text;
}

bool is_host_bound(const Totals& total) {
    constexpr double kMinBusyFraction = 0.85;  // The gaps between queued kernels alone leave the GPU busier than this.
    return total.gpu_time_us < kMinBusyFraction * total.time_us && total.host_time_us > total.gpu_time_us;
}

std::string_view get_throughput_unit(const Totals& total) { return total.generation ? "tokens/s" : "samples/s"; }

FieldGroup make_setup_fields(const Setup& setup) {
    return {.key = "scenario",
            .fields = {{.key = "net", .value = setup.network},
                       {.key = "gpu", .value = setup.device->gpu.id},
                       {.key = "framework", .value = setup.device->software->release()},
                       {.key = "mode", .value = get_name(setup.mode)},
                       {.key = "optimizer", .value = get_name(setup.optimizer)},
                       {.key = "batch", .value = setup.batch},
                       {.key = "input_shape", .value = to_dimensions(setup.input)},
                       {.key = "seq_len", .value = setup.seq_len},
                       {.key = "generate", .value = setup.generate},
                       {.key = "dtype", .value = format_gemm_precision(setup.dtype)},
                       {.key = "weight_dtype", .value = get_optional_name(setup.weight_dtype)},
                       {.key = "cache_dtype", .value = get_optional_name(setup.cache_dtype)},
                       {.key = "layout", .value = get_name(setup.layout)},
                       {.key = "attention", .value = get_name(setup.attention)},
                       {.key = "compile", .value = setup.device->software->fusion == Fusion::compiler},
                       {.key = "fuse", .value = setup.fuse},
                       {.key = "cuda_graphs", .value = setup.cuda_graphs},
                       {.key = "data_parallel", .value = setup.data_parallel},
                       {.key = "tensor_parallel", .value = setup.tensor_parallel},
                       {.key = "activation_checkpointing", .value = setup.activation_checkpointing},
                       {.key = "gpu_memory_utilization", .value = setup.gpu_memory_utilization}}};
}

FieldGroup make_total_fields(const Prediction& prediction) {
    const Totals& total = prediction.total;
    std::vector<Field> fields{
        {"time_us", "Wall time", Unit::time_us, total.time_us, describe_interval(total)},
        {"time_low_us", "", Unit::time_us, total.time_low_us},
        {"time_high_us", "", Unit::time_us, total.time_high_us},
        {"gpu_time_us", "Kernel time", Unit::time_us, total.gpu_time_us, describe_kernel_time(total)},
        {"host_time_us", "", Unit::time_us, total.host_time_us},
        {"communication_us", total.communication_us > 0 ? "Communication" : "", Unit::time_us, total.communication_us,
         "of the kernel time"},
        {"launches", "", Unit::count, total.launches},
        {"", "Throughput", Unit::number, compute_throughput(total), describe_throughput(total)},
        {"samples_per_s", "", Unit::number, total.samples_per_s()}};
    if (total.generation) add_generation_fields(fields, *total.generation);
    fields.push_back({"flops", "FLOPs", Unit::flops, total.flops, describe_flop_rate(prediction)});
    fields.push_back({"parameters", "Parameters", Unit::count, total.parameters});
    fields.push_back(
        {"peak_memory_bytes", "Peak memory", Unit::bytes, total.peak_memory_bytes, describe_memory(total)});
    for (std::size_t kind = 0; kind < kMemoryKindCount; ++kind) {
        fields.push_back(
            {format_text("peak_{}_bytes", get_names(MemoryKind{})[kind]), "", Unit::bytes, total.memory.bytes[kind]});
    }
    fields.push_back({"capacity_bytes", "", Unit::bytes, total.capacity_bytes});
    fields.push_back({"fits", "", Unit::text, total.fits()});
    return {.key = "total", .fields = std::move(fields)};
}

std::shared_ptr<const std::vector<Row>> share_layers(const std::shared_ptr<const Prediction>& prediction) {
    return {prediction, &prediction->layers};
}

Table make_layer_table(const std::shared_ptr<const Prediction>& prediction) {
    const auto share = [all_us = prediction->total.gpu_time_us](const Row& row) {
        return compute_row_time_us(row) / all_us;
    };
    const auto limiter = [](const Row& row) { return get_name(row.limiter); };
    const auto fused_into = [prediction](const Row& row) {
        return row.fused_into ? Value(prediction->layers[*row.fused_into].name) : Value();
    };
    const auto algorithm = [](const Row& row) {
        return row.fused_into ? "(fused)" : row.estimated ? "(estimated)" : row.algorithm;
    };
    const auto dram_bytes = [](const Row& row) { return row.dram_read_bytes + row.dram_write_bytes; };

    TableBuilder<Row> table("layers", "Layers", share_layers(prediction));
    add_identity_columns(table, prediction->layers);
    table.add("gpu_time_us", "Time", Unit::time_us, &Row::gpu_time_us)
        .add("share", "Share", Unit::percent, share)
        .show_bar()
        .rank_rows()
        .add("", "Limiter", Unit::category, skip_without_kernels(limiter))
        .add("", "Bound", Unit::text, skip_without_kernels(get_bound_name))
        .add("", "Algorithm", Unit::text, algorithm)
        .mark_optional()
        .add("input_shape", "", Unit::text, [](const Row& row) { return to_dimensions(row.input_shape); })
        .add("output_shape", "Output", Unit::text, [](const Row& row) { return to_dimensions(row.output_shape); })
        .mark_optional()
        .add("flops", "FLOPs", Unit::flops, &Row::flops)
        .mark_optional()
        .add("", "DRAM", Unit::bytes, skip_without_kernels(dram_bytes))
        .mark_optional();
    add_traffic_columns(table);
    table.add("occupancy", "Occupancy", Unit::percent, &Row::occupancy)
        .mark_optional()
        .add("memory_bound", "", Unit::text, &Row::memory_bound)
        .add("limiter", "", Unit::category, limiter)
        .add("algorithm", "", Unit::text, &Row::algorithm)
        .add("host_time_us", "", Unit::time_us, &Row::host_time_us)
        .add("launches", "", Unit::count, &Row::launches)
        .add("fused_into", "", Unit::text, fused_into)
        .add("estimated", "", Unit::text, &Row::estimated)
        .add("kernels", "", Unit::text, [](const Row& row) { return make_kernel_table(row.kernels); });
    return table.mark_csv().build();
}

Report make_prediction_data(const std::shared_ptr<const Prediction>& prediction) {
    return {.sections = {make_setup_fields(prediction->setup), make_total_fields(*prediction),
                         make_layer_table(prediction)},
            .notes = prediction->notes};
}

}  // namespace layersim
