#include "sim/tools/fit_report.hpp"

#include <algorithm>
#include <cmath>

#include "calibration/coefficients/names.hpp"
#include "models/selection.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

using SampleIndices = std::vector<std::size_t>;

std::optional<double> compute_mean_error(const BuiltInFit& fit, const SampleIndices& indices,
                                         const std::vector<double>& predictions_us) {
    if (predictions_us.empty()) return std::nullopt;
    double sum = 0;
    for (const std::size_t i : indices) sum += std::abs(predictions_us[i] / fit.samples[i]->measured_us - 1);
    return sum / static_cast<double>(indices.size());
}

std::string format_error_cell(const BuiltInFit& fit, const SampleIndices& indices,
                              const std::vector<double>& predictions_us) {
    const auto error = compute_mean_error(fit, indices, predictions_us);
    return error ? format_text("{:.1f}%", 100 * *error) : "-";
}

std::string format_accuracy_row(const BuiltInFit& fit, const std::string& label, const SampleIndices& indices) {
    return format_text("| {:<30} | {:>6} | {:>6} | {:>14} | {:>12} |\n", label, indices.size(),
                       format_error_cell(fit, indices, fit.fitted_us),
                       format_error_cell(fit, indices, fit.held_out_shape_us),
                       format_error_cell(fit, indices, fit.held_out_gpu_us));
}

std::string format_step_error_cells(const Dataset& profile, std::span<const double> predictions_us, std::size_t first) {
    if (predictions_us.empty()) return "- | -";
    double measured_us = 0;
    double error_us = 0;
    double summed_us = 0;
    for (std::size_t i = 0; i < profile.layer_count; ++i) {
        const double difference_us = predictions_us[first + i] - profile.samples[i].measured_us;
        measured_us += profile.samples[i].measured_us;
        error_us += difference_us;
        summed_us += std::abs(difference_us);
    }
    return format_text("{:+.1f}% | {:.1f}%", 100 * error_us / measured_us, 100 * summed_us / measured_us);
}

std::string format_longest_kernel_cells(const Sample& sample, const Device& device) {
    constexpr const char* kEmptyCells = ",,,,,,,,,,,,,,";
    if (sample.steps.size() != 1 || sample.steps[0].calls.size() != 1) return kEmptyCells;
    const Plan plan = select_plan(sample.steps[0].calls[0].op, device);
    if (plan.kernels.empty()) return kEmptyCells;
    const auto& [kernel, time] = *std::ranges::max_element(
        plan.kernels, {}, [](const TimedKernel& timed) { return timed.kernel.launches * timed.time.time_us; });
    return format_text("{},{:.5g},{},{},{}x{}x{},{},{},{},{:.5g},{:.5g},{:.5g},{:.5g},{:.5g},{:.5g},{}",
                       plan.selection.algorithm, plan.time_us, plan.launches, kernel.name, kernel.tile.m, kernel.tile.n,
                       kernel.tile.k, kernel.k_splits, kernel.blocks, time.waves, time.fixed_us, time.compute_us,
                       time.dram_us, time.l2_us, time.latency_us, time.time_us, plan.workspace_bytes);
}

}  // namespace

std::string format_accuracy_table(const BuiltInFit& fit, bool by_gpu) {
    std::string text = format_text(
        "| {:<30} |   Rows | Fitted | Held-out shape | Held-out GPU |\n|{:-<32}|-------:|-------:|"
        "---------------:|-------------:|\n",
        "Table", "");
    std::size_t next = 0;
    for (const Dataset& dataset : fit.datasets) {
        SampleIndices all;
        std::map<std::string, SampleIndices> indices_by_gpu;
        for (const Sample& sample : dataset.samples) {
            if (sample.measured_us > 0) {
                all.push_back(next);
                indices_by_gpu[sample.gpu->id].push_back(next);
            }
            ++next;
        }
        text += format_accuracy_row(fit, dataset.name, all);
        if (!by_gpu) continue;
        for (const auto& [id, indices] : indices_by_gpu) text += format_accuracy_row(fit, "  " + id, indices);
    }
    return text;
}

std::vector<FittedSource> list_fitted_sources(const BuiltInFit& fit) {
    std::vector<FittedSource> sources;
    std::size_t next = 0;
    for (const Dataset& dataset : fit.datasets) {
        SampleIndices timed;
        for (const Sample& sample : dataset.samples) {
            if (sample.measured_us > 0) timed.push_back(next);
            ++next;
        }
        sources.push_back({dataset.name, compute_fingerprint(dataset.samples),
                           compute_mean_error(fit, timed, fit.held_out_shape_us)});
    }
    return sources;
}

std::string format_profile_table(const BuiltInFit& fit) {
    std::string text = "| Profile | Fitted: total | summed | Held out: total | summed |\n|---|--:|--:|--:|--:|\n";
    std::size_t first = 0;
    for (const Dataset& dataset : fit.datasets) {
        if (dataset.layer_count > 0) {
            text +=
                format_text("| {} | {} | {} |\n", dataset.name, format_step_error_cells(dataset, fit.fitted_us, first),
                            format_step_error_cells(dataset, fit.held_out_shape_us, first));
        }
        first += dataset.samples.size();
    }
    return text;
}

void write_residuals(const BuiltInFit& fit, const std::string& directory) {
    std::vector<std::string> lines(fit.samples.size());
    for (const SampleIndices& indices : group_by_device(fit.samples)) {
        const Device device = make_built_in_hierarchy().make_device(*fit.samples[indices[0]], fit.factors);
        for (const std::size_t i : indices) {
            const auto cell = [&](const std::vector<double>& us) {
                return us.empty() ? "" : format_text("{:.6g}", us[i]);
            };
            lines[i] = format_text("{:.6g},{},{},{},{}\n", fit.samples[i]->measured_us, cell(fit.fitted_us),
                                   cell(fit.held_out_shape_us), cell(fit.held_out_gpu_us),
                                   format_longest_kernel_cells(*fit.samples[i], device));
        }
    }
    auto line = lines.begin();
    for (const Dataset& dataset : fit.datasets) {
        std::string text =
            "measured_us,fitted_us,held_out_shape_us,held_out_gpu_us,chosen,gpu_us,launches,kernel,tile,k_splits,"
            "blocks,"
            "waves,"
            "fixed_us,compute_us,dram_us,l2_us,latency_us,kernel_us,predicted_workspace_bytes\n";
        for (std::size_t i = 0; i < dataset.samples.size(); ++i) text += *line++;
        write_atomically(directory + "/" + dataset.name.substr(dataset.name.rfind('/') + 1) + ".csv", text);
    }
}

std::string format_coefficient_values(const BuiltInFit& fit, const std::string& prefix) {
    std::vector<Device> devices;
    std::string text = "Columns:";
    for (const SampleIndices& indices : group_by_device(fit.samples)) {
        devices.push_back(make_built_in_hierarchy().make_device(*fit.samples[indices[0]], fit.factors));
        text += format_text(" {}/{}", devices.back().gpu.id, devices.back().software->release());
    }
    for (const std::size_t i : list_coefficients_by_name()) {
        const CoefficientSpec& spec = get_coefficient_specs()[i];
        const auto differs_from_prior = [&](const Device& device) { return device.values[i] != spec.prior; };
        if (!spec.name.starts_with(prefix) || std::ranges::none_of(devices, differs_from_prior)) continue;
        text += format_text("\n{:<44} {:>7.3g} |", spec.name, spec.prior);
        for (const Device& device : devices) text += format_text(" {:>7.3g}", device.values[i]);
    }
    return text + "\n";
}

}  // namespace layersim
