#include <doctest/doctest.h>

#include <format>
#include <random>

#include "sim/graph/parameters.hpp"
#include "sim/importers/load.hpp"
#include "sim/importers/network_file.hpp"
#include "sim/passes/passes.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

using doctest::Contains;
using Function = PointwiseOp::Function;
using Strings = std::vector<std::string>;

const ViewOp kReshape{ViewOp::Kind::reshape};
const ViewOp kSlice{ViewOp::Kind::slice};

Network shard_network(const Network& network, std::int64_t gpu_count) {
    return apply_tensor_parallelism(network, {.tensor_parallel = gpu_count}).value();
}

LayerId find_layer(const Network& network, std::string_view name) {
    for (LayerId id = 0; id < network.size(); ++id) {
        if (network[id].name == name) return id;
    }
    throw InputError("no layer is named '{}'", name);
}

std::string format_shape(const Network& network, std::string_view name) {
    return to_string(network.shape(find_layer(network, name)));
}

/// Each collective as "NAME after INPUT".
Strings list_collectives(const Network& network) {
    Strings names;
    for (LayerId id = 0; id < network.size(); ++id) {
        const Layer& layer = network[id];
        if (layer.is<CollectiveOp>()) names.push_back(layer.name + " after " + network[layer.inputs[0]].name);
    }
    return names;
}

/// 16 -> `width` -> 16 features, with `middle` between the two linear layers.
Network make_mlp(std::int64_t width, const Operation& middle = PointwiseOp{Function::gelu}) {
    Network network({.name = "mlp"}, 3);
    const LayerId input = network.add("x", InputOp{}, {}, make_batched_extents({16}));
    const LayerId up = network.add("mlp.up", LinearOp{.out_features = width, .bias = true}, {input});
    const LayerId down = network.add("mlp.down", LinearOp{.out_features = 16}, {network.add("mlp.act", middle, {up})});
    network.add("add", PointwiseOp{Function::add}, {input, down});
    return network;
}

/// Self-attention as a tracer records it: a fused QKV projection, reshapes and transposes. Heads have 8 features.
Network make_attention(std::int64_t length, std::int64_t heads, std::int64_t kv_heads, bool is_fused = true) {
    Network network({.name = "attention"}, 2);
    const LayerId input = network.add("x", InputOp{}, {}, make_batched_extents({length, 32}));
    const LayerId qkv = network.add("attn.qkv", LinearOp{.out_features = (heads + 2 * kv_heads) * 8}, {input});
    const ViewOp transpose{ViewOp::Kind::transpose, {0, 2, 1, 3}};
    const auto split_heads = [&](const std::string& name, std::int64_t count) {
        const LayerId slice = network.add(name + ".slice", kSlice, {qkv}, make_batched_extents({length, count * 8}));
        const LayerId view = network.add(name + ".view", kReshape, {slice}, make_batched_extents({length, count, 8}));
        return network.add(name, transpose, {view});
    };
    const std::vector operands{split_heads("q", heads), split_heads("k", kv_heads), split_heads("v", kv_heads)};
    LayerId output = 0;
    if (is_fused) {
        output = network.add("attn", AttentionOp{}, operands);
    } else {
        const LayerId scores = network.add("scores", MatmulOp{.trans_b = true}, {operands[0], operands[1]});
        output = network.add("attn", MatmulOp{}, {network.add("softmax", SoftmaxOp{}, {scores}), operands[2]});
    }
    output = network.add("merge", kReshape, {network.add("transpose", transpose, {output})},
                         make_batched_extents({length, heads * 8}));
    network.add("attn.out", LinearOp{.out_features = 32}, {output});
    return network;
}

TEST_CASE("an MLP becomes a column-parallel layer, a row-parallel layer and an all-reduce") {
    Network local = shard_network(make_mlp(64), 4);
    CHECK(format_shape(local, "mlp.act") == "3x16");
    CHECK(count_parameters(local).trainable_count() == 16 * 16 + 16 + 16 * 16);
    CHECK(list_collectives(local) == Strings{"mlp.all_reduce after mlp.down"});
    CHECK(local[find_layer(local, "add")].inputs[1] == find_layer(local, "mlp.all_reduce"));
    local.set_batch(5);
    CHECK(format_shape(local, "mlp.all_reduce") == "5x16");
}

TEST_CASE("an uneven MLP width gives the size of the largest shard") {
    CHECK(format_shape(shard_network(make_mlp(10), 4), "mlp.up") == "3x3");
}

