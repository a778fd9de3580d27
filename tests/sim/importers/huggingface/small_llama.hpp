#pragma once

#include <format>

#include "sim/importers/huggingface/builder.hpp"

namespace layersim {

/// Four blocks with a hidden size of 64. The first of two equal keys wins, so `keys` may replace any of its own.
inline std::string make_small_llama_json(std::string_view keys) {
    return std::format(R"({{{}, "model_type":"llama", "hidden_size":64, "num_hidden_layers":4,
        "num_attention_heads":8, "intermediate_size":128, "vocab_size":100, "max_position_embeddings":256}})",
                       keys);
}

inline Network make_small_llama(std::string_view keys) {
    return import_transformer(parse_transformer_config(make_small_llama_json(keys), "small.json"), {});
}

}  // namespace layersim
