#include "sim/analysis/profiles/measurement_builder.hpp"

#include <algorithm>

#include "calibration/profiles/layer_kind.hpp"
#include "models/op_cost.hpp"
#include "models/selection.hpp"

namespace layersim {
namespace {

using Kernels = std::span<const MeasuredKernel* const>;

void infer_data_type(Operator& op, Kernels kernels, const Gpu& gpu) {
    if ((op.type != DataType::fp32 && op.type != DataType::tf32) || gpu.tf32_tflops == 0 || kernels.empty()) return;
    const auto any_kernel_contains = [&](std::initializer_list<std::string_view> substrings) {
        return std::ranges::any_of(
            kernels, [&](const MeasuredKernel* kernel) { return contains_any(kernel->name, substrings); });
    };
    if (any_kernel_contains({"tf32", "tensorop", "s1688"})) {
        op.type = DataType::tf32;
    } else if (any_kernel_contains({"ffma", "simt", "sgemm", "scudnn", "f32f32_f32f32"})) {
        op.type = DataType::fp32;
    }
}

void infer_algorithm(Operator& op, Kernels kernels, const Device& device) {
    for (const MeasuredKernel* kernel : kernels) {
        const auto algorithm = infer_conv_algorithm(kernel->name);
        if (!algorithm || (op.pass != Pass::forward && infer_backward_pass(kernel->name) != op.pass)) continue;
        Operator forced = op;
        std::get<Convolution>(forced.descriptor).algorithm = *algorithm;
        if (!select_plan(forced, device).unsupported_reason) op = forced;
        return;
    }
}

/// The operator that gives a row its shape and its kind of work.
Operator find_largest_operator(const std::vector<OpLaunch>& calls) {
    const auto size = [](const OpLaunch& call) {
        const OpCost cost = compute_op_cost(call.op);
        return cost.flops + cost.bytes();
    };
    return calls.empty() ? Operator{} : std::ranges::max_element(calls, {}, size)->op;
}

}  // namespace

MeasurementBuilder::MeasurementBuilder(const Profile& profile, const Gpu& gpu, const Scenario& scenario)
    : result{.path = profile.path, .format = get_name(profile.format), .notes = profile.notes},
      profile_(profile),
      device_(make_unfitted_device(gpu, find_software_stack(scenario.framework, gpu))),
      gpu_(std::make_shared<Gpu>(gpu)),
      uses_host_times_(profile.format == ProfileFormat::mlmodelscope && profile.has_host_times() &&
                       (gpu.id == "cpu" || !profile.has_gpu_times())) {}

double MeasurementBuilder::get_measured_us(const ProfileRow& row) const {
    return (uses_host_times_ ? row.host_us : row.gpu_us).value_or(0);
}

MatchedRow& MeasurementBuilder::add(const ProfileRow& row, std::vector<OpLaunch> calls, Kernels kernels) {
    for (OpLaunch& call : calls) {
        const bool is_conv = call.op.is<Convolution>();
        if (gpu_->vendor == Vendor::cpu || (!is_conv && !call.op.is<Matmul>())) continue;
        require_type(*gpu_, call.op.type);
        if (gpu_->vendor != Vendor::nvidia) continue;
        infer_data_type(call.op, kernels, *gpu_);
        if (is_conv) infer_algorithm(call.op, kernels, device_);
    }
    const bool is_engine = profile_.format == ProfileFormat::trtexec;
    if (is_engine) {
        // One call enqueues the whole engine, and only the first layer waits for it.
        for (OpLaunch& call : calls) call.dispatches = 0;
        if (!calls.empty() && elapsed_us_ == 0) calls.front().dispatches = 1;
    }
    elapsed_us_ += get_measured_us(row);
    Sample sample = make_operator_sample(find_largest_operator(calls), gpu_, *device_.software,
                                         is_engine ? Timing::layer : Timing::kernel, get_measured_us(row));
    sample.steps.front().calls = std::move(calls);
    sample.resolution_us = profile_.resolution_us;
    return result.rows.emplace_back(MatchedRow{.name = row.name,
                                               .type = row.type,
                                               .backward = row.backward,
                                               .input_shape = row.input_shape,
                                               .counters = uses_host_times_ ? Counters{} : row.counters,
                                               .sample = std::move(sample)});
}

void MeasurementBuilder::add_step_total(Timing timing, double measured_us) {
    SampleStep step{.kind = {.cuda_graph = true}};
    for (const MatchedRow& row : result.rows) {
        std::ranges::copy(row.sample.steps.front().calls, std::back_inserter(step.calls));
    }
    if (step.calls.empty() || measured_us <= 0) return;
    result.step_total = {.gpu = gpu_,
                         .software = device_.software,
                         .timing = timing,
                         .steps = {std::move(step)},
                         .measured_us = measured_us};
}

void MeasurementBuilder::add_unmatched(const ProfileRow& row, std::string reason) {
    elapsed_us_ += get_measured_us(row);
    result.unmatched.push_back({row.name, row.type, get_measured_us(row), std::move(reason)});
}

}  // namespace layersim
