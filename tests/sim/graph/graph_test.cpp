#include <doctest/doctest.h>

#include <random>

#include "sim/graph/network.hpp"
#include "sim/graph/parameters.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

using doctest::Contains;
using Function = PointwiseOp::Function;

/// A network of one layer on inputs of these shapes.
Network make_single_layer_network(Operation operation, std::initializer_list<Shape> inputs,
                                  std::optional<Extents> explicit_shape = {}) {
    Network network;
    std::vector<LayerId> ids;
    for (const Shape& shape : inputs) ids.push_back(network.add("x", InputOp{}, {}, make_fixed_extents(shape)));
    network.add("test", std::move(operation), ids, std::move(explicit_shape));
    return network;
}

std::string infer_output(Operation operation, std::initializer_list<Shape> inputs,
                         std::optional<Extents> explicit_shape = {}) {
    return to_string(
        make_single_layer_network(std::move(operation), inputs, std::move(explicit_shape)).shapes().back());
}

TEST_CASE("each operator infers its output shape") {
    const SlidingWindow stride_two{.kernel = {3}, .stride = {2}, .pad = {1}};
    CHECK(infer_output(ConvOp{.out_channels = 8, .window = stride_two}, {{2, 3, 9, 10}}) == "2x8x5x5");
    CHECK(infer_output(ConvOp{.out_channels = 8, .window = {.kernel = {3}, .dilation = {4}}}, {{2, 3, 20}}) ==
          "2x8x12");
    CHECK(infer_output(
              ConvOp{.out_channels = 4, .groups = 4, .window = stride_two, .transposed = true, .output_pad = {1}},
              {{2, 4, 8, 8}}) == "2x4x16x16");
    CHECK(infer_output(PoolOp{.window = {.kernel = {3}, .stride = {2}}, .ceil = true}, {{1, 1, 112, 5}}) == "1x1x56x2");
    CHECK(infer_output(PoolOp{.output = {1, 2, 3}}, {{1, 4, 9, 9, 9}}) == "1x4x1x2x3");
    CHECK(infer_output(MatmulOp{}, {{2, 3}, {4, 3, 5}}) == "4x2x5");
    CHECK(infer_output(MatmulOp{.trans_b = true}, {{3}, {5, 3}}) == "5");
    CHECK(infer_output(AttentionOp{}, {{2, 8, 5, 16}, {2, 2, 9, 16}, {2, 2, 9, 4}}) == "2x8x5x4");
    CHECK(infer_output(RecurrentOp{.hidden = 6, .bidirectional = true}, {{7, 2, 3}}) == "7x2x12");
    CHECK(infer_output(PointwiseOp{Function::where}, {{4, 1}, {3}, {2, 1, 1}}) == "2x4x3");
    CHECK(infer_output(PointwiseOp{Function::gated_activation}, {{4, 6}}) == "4x3");
    CHECK(infer_output(ReduceOp{.axes = {-1, 0}}, {{2, 3, 4}}) == "3");
    CHECK(infer_output(ConcatOp{-1}, {{2, 3}, {2, 5}, {2, 1}}) == "2x9");
    CHECK(infer_output(ViewOp{ViewOp::Kind::transpose, {2, 0, 1}}, {{2, 3, 4}}) == "4x2x3");
    CHECK(infer_output(ViewOp{ViewOp::Kind::reshape}, {{2, 3, 4}}, Extents{{4}, kInferredExtent}) == "4x6");
    CHECK(infer_output(CopyOp{.kind = CopyOp::Kind::resize, .scale = 2}, {{1, 3, 4, 5}}) == "1x3x8x10");
}

TEST_CASE("invalid shapes are rejected with the layer and the cause") {
    const ConvOp stem{.out_channels = 8, .in_channels = 3, .window = {.kernel = {7}}};
    CHECK_THROWS_WITH(infer_output(stem, {{1, 224, 224, 3}}), Contains("layer 'test' (conv): channel mismatch"));
    CHECK_THROWS_WITH(infer_output(stem, {{1, 3, 6, 6}}), Contains("does not fit"));
    CHECK_THROWS_WITH(infer_output(stem, {}), Contains("expected at least 1 input, got 0"));
    CHECK_THROWS_WITH(infer_output(ConvOp{.out_channels = 8, .groups = 3, .window = stem.window}, {{1, 6, 9, 9}}),
                      Contains("groups do not divide"));
    CHECK_THROWS_WITH(infer_output(LinearOp{.out_features = 0}, {{1, 6}}), Contains("empty"));
    CHECK_THROWS_WITH(infer_output(LinearOp{.out_features = kMaxElements}, {{2, 6}}), Contains("too large"));
    CHECK_THROWS_WITH(infer_output(MatmulOp{}, {{2, 3}, {4, 5}}), Contains("the inner dimensions are 3 and 4"));
    CHECK_THROWS_WITH(infer_output(PointwiseOp{Function::add}, {{2, 3}, {2, 4}}), Contains("do not broadcast"));
    CHECK_THROWS_WITH(infer_output(ConcatOp{}, {{2, 3}, {3, 3}}), Contains("cannot concatenate"));
    CHECK_THROWS_WITH(infer_output(ViewOp{ViewOp::Kind::transpose, {0, 0}}, {{2, 3}}), Contains("each axis"));
    CHECK_THROWS_WITH(infer_output(ViewOp{ViewOp::Kind::reshape}, {{7}}, Extents{{2}, {-1}}),
                      Contains("input shape 7 (7 elements) is not divisible by the target shape 2x-1"));
    CHECK_THROWS_WITH(infer_output(SoftmaxOp{}, {{7}}, Extents{{8}}),
                      Contains("explicit shape 8 differs from the inferred shape 7"));
}

