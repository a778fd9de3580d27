#include "sim/importers/huggingface/builder.hpp"

#include <utility>

#include "sim/graph/resize.hpp"
#include "sim/importers/huggingface/block_builder.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

using Function = PointwiseOp::Function;

/// Long-context models rarely run at their limit.
constexpr std::int64_t kMaxDefaultSeqLen = 2048;
/// For a model with no limit: the length that T5 was trained at.
constexpr std::int64_t kDefaultSeqLenWithoutLimit = 512;

/// The embedding, the stacks and the head.
class ModelBuilder {
public:
    ModelBuilder(const TransformerConfig& config, const TransformerBuildOptions& options, Network& network)
        : config_(config),
          family_(config.family),
          options_(options),
          network_(network),
          builder_(config, options, network) {}

    void build() {
        const LayerId hidden = family_.architecture == ModelFamily::Architecture::encoder_decoder
                                   ? add_encoder_decoder()
                                   : add_single_stack();
        if (config_.vision_tower_parameters > 0) builder_.add_weight("vision_tower", {config_.vision_tower_parameters});
        add_head(hidden);
    }

private:
    LayerId add_single_stack() {
        const LayerId embedded = family_.has_image_input
                                     ? add_image_embedding()
                                     : add_text_embedding("", options_.phase == Phase::decode ? 1 : options_.seq_len);
        const LayerId hidden = builder_.add_stack("layers", config_.blocks, embedded,
                                                  family_.architecture == ModelFamily::Architecture::decoder);
        if (config_.embedding_width == config_.hidden) return hidden;
        return builder_.add_linear("project_out", hidden, config_.embedding_width, false);
    }

    LayerId add_encoder_decoder() {
        LayerId encoder_output = 0;
        if (options_.phase != Phase::decode) {
            encoder_output =
                builder_.add_stack("encoder", config_.blocks, add_text_embedding("encoder.", options_.seq_len), false);
        } else {
            add_encoder_weights();
        }
        if (config_.decoder_layers == 0) return encoder_output;
        const LayerId embedded = add_text_embedding("decoder.", options_.phase == Phase::step ? options_.seq_len : 1);
        return builder_.add_stack("decoder", config_.decoder_blocks, embedded, true, encoder_output);
    }

    /// The encoder's weights stay in memory during decoding.
    void add_encoder_weights() {
        const std::int64_t widths =
            4 * config_.heads * config_.head_dim + (family_.gated_mlp ? 3 : 2) * config_.mlp_width;
        std::int64_t block_count = 0;
        for (const BlockGroup& group : config_.blocks) block_count += group.count;
        builder_.add_weight("encoder", {block_count, widths, config_.hidden}, 1);
    }

    LayerId add_index_input(const std::string& name, Extents extents) {
        return builder_.add(
            {.name = name, .operation = InputOp{}, .shape = std::move(extents), .dtype = DataType::int64});
    }

    LayerId add_text_embedding(const std::string& prefix, std::int64_t length) {
        const LayerId tokens = add_index_input(prefix + "input_ids", make_batched_extents({length}));
        LayerId sum = builder_.add({.name = prefix + "embed_tokens",
                                    .operation = EmbeddingOp{config_.vocab_size, config_.embedding_width},
                                    .inputs = {tokens},
                                    .shares_weights = std::exchange(has_embedding_, true)});
        if (family_.scales_embedding) sum = builder_.add_pointwise("embed_tokens.scale", Function::mul, {sum});
        if (config_.embedding_width != config_.hidden)
            sum = builder_.add_linear("project_in", sum, config_.hidden, false);
        if (config_.token_types > 0) {
            const LayerId types =
                builder_.add("embed_types", EmbeddingOp{config_.token_types, config_.hidden}, {tokens});
            sum = builder_.add_pointwise("embed_types.add", Function::add, {sum, types});
        }
        if (family_.positions == ModelFamily::PositionEncoding::learned) {
            const LayerId position_embeddings =
                builder_.add("embed_positions", EmbeddingOp{config_.position_rows, config_.hidden},
                             {add_index_input("position_ids", make_fixed_extents({1, length}))});
            sum = builder_.add_pointwise("embed_positions.add", Function::add, {sum, position_embeddings});
        }
        if (family_.has_embedding_norm) sum = builder_.add_norm("embed_norm", sum);
        return builder_.add_dropout(prefix + "embed_dropout", sum, config_.dropout.embedding);
    }

