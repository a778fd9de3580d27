#include "sim/importers/huggingface/checkpoint_formats.hpp"

#include <algorithm>
#include <utility>

#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

constexpr std::size_t kMaxModelOptFileBytes = 32 * kMiB;

/// The formats of one block's modules. Each argument lists a module's alternative names, separated by spaces.
class BlockModules {
public:
    BlockModules(const QuantizationConfig& quantization, std::string_view block_lists, std::int64_t index)
        : quantization_(quantization), block_lists_(block_lists), index_(index) {}

    [[nodiscard]] std::optional<WeightFormat> find_format(std::string_view modules) const {
        std::vector<std::string> names;
        if (!quantization_.rules.empty()) {
            for (const std::string_view list : split_string(block_lists_, " ")) {
                for (const std::string_view module : split_string(modules, " ")) {
                    names.push_back(format_text("{}.{}.{}", list, index_, module));
                }
            }
        }
        const auto* rule = quantization_.find_rule(names);
        return rule != nullptr ? rule->format : quantization_.default_format;
    }

    /// `mixtral_name` is that of Mixtral's checkpoints, and `name` that of the others. transformers 5 stacks a layer's
    /// experts in the tensor `stacked_name`.
    [[nodiscard]] std::optional<WeightFormat> find_expert_format(std::string_view name, std::string_view mixtral_name,
                                                                 std::string_view stacked_name,
                                                                 std::int64_t expert_count) const {
        const auto find_for_expert = [&](std::int64_t expert) {
            return find_format(format_text("mlp.experts.{0}.{1} block_sparse_moe.experts.{0}.{2} mlp.experts.{3}",
                                           expert, name, mixtral_name, stacked_name));
        };
        const std::optional<WeightFormat> format = find_for_expert(0);
        if (format != find_for_expert(expert_count - 1)) {
            throw InputError(
                "the quantization config gives experts 0 and {} of layer {} different formats; a layer's "
                "experts must share one",
                expert_count - 1, index_);
        }
        return format;
    }

private:
    const QuantizationConfig& quantization_;
    std::string_view block_lists_;
    std::int64_t index_;
};

}  // namespace

QuantizationConfig load_quantization_config(const ConfigFields& root, const std::string& path) {
    if (get_file_name(path) == kConfigFileName) {
        const std::string modelopt_path = path.substr(0, path.size() - kConfigFileName.size()) + "hf_quant_config.json";
        if (file_exists(modelopt_path)) {
            return parse_modelopt_file(ConfigFields(read_text(modelopt_path, kMaxModelOptFileBytes), modelopt_path));
        }
    }
    for (const ConfigFields& fields : {root, root.find_section("text_config").value_or(root)}) {
        // compressed-tensors once wrote compression_config, and MLX writes quantization.
        for (const std::string_view key : {"quantization_config", "compression_config", "quantization"}) {
            if (fields.is_set(key)) return parse_quantization_config(*fields.find_section(key));
        }
    }
    return {};
}

BlockFormats resolve_block_formats(const QuantizationConfig& quantization, const TransformerConfig& config,
                                   const ModuleNames& names, std::int64_t index, bool is_sparse) {
    using enum Projection;
    BlockFormats formats;
    if (quantization.rules.empty() && !quantization.default_format) return formats;
    const BlockModules modules(quantization, names.block_lists, index);
    const auto resolve = [&](Projection projection, std::string_view module) {
        formats[std::to_underlying(projection)] = modules.find_format(module);
    };
    if (config.latent.cache_rank > 0) {
        resolve(query, config.latent.query_rank > 0 ? "self_attn.q_b_proj" : names.query);
        if (config.latent.query_rank > 0) resolve(query_down, "self_attn.q_a_proj");
        resolve(kv_down, "self_attn.kv_a_proj_with_mqa");
        resolve(kv_up, "self_attn.kv_b_proj");
    } else {
        resolve(query, names.query);
        resolve(key, names.key);
        resolve(value, names.value);
    }
    resolve(output, names.output);
    if (!is_sparse) {
        if (config.family.gated_mlp) resolve(gate, names.gate);
        resolve(up, names.up);
        resolve(down, names.down);
        return formats;
    }
    formats[std::to_underlying(expert_gate_up)] =
        modules.find_expert_format("gate_proj", "w1", "gate_up_proj", config.experts.count);
    formats[std::to_underlying(expert_down)] =
        modules.find_expert_format("down_proj", "w2", "down_proj", config.experts.count);
    if (config.experts.shared_width > 0) {
        resolve(shared_gate, "mlp.shared_experts.gate_proj mlp.shared_expert.gate_proj");
        resolve(shared_up, "mlp.shared_experts.up_proj mlp.shared_expert.up_proj");
        resolve(shared_down, "mlp.shared_experts.down_proj mlp.shared_expert.down_proj");
    }
    return formats;
}

void summarize_quantization(const QuantizationConfig& quantization, TransformerConfig& config) {
    CheckpointQuantization& summary = config.quantization;
    summary.cache_type = quantization.cache_type;
    const std::array<std::string, 1> head_name{"lm_head"};
    if (const auto* rule = quantization.find_rule(head_name); rule != nullptr && !config.tied_embeddings) {
        summary.head_format = rule->format;
    }
    const auto add_format = [&](const std::optional<WeightFormat>& format) {
        if (format && (!summary.main_format || format->bits < summary.main_format->bits)) summary.main_format = format;
    };
    for (const auto* groups : {&config.blocks, &config.decoder_blocks}) {
        for (const BlockGroup& group : *groups) std::ranges::for_each(group.formats, add_format);
    }
    add_format(summary.head_format);
}

}  // namespace layersim