TEST_CASE("attention is split by heads, and KV heads are replicated when there are fewer than GPUs") {
    const Network grouped = shard_network(make_attention(5, 8, 2), 4);
    CHECK(format_shape(grouped, "attn.qkv") == "2x5x32");  // 2 query heads, 1 key head and 1 value head
    CHECK(format_shape(grouped, "q") == "2x2x5x8");
    CHECK(format_shape(grouped, "k") == "2x1x5x8");
    CHECK(list_collectives(grouped) == Strings{"attn.all_reduce after attn.out"});
    CHECK(format_shape(shard_network(make_attention(5, 8, 1), 2), "attn.qkv") == "2x5x48");
    CHECK(format_shape(shard_network(make_attention(5, 8, 8, false), 4), "softmax") == "2x2x5x5");
}

TEST_CASE("random attention shapes give each GPU its heads' parameters") {
    std::mt19937 generator(1);  // NOLINT(cert-msc51-cpp): reproducible
    const auto draw = [&](int max) { return std::uniform_int_distribution<std::int64_t>(0, max)(generator); };
    for (int trial = 0; trial < 200; ++trial) {
        const std::int64_t gpu_count = std::int64_t{2} << draw(2);
        const std::int64_t kv_heads = std::int64_t{1} << draw(4);
        const std::int64_t heads = std::max(gpu_count, kv_heads) * (1 + draw(2));
        const std::int64_t length = draw(1) == 0 ? heads : 1 + draw(8);
        CAPTURE(std::format("{} GPUs, {} heads, {} KV heads, length {}", gpu_count, heads, kv_heads, length));
        const Network local = shard_network(make_attention(length, heads, kv_heads), gpu_count);
        const std::int64_t local_heads = heads / gpu_count + std::max<std::int64_t>(1, kv_heads / gpu_count);
        CHECK(count_parameters(local).weights == static_cast<double>(2 * local_heads * 8 * 32));
    }
}

TEST_CASE("a Llama has two all-reduces in each block, one after the embedding, and an all-gather of the logits") {
    const Network local = shard_network(load_network("llama-3.1-8b", {.seq_len = 10}), 4);
    CHECK(list_collectives(local) ==
          Strings{"embed_tokens.all_reduce after embed_tokens", "layers.0.attn.all_reduce after layers.0.attn.o_proj",
                  "layers.0.mlp.all_reduce after layers.0.mlp.down_proj", "lm_head.all_gather after lm_head"});
    CHECK(local[find_layer(local, "layers.0.mlp.all_reduce")].count == 32);
    CHECK(format_shape(local, "lm_head") == "1x10x32064");
    CHECK(format_shape(local, "lm_head.all_gather") == "1x10x128256");
    constexpr double kNormWeights = 65 * 4096;
    CHECK(count_parameters(local).weights == (8'030'261'248 - kNormWeights) / 4 + kNormWeights);
}

TEST_CASE("routed and shared experts share one all-reduce, after their sum") {
    const Network local = shard_network(load_network("deepseek-v2-lite", {.seq_len = 10}), 2);
    CHECK(std::ranges::contains(list_collectives(local), "layers.1.moe.all_reduce after layers.1.moe.shared.add"));
    CHECK(list_collectives(local).size() == 6);
    CHECK(format_shape(local, "layers.1.moe.gate_up_proj") == "1x10x6x1408");
    CHECK(format_shape(local, "layers.1.attn.kv_a_proj") == "1x10x576");
}

TEST_CASE("a saved network is sharded like the config that it came from") {
    for (const char* name : {"gpt-oss-20b", "t5-small", "bert-base", "qwen3-8b", "vit-b-16", "gemma-3-1b"}) {
        const Network network = load_network(name);
        CHECK_MESSAGE(serialize_network(shard_network(parse_network(serialize_network(network), {}), 4)) ==
                          serialize_network(shard_network(network, 4)),
                      name);
    }
}

TEST_CASE("a partly sharded network reports its coverage") {
    const Network local = shard_network(load_network("alexnet"), 2);
    REQUIRE(local.info().notes.size() == 1);
    CHECK(local.info().notes[0].contains("shards 2 of the 8"));
}

TEST_CASE("a graph that cannot be sharded is an error that names the cause") {
    const auto check_error = [](const Network& network, std::int64_t gpu_count, const char* expected) {
        CHECK_THROWS_WITH_AS(shard_network(network, gpu_count), Contains(expected), InputError);
    };
    check_error(load_network("resnet18"), 2, "nothing to shard in 'resnet18'");
    check_error(make_mlp(64, NormOp{NormOp::Kind::layer}), 2, "nothing to shard");
    check_error(make_mlp(64, SoftmaxOp{}), 2, "nothing to shard");
    check_error(make_attention(5, 6, 6), 4, "does not divide the 6 heads");
    check_error(make_attention(5, 12, 3), 2, "the 3 KV heads");
    check_error(make_attention(5, 6, 6, false), 4, "(size 6)");
    check_error(shard_network(make_mlp(64), 2), 2, "'mlp.all_reduce' is a collective");
}

}  // namespace
}  // namespace layersim