    LayerId add_image_embedding() {
        const ImageSizes& sizes = config_.image;
        const Shape sample =
            options_.image ? get_sample_shape(*options_.image, 3) : Shape{sizes.channels, sizes.side, sizes.side};
        const auto patch = static_cast<std::int32_t>(sizes.patch);
        const LayerId patches = builder_.add(
            "embed_patches", ConvOp{config_.hidden, sizes.channels, 1, {.kernel = {patch}, .stride = {patch}}, true},
            {builder_.add("pixel_values", InputOp{}, {}, sample)});
        const auto length = static_cast<std::int64_t>(network_.shape(patches).elements(2));
        const LayerId first =
            builder_.add("class_token.expand", ViewOp{ViewOp::Kind::expand},
                         {builder_.add_weight("class_token", {1, 1, config_.hidden})}, {1, config_.hidden});
        const LayerId rows =
            builder_.add("embed_patches.rows", ViewOp{ViewOp::Kind::reshape}, {patches}, {length, config_.hidden});
        const LayerId tokens = builder_.add("class_token.concat", ConcatOp{1}, {first, rows});

        const std::int64_t trained_length = (sizes.side / sizes.patch) * (sizes.side / sizes.patch);
        LayerId position_embeddings = builder_.add_weight("embed_positions", {1, trained_length + 1, config_.hidden});
        if (length != trained_length) {
            position_embeddings = builder_.add({"embed_positions.resize",
                                                CopyOp{CopyOp::Kind::resize},
                                                {position_embeddings},
                                                make_fixed_extents({1, length + 1, config_.hidden})});
        }
        const LayerId sum = builder_.add_pointwise("embed_positions.add", Function::add, {tokens, position_embeddings});
        return builder_.add_dropout("embed_dropout", sum, config_.dropout.embedding);
    }

    LayerId select_position(std::string_view name, LayerId hidden) {
        if (builder_.get_length(hidden) == 1) return hidden;
        return builder_.add(name, ViewOp{ViewOp::Kind::slice}, {hidden}, {1, network_.shape(hidden).back()});
    }

    LayerId add_pooler(LayerId hidden) {
        const LayerId dense =
            builder_.add_linear("pooler", select_position("first_token", hidden), config_.hidden, true);
        return builder_.add_pointwise("pooler.tanh", Function::tanh, {dense});
    }

    LayerId add_logits(LayerId hidden, bool bias) {
        if (bias && config_.tied_embeddings) builder_.add_weight("lm_head.bias", {config_.vocab_size}, 0);
        LayerId scores = builder_.add_with_format(
            {.name = "lm_head",
             .operation = LinearOp{.out_features = config_.vocab_size, .bias = bias},
             .inputs = {hidden},
             .shares_weights = config_.tied_embeddings},
            options_.uses_checkpoint_formats ? config_.quantization.head_format : std::nullopt);
        if (!config_.has_logit_softcapping) return scores;
        scores = builder_.add_pointwise("lm_head.cap", Function::tanh,
                                        {builder_.add_pointwise("lm_head.div", Function::div, {scores})});
        return builder_.add_pointwise("lm_head.mul", Function::mul, {scores});
    }

    void add_masked_lm_head(LayerId hidden) {
        const LayerId dense = builder_.add_linear("lm_head.dense", hidden, config_.hidden, true);
        add_logits(builder_.add_norm("lm_head.norm", builder_.add_activation("lm_head.act", dense)), true);
    }