TEST_CASE("a convolution's output size is its number of window positions") {
    std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
    const auto random_int = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
    for (int trial = 0; trial < 300; ++trial) {
        const int size = random_int(13, 40);
        const SlidingWindow window{
            {random_int(1, 5)}, {random_int(1, 4)}, {random_int(0, 3)}, {random_int(0, 3)}, {random_int(1, 3)}};
        std::int64_t position_count = 0;
        const int last_tap = (window.kernel[0] - 1) * window.dilation[0];
        for (int offset = -window.pad[0]; offset + last_tap < size + window.pad_end[0]; offset += window.stride[0])
            ++position_count;
        CHECK(ConvOp{.window = window}.infer_output_shape({1, 1, size}) == Shape{1, 1, position_count});
    }
}

TEST_CASE("a transposed convolution restores the input size of the convolution that it inverts") {
    const SlidingWindow window{.kernel = {4}, .stride = {2}, .pad = {1}};
    const Shape image{1, 1, 8, 6};
    const Shape feature_map = ConvOp{.window = window}.infer_output_shape(image);
    CHECK(ConvOp{.window = window, .transposed = true}.infer_output_shape(feature_map) == image);
    const Window cost_window = make_window(window, image, feature_map);
    CHECK(cost_window.input_pixels() == 48);
    CHECK(cost_window.output_pixels() == 12);
    CHECK(cost_window.filter_taps() == 16);
}

TEST_CASE("each type name denotes exactly one operator") {
    std::size_t type_count = 0;
    const auto check_type_names = [&]<class Op>() {
        for (const std::string_view name : Op::kTypeNames) {
            const Operation operation = make_operation(name);
            CHECK(std::holds_alternative<Op>(operation));
            CHECK(get_type_name(operation) == name);
            ++type_count;
        }
    };
    [&]<class... Ops>(const std::variant<Ops...>& /*operation*/) {
        (check_type_names.template operator()<Ops>(), ...);
    }(Operation{});
    CHECK(type_count > std::variant_size_v<Operation>);
    CHECK(get_type_name(PointwiseOp{Function::gated_activation}) == "gated_activation");
    CHECK(get_type_name(Operation{}) == "input");
}

TEST_CASE("explicit shapes scale with the batch size") {
    Network network({}, 2);
    const LayerId input = network.add("x", InputOp{}, {}, make_batched_extents({5, 12}));
    const LayerId heads = network.add("heads", ViewOp{ViewOp::Kind::reshape}, {input}, Extents{{0, 3}, {5}, {4}});
    const LayerId scores = network.add("scores", MatmulOp{.trans_b = true}, {heads, heads});
    CHECK(network.get_consumers(heads) == std::vector{scores, scores});

    Network copy = network;
    copy.set_batch(7);
    CHECK(copy.shape(scores) == Shape{21, 5, 5});
    CHECK(network.shape(scores) == Shape{6, 5, 5});
    for (const std::int64_t batch : {0L, -4L, 1'000'000'000'000'000'000L}) {
        CHECK_THROWS_WITH(copy.set_batch(batch), Contains("the batch size is"));
    }
    CHECK_THROWS_WITH(make_single_layer_network(SoftmaxOp{}, {{1, 4}}).set_batch(2), Contains("is fixed at 1"));
}

TEST_CASE("parameters count repeats, and shared weights once") {
    Network network;
    const LayerId tokens = network.add("tokens", InputOp{}, {}, make_batched_extents({9}));
    const LayerId embedded = network.add("embed", EmbeddingOp{.rows = 100, .features = 8}, {tokens});
    const LayerId block = network.add(
        {.name = "mlp", .operation = LinearOp{.out_features = 8, .bias = true}, .inputs = {embedded}, .count = 3});
    network.add({.name = "head", .operation = LinearOp{100}, .inputs = {block}, .shares_weights = true});
    CHECK(count_parameters(network).trainable_count() == 800 + 3 * 72);
    CHECK(count_parameters(make_single_layer_network(RecurrentOp{.hidden = 64}, {{100, 1, 64}})).trainable_count() ==
          33'280);
    CHECK(count_parameters(make_single_layer_network(NormOp{}, {{1, 16, 2, 2}})).total_count() == 64);
}

TEST_CASE("a topological sort orders dependencies and reports a cycle") {
    using Edges = std::vector<std::pair<std::size_t, std::size_t>>;
    const TopologicalOrder order = sort_topologically(4, Edges{{2, 1}, {0, 2}, {1, 3}});
    CHECK(order.nodes == std::vector<std::size_t>{0, 2, 1, 3});
    CHECK_FALSE(order.cycle_node);
    CHECK(sort_topologically(3, Edges{{1, 2}, {2, 1}}).cycle_node > 0U);
}

}  // namespace
}  // namespace layersim
