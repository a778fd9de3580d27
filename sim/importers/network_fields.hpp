#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sim/graph/network.hpp"

// The keys of a network file, other than those of each operator. The reader and the writer share these lists.

namespace layersim {

constexpr std::string_view kNetworkFormat = "layersim-network";
constexpr std::int64_t kNetworkVersion = 1;

/// A layer that lists no inputs reads the previous layer, unless it is a source.
inline std::vector<LayerId> make_default_inputs(const Operation& operation, LayerId id) {
    return is_source(operation) || id == 0 ? std::vector<LayerId>{} : std::vector{id - 1};
}

/// Calls `field(key, value)` for each optional key that describes the whole network.
void visit_fields(NetworkInfo& info, auto&& field) {
    field("seq_len", info.seq_len);
    field("dtype", info.dtype);
    field("transformer", info.transformer);
    field("hugging_face", info.hugging_face);
    field("tanh_gelu", info.tanh_gelu);
    field("recorded_step", info.recorded_step);
    field("compiled", info.compiled);
    field("cuda_graphs", info.cuda_graphs);
}

/// Calls `field(key, value[, FieldPresence])` for each key but the layer's name, type and inputs.
void visit_fields(Layer& layer, auto&& field) {
    std::visit(
        [&](auto& op) {
            if constexpr (requires { op.visit_fields(field); }) op.visit_fields(field);
        },
        layer.operation);
    field("shape", layer.shape);
    field("dtype", layer.dtype);
    field("weight_dtype", layer.weight_dtype);
    field("bytes_per_weight", layer.bytes_per_weight);
    field("autocast", layer.autocast);
    field("count", layer.count);
    field("checkpoint", layer.checkpoint);
    field("shares_weights", layer.shares_weights);
    field("is_cache", layer.is_cache);
    field("pass", layer.pass);
    field("free_in", layer.free_in);
    field("strided_in", layer.strided_in);
    field("transposed_in", layer.transposed_in);
    field("other_layout_in", layer.other_layout_in);
}

}  // namespace layersim
