#include "models/attention/schedule.hpp"

#include <algorithm>
#include <array>

#include "models/catalog/kernel_catalog.hpp"
#include "models/op_cost.hpp"

namespace layersim {
namespace {

using enum AttentionUse;

constexpr double kMaxDecodeQueries = 4;

constexpr auto kUseNames = std::to_array<std::string_view>({"dense", "paged", "decode"});
constexpr auto kLibraryNames = std::to_array<std::string_view>({"flash2", "flash3", "flash4"});

/// In the order of the keys below.
enum class ScheduleParameter : std::uint8_t {
    model,
    threads,
    registers,
    stages,
    blocks_per_sm,
    packs_paged_heads,
    copies_to_pack_heads,
    splits_only_packed_heads,
    splits_paged_prefill,
    dense_split_head_dim,
    min_decode_split_steps,
};

/// `rows` are the queries that share their keys in one block, if its tile were large enough.
const CatalogRule& get_rule(const Attention& attention, AttentionUse use, double rows, const Device& device) {
    static const KernelCatalog catalog("attention", {{"use", kUseNames}, {"head_dim"}, {"rows"}},
                                       {{"model", kLibraryNames},
                                        {.name = "threads", .min = 32},
                                        {.name = "registers", .min = 32},
                                        {.name = "stages", .min = 1},
                                        {.name = "blocks_per_sm", .min = 1},
                                        {.name = "packs_paged_heads", .is_flag = true},
                                        {.name = "copies_to_pack_heads", .is_flag = true},
                                        {.name = "splits_only_packed_heads", .is_flag = true},
                                        {.name = "splits_paged_prefill", .is_flag = true},
                                        {"dense_split_head_dim"},
                                        {.name = "min_decode_split_steps", .min = 1}});
    return catalog.get_rule(device, {use, attention.head_dim, rows});
}

AttentionUse classify_use(const Attention& attention, Pass pass) {
    if (pass != Pass::forward) return dense;
    const bool has_cache = attention.kv_len > attention.q_len || attention.writes_cache;
    if (has_cache && attention.q_len <= kMaxDecodeQueries) return decode;
    return attention.writes_cache ? paged : dense;
}

/// The rule's first kernel, whose tile's k is the multiple to which it pads the head size.
void set_tiling(AttentionSchedule& schedule, const Attention& attention, const CatalogRule& rule, const Gpu& gpu) {
    constexpr double kMaxTileDim = 4096;
    constexpr double kHalfBytes = 2;
    Tiling& tiling = schedule.tiling = rule.kernels.front();
    const double padded_dim = round_up(attention.head_dim, tiling.tile.k);
    schedule.padded_dims = padded_dim * (1 + attention.value_dim / attention.head_dim);
    tiling.tile.k = static_cast<int>(std::min(padded_dim, kMaxTileDim));
    if (tiling.block.threads != 0) return;
    const double shared_elements =
        tiling.tile.m * tiling.tile.k + rule.get(ScheduleParameter::stages) * tiling.tile.n * schedule.padded_dims;
    tiling.block = {.threads = rule.get<int>(ScheduleParameter::threads),
                    .registers_per_thread = rule.get<int>(ScheduleParameter::registers),
                    .shared_bytes = clamp_shared_bytes(shared_elements * kHalfBytes, gpu)};
}

/// Outside a serving engine, only the decode kernels split the keys.
bool can_split_keys(const Attention& attention, const AttentionSchedule& schedule, const CatalogRule& rule,
                    const Device& device) {
    if (!device.software->is_serving_engine) return schedule.use == decode;
    if (schedule.use == decode)
        return schedule.packs_heads || !rule.get<bool>(ScheduleParameter::splits_only_packed_heads);
    if (schedule.use == paged) return rule.get<bool>(ScheduleParameter::splits_paged_prefill);
    return attention.head_dim == rule.get(ScheduleParameter::dense_split_head_dim);
}

/// Splits the keys until the blocks fill the GPU.
int count_key_splits(const AttentionSchedule& schedule, const CatalogRule& rule, const Gpu& gpu) {
    constexpr double kMaxSplits = 128;
    const double block_slots = gpu.sm_count * rule.get(ScheduleParameter::blocks_per_sm);
    const double min_steps = schedule.use == decode ? rule.get(ScheduleParameter::min_decode_split_steps) : 2;
    const double splits = std::clamp(
        std::floor(std::min(block_slots / schedule.blocks, schedule.longest_steps / min_steps)), 1.0, kMaxSplits);
    return static_cast<int>(ceil_div(schedule.longest_steps, ceil_div(schedule.longest_steps, splits)));
}

}  // namespace

AttentionSchedule schedule_attention(const Attention& attention, Pass pass, const Device& device) {
    AttentionSchedule schedule{.use = classify_use(attention, pass)};
    const double group_size = attention.heads / attention.kv_heads;
    const CatalogRule& unpacked_rule = get_rule(attention, schedule.use, attention.q_len, device);
    schedule.packs_heads =
        group_size > 1 && (schedule.use == decode ||
                           (attention.writes_cache && unpacked_rule.get<bool>(ScheduleParameter::packs_paged_heads)));

    const double packed_heads = schedule.packs_heads ? group_size : 1;
    const CatalogRule& rule = schedule.packs_heads
                                  ? get_rule(attention, schedule.use, attention.q_len * packed_heads, device)
                                  : unpacked_rule;
    schedule.library = rule.get<AttentionLibrary>(ScheduleParameter::model);
    schedule.copies_to_pack_heads = schedule.packs_heads && rule.get<bool>(ScheduleParameter::copies_to_pack_heads);
    set_tiling(schedule, attention, rule, device.gpu);
    const Tile& tile = schedule.tiling.tile;
    const double row_tiles = ceil_div(attention.q_len * packed_heads, tile.m);
    schedule.blocks = attention.batch * attention.heads / packed_heads * row_tiles;

    // A tile loads what its middle query sees, and the triangle that its later queries add.
    const double tile_queries = std::min(attention.q_len, tile.m / packed_heads);
    const double window_keys = attention.window > 0 ? attention.window + tile_queries - 1 : attention.kv_len;
    const double longest_keys = std::min(attention.kv_len, window_keys);
    const bool skips_tiles = (attention.causal || attention.window > 0) && row_tiles > 1;
    const double visible_keys = count_attended_pairs(attention) / attention.q_len + (tile_queries - 1) / 2;
    schedule.mean_keys = skips_tiles ? std::min(longest_keys, visible_keys) : longest_keys;
    schedule.longest_steps = ceil_div(longest_keys, tile.n);
    const double overhang_keys = std::max(0.0, tile.n - tile_queries) / 2;
    schedule.mean_steps = skips_tiles
                              ? std::clamp((schedule.mean_keys + overhang_keys) / tile.n, 1.0, schedule.longest_steps)
                              : schedule.longest_steps;

    if (pass == Pass::forward && can_split_keys(attention, schedule, rule, device)) {
        schedule.splits = count_key_splits(schedule, rule, device.gpu);
    }
    schedule.blocks *= schedule.splits;
    schedule.mean_keys /= schedule.splits;
    schedule.longest_steps = ceil_div(schedule.longest_steps, schedule.splits);
    schedule.mean_steps /= schedule.splits;
    return schedule;
}

}  // namespace layersim