    void add_causal_lm_head(LayerId hidden) {
        if (!options_.serving && options_.phase == Phase::step) {
            add_logits(hidden, false);
            return;
        }
        builder_.add("sample", ReduceOp{ReduceOp::Function::argmax, {-1}},
                     {add_logits(select_position("last_token", hidden), false)});
    }

    void add_sequence_classifier(LayerId hidden) {
        // A decoder scores every position and keeps the last.
        const bool encoder = family_.architecture == ModelFamily::Architecture::encoder;
        if (family_.has_image_input) {
            hidden = select_position("first_token", hidden);
        } else if (family_.architecture != ModelFamily::Architecture::decoder) {
            hidden = add_pooler(hidden);
        }
        builder_.add_linear("classifier", hidden, config_.labels,
                            encoder || family_.architecture == ModelFamily::Architecture::encoder_decoder);
    }

    void add_head(LayerId hidden) {
        switch (config_.head) {
            case ModelHead::language_model:
                return family_.architecture == ModelFamily::Architecture::encoder ? add_masked_lm_head(hidden)
                                                                                  : add_causal_lm_head(hidden);
            case ModelHead::masked_language_model: return add_masked_lm_head(hidden);
            case ModelHead::pretraining: add_masked_lm_head(hidden); return add_sequence_classifier(hidden);
            case ModelHead::sequence_classification: return add_sequence_classifier(hidden);
            case ModelHead::token_classification:
                builder_.add_linear("classifier", hidden, config_.labels, true);
                return;
            default:
                if (family_.has_pooler) add_pooler(hidden);
        }
    }

    const TransformerConfig& config_;
    const ModelFamily& family_;
    const TransformerBuildOptions& options_;
    Network& network_;
    BlockBuilder builder_;
    bool has_embedding_ = false;
};

}  // namespace

std::int64_t get_default_seq_len(const TransformerConfig& config, std::int64_t generated_count) {
    if (config.position_limit == 0) return kDefaultSeqLenWithoutLimit;
    return std::clamp<std::int64_t>(config.position_limit - generated_count, 1, kMaxDefaultSeqLen);
}

void check_seq_len(const TransformerConfig& config, std::int64_t seq_len, std::int64_t generated_count) {
    if (config.position_limit == 0 || seq_len <= config.position_limit - generated_count) return;
    std::string requested = format_text("--seq-len {} and --generate {} are", seq_len, generated_count);
    if (generated_count == 0) requested = format_text("--seq-len {} is", seq_len);
    if (generated_count >= config.position_limit)
        requested = format_text("--generate {} and a prompt are", generated_count);
    throw InputError("{}: {} beyond the {} positions that {} allows", config.name, requested, config.position_limit,
                     config.position_limit_key);
}

Network build_transformer(const std::shared_ptr<const TransformerConfig>& config,
                          const TransformerBuildOptions& options) {
    const bool has_image_input = config->family.has_image_input;
    if (options.image && !has_image_input) {
        throw InputError("{} takes tokens, not an image; set their count with --seq-len instead of --input",
                         config->name);
    }
    Network network({.name = config->name,
                     .dtype = config->type,
                     .seq_len = has_image_input ? std::nullopt : std::optional(options.seq_len),
                     .config = config,
                     .transformer = true,
                     .hugging_face = true,
                     .tanh_gelu = config->activation == "gelu_new"});
    ModelBuilder(*config, options, network).build();
    return network;
}

Network import_transformer(TransformerConfig config, const NetworkSizes& sizes) {
    const std::int64_t seq_len = sizes.seq_len.value_or(get_default_seq_len(config));
    check_seq_len(config, seq_len);
    Network network = build_transformer(std::make_shared<const TransformerConfig>(std::move(config)),
                                        {.seq_len = seq_len, .image = sizes.input});
    return resize_network(std::move(network), {.batch = sizes.batch, .seq_len = sizes.seq_len, .dims = sizes.dims});
}

}  // namespace layersim
