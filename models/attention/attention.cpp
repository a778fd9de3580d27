#include "models/attention/attention.hpp"

#include <algorithm>
#include <array>

#include "models/attention/fused.hpp"
#include "models/cache.hpp"
#include "models/op_cost.hpp"
#include "models/rates.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kAttentionStdDev{.architecture = 0.2, .gpu = 0.05, .library = 0};

const KernelFamily kCacheWrite("cache_write",
                               {.fixed_us = 1.5, .step_cycles = 1500, .prior_std_dev = kAttentionStdDev});
const KernelFamily kRegroup("attention_regroup",
                            {.fixed_us = 4, .dram_efficiency = 0.6, .prior_std_dev = kAttentionStdDev});
const std::array<KernelFamily, 3> kCombines{
    {{"flash2_combine", {.fixed_us = 3.5, .step_cycles = 300, .prior_std_dev = kAttentionStdDev}},
     {"flash3_combine", {.fixed_us = 1.5, .step_cycles = 150, .prior_std_dev = kAttentionStdDev}},
     {"flash4_combine", {.fixed_us = 1.2, .step_cycles = 150, .prior_std_dev = kAttentionStdDev}}}};

double count_output_values(const Attention& attention) {
    return attention.batch * attention.heads * attention.q_len * attention.value_dim;
}

/// A kernel that moves data and little else.
void add_copy(Plan& plan, const KernelFamily& family, Kernel kernel, const OpCost& cost, CacheState cache,
              const Device& device) {
    kernel.dram = compute_dram_traffic(cost, cache, device);
    kernel.l2_bytes = cost.bytes();
    plan.add(kernel, family.compute_rates(device, get_sustained_vector_flops_per_us(device)), device.gpu);
}

void add_cache_write(Plan& plan, const Attention& attention, const Operator& op, const Device& device) {
    constexpr double kMaxThreads = 512;
    const double tokens = attention.batch * attention.q_len;
    const double bytes = tokens * attention.kv_heads * get_kv_bytes_per_position(attention, op.type);
    const int threads = static_cast<int>(std::min(attention.kv_heads * attention.head_dim, kMaxThreads));
    add_copy(plan, kCacheWrite, {.name = "cache_write", .blocks = tokens, .block = {.threads = threads}},
             {.input_bytes = bytes, .output_bytes = bytes}, op.cache, device);
}

void add_combine(Plan& plan, const Attention& attention, const AttentionSchedule& schedule, const Operator& op,
                 const Device& device) {
    constexpr double kValuesPerBlock = 512;
    const double splits = schedule.splits;
    const double values = count_output_values(attention);
    const OpCost cost{.input_bytes = values * splits * kPartialSumBytes,
                      .output_bytes = values * get_element_bytes(op.type)};
    plan.workspace_bytes += cost.input_bytes;
    add_copy(plan, kCombines[static_cast<std::size_t>(schedule.library)],
             {.name = "combine_splits",
              .blocks = ceil_div(values, kValuesPerBlock),
              .block = {.threads = 128},
              .serial_steps = splits},
             cost, CacheState::produced, device);
}

/// A pass over the queries or the outputs, of `value_bytes` per value each way.
void add_query_pass(Plan& plan, std::string_view name, const Attention& attention, double value_bytes,
                    const Device& device) {
    constexpr double kValuesPerBlock = 1024;
    const double values = count_output_values(attention);
    add_copy(plan, kRegroup, {.name = name, .blocks = ceil_div(values, kValuesPerBlock)},
             {.input_bytes = values * value_bytes, .output_bytes = values * value_bytes}, CacheState::produced, device);
}

}  // namespace

void add_candidates(const Attention& attention, const Operator& op, const Device& device, PlanSelector& selector) {
    const AttentionSchedule schedule = schedule_attention(attention, op.pass, device);
    if (!selector.begin_algorithm(schedule.splits > 1 ? "flash_split" : "flash")) return;
    selector.add_candidate([&](Plan& plan) {
        const TimedKernel fused = time_fused_kernel(attention, schedule, op, device);
        const double value_bytes = get_element_bytes(op.type);
        if (op.pass != Pass::forward) {
            plan.workspace_bytes += count_output_values(attention) * kPartialSumBytes;
            add_query_pass(plan, "backward_prepare", attention, kPartialSumBytes, device);
            plan.add(fused.kernel, fused.time);
            add_query_pass(plan, "backward_convert", attention, (kPartialSumBytes + value_bytes) / 2, device);
            return;
        }
        if (attention.writes_cache) add_cache_write(plan, attention, op, device);
        // Transposing the queries and the outputs copies them, unless an axis is 1.
        if (schedule.copies_to_pack_heads && attention.batch > 1 && attention.kv_heads > 1) {
            add_query_pass(plan, "regroup_heads", attention, 2 * value_bytes, device);
        }
        plan.add(fused.kernel, fused.time);
        if (schedule.splits > 1) add_combine(plan, attention, schedule, op, device);
    });
}

}  // namespace layersim
