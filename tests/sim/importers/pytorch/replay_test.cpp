#include "sim/importers/pytorch/replay.hpp"

#include <doctest/doctest.h>

#include <random>
#include <tuple>

#include "sim/graph/parameters.hpp"
#include "sim/graph/strides.hpp"
#include "sim/support/error.hpp"

using namespace layersim;

namespace {

TraceArgument make_tensor(AxisSizes sizes, std::string type = "float") { return {std::move(type), {std::move(sizes)}}; }
TraceArgument make_scalar(std::string value = "") { return {.type = "Scalar", .value = std::move(value)}; }

struct TraceBuilder {
    std::vector<TraceEvent> events;

    int add(std::string name, std::vector<TraceArgument> arguments = {}, int parent = -1, bool launches = true) {
        events.push_back(
            {std::make_shared<TraceCall>(TraceCall{std::move(name), std::move(arguments)}), parent, launches});
        return static_cast<int>(events.size()) - 1;
    }
};

/// The layers that run a kernel.
std::vector<LayerId> find_kernel_layers(const Network& network) {
    std::vector<LayerId> ids;
    for (LayerId id = 0; id < network.size(); ++id) {
        if (!network[id].as<InputOp>() && !network[id].as<WeightOp>() && !network[id].as<ViewOp>()) ids.push_back(id);
    }
    return ids;
}

/// Every element's offset, in row-major order.
std::vector<std::int64_t> offsets(const StridedShape& tensor) {
    std::vector<std::int64_t> all{0};
    for (std::size_t axis = 0; axis < tensor.shape.rank(); ++axis) {
        std::vector<std::int64_t> longer;
        for (const std::int64_t start : all) {
            for (std::int64_t index = 0; index < tensor.shape[axis]; ++index) {
                longer.push_back(start + index * tensor.strides[axis]);
            }
        }
        all = longer;
    }
    return all;
}

}  // namespace

TEST_CASE("nested operators count once, and an old trace's stride and padding follow from the next shape") {
    TraceBuilder step;
    const auto operands = {make_tensor({8, 6, 224, 224}), make_tensor({64, 3, 7, 7})};
    const int convolution = step.add("aten::convolution", operands, step.add("aten::conv2d", operands));
    step.add("aten::cudnn_convolution", operands, convolution);
    step.add("aten::view", {make_tensor({64})}, -1, false);
    step.add("aten::relu_", {make_tensor({8, 64, 112, 112})});

    Replay replay = replay_trace(step.events);
    const auto ids = find_kernel_layers(replay.network);
    REQUIRE(ids.size() == 2);
    const ConvOp& conv = *replay.network[ids[0]].as<ConvOp>();
    CHECK(conv.window.stride[0] == 2);
    CHECK(conv.window.pad[1] == 3);
    CHECK(conv.groups == 2);
    CHECK(replay.layer_event_indices[ids[0]] == 1);
    CHECK(replay.network[ids[1]].inputs == std::vector{ids[0]});
    replay.network.set_batch(3);
    CHECK(replay.network.shape(ids[1]) == Shape{3, 64, 112, 112});
}

TEST_CASE("a training step keeps its passes, and only its activations follow the batch") {
    TraceBuilder step;
    step.add("aten::linear", {make_tensor({4, 32}), make_tensor({10, 32}), make_tensor({10})});
    const int backward = step.add("autograd::engine::evaluate_function: AddmmBackward0");
    step.add("aten::mm", {make_tensor({10, 4}), make_tensor({4, 32})}, backward);
    step.add("aten::_foreach_add_", {{"TensorList"}, {"TensorList"}, make_scalar("-0.1")});

    Network network = replay_trace(step.events).network;
    network.set_batch(100);
    const auto ids = find_kernel_layers(network);
    REQUIRE(ids.size() == 3);
    CHECK(count_parameters(network).trainable_count() == 330);
    CHECK(network[ids[1]].pass == LayerPass::backward);
    CHECK(network.shape(network[ids[1]].inputs[0]) == Shape{10, 100});
    CHECK(network.shape(ids[1]) == Shape{10, 32});
    CHECK(network[ids[2]].pass == LayerPass::optimizer);
    CHECK(network.shape(ids[2]) == Shape{330});
    CHECK(network[ids[2]].inputs[0] != network[ids[2]].inputs[1]);
}

TEST_CASE("a convolution's backward call gives the gradients that its output mask selects") {
    TraceBuilder step;
    step.add("aten::convolution_backward",
             {make_tensor({2, 16, 4, 4}), make_tensor({2, 8, 8, 8}), make_tensor({16, 8, 3, 3}), make_scalar("[16]"),
              make_scalar("[2, 2]"), make_scalar("[1, 1]"), make_scalar("[1, 1]"), make_scalar("False"),
              make_scalar("[0, 0]"), make_scalar("1"), make_scalar("[False, True, True]")});
    const Network network = replay_trace(step.events).network;
    const auto ids = find_kernel_layers(network);
    REQUIRE(ids.size() == 2);
    CHECK(network[ids[0]].pass == LayerPass::backward_filter);
    CHECK(network.shape(ids[0]) == Shape{2, 16, 4, 4});
    CHECK(network.shape(ids[1]) == Shape{16});
}

TEST_CASE("autocast's casts are replayed, and an unknown or malformed operator is kept by name") {
    TraceBuilder step;
    const int outer = step.add("aten::linear", {make_tensor({4, 32}), make_tensor({8, 32})});
    step.add("aten::copy_", {make_tensor({4, 32}, "c10::Half"), make_tensor({4, 32})},
             step.add("aten::to", {make_tensor({4, 32})}, outer));
    step.add("aten::linear", {make_tensor({4, 32}, "c10::Half"), make_tensor({8, 32}, "c10::Half")}, outer);
    step.add("my::kernel", {make_tensor({4, 8})});
    step.add("aten::mm", {make_tensor({4, 8}), make_tensor({9, 9})});

    const Network network = replay_trace(step.events).network;
    const auto ids = find_kernel_layers(network);
    REQUIRE(ids.size() == 4);
    CHECK(network.info().dtype == DataType::fp16);
    CHECK(get_type_name(network[ids[0]].operation) == "cast");
    CHECK(network[ids[2]].as<UnknownOp>()->name == "my::kernel");
    CHECK(network[ids[3]].as<UnknownOp>()->name == "aten::mm");
}

TEST_CASE("a collective takes its group from the trace, its argument sizes or the world size, in that order") {
    const auto replay_collective = [](const TraceBuilder& trace) {
        const Network network = replay_trace(trace.events, "trace", 16).network;
        const auto ids = find_kernel_layers(network);
        REQUIRE(ids.size() == 1);
        const auto& collective = std::get<CollectiveOp>(network[ids[0]].operation);
        return std::tuple(collective.kind, collective.gpus, network.shape(ids[0]).elements());
    };
    using enum Collective::Kind;
    TraceBuilder reduce;
    const int outer = reduce.add("c10d::allreduce_", {{"TensorList"}});
    const int record = reduce.add("record_param_comms", {}, outer);
    reduce.add("nccl:all_reduce", {make_tensor({1000})}, record);
    CHECK(replay_collective(reduce) == std::tuple(all_reduce, 16, 1000));
    reduce.events[record].call = std::make_shared<TraceCall>(TraceCall{.name = "record_param_comms", .group_size = 4});
    CHECK(replay_collective(reduce) == std::tuple(all_reduce, 4, 1000));

    const auto replay_call = [&](std::string name, std::vector<TraceArgument> arguments) {
        TraceBuilder trace;
        trace.add(std::move(name), std::move(arguments));
        return replay_collective(trace);
    };
    CHECK(replay_call("c10d::_allgather_base_", {make_tensor({80, 3}), make_tensor({10, 3})}) ==
          std::tuple(all_gather, 8, 240));
    CHECK(replay_call("c10d::_reduce_scatter_base_", {make_tensor({10}), make_tensor({20})}) ==
          std::tuple(reduce_scatter, 2, 10));
    CHECK(replay_call("nccl:_all_gather_base", {make_tensor({10})}) == std::tuple(all_gather, 16, 160));
    CHECK(replay_call("nccl:all_to_all", {make_tensor({64})}) == std::tuple(all_to_all, 16, 64));
    CHECK(replay_call("nccl:broadcast", {make_tensor({64})}) == std::tuple(all_gather, 16, 64));
    CHECK(replay_call("nccl:send 0->1", {make_tensor({64})}) == std::tuple(all_gather, 2, 128));
}

TEST_CASE("a gradient bucket keeps its size at another batch, and a collective without a group is reported") {
    TraceBuilder trace;
    trace.add("aten::linear", {make_tensor({4, 32}), make_tensor({10, 32})});
    trace.add("nccl:all_reduce", {make_tensor({4, 10})});
    trace.add("nccl:all_reduce", {make_tensor({320})});
    Network network = replay_trace(trace.events, "trace", 2).network;
    network.set_batch(8);
    const auto ids = find_kernel_layers(network);
    CHECK(network.shape(ids.at(1)) == Shape{80, 1});
    CHECK(network.shape(ids.at(2)) == Shape{320});
    CHECK(replay_trace(trace.events).unsized_collective == "nccl:all_reduce");
}

TEST_CASE("a DTensor operator is replayed at the sizes of its local shard") {
    TraceBuilder trace;
    const int linear = trace.add("aten::linear", {make_tensor({4, 32}), make_tensor({16, 32})});
    const int global = trace.add("aten::mm", {make_tensor({4, 32}), make_tensor({32, 16})}, linear);
    trace.add("aten::mm", {make_tensor({4, 32}), make_tensor({32, 8})}, global);
    const Network network = replay_trace(trace.events).network;
    const auto ids = find_kernel_layers(network);
    REQUIRE(ids.size() == 1);
    CHECK(network.shape(ids[0]) == Shape{4, 8});
    CHECK(count_parameters(network).trainable_count() == 32 * 8);
}

TEST_CASE("an annotation with an operator's name is not mistaken for that operator") {
    TraceBuilder trace;
    trace.add("aten::silu", {make_tensor({4, 8})}, trace.add("silu"));
    const Network network = replay_trace(trace.events).network;
    CHECK(network[find_kernel_layers(network).at(0)].is<PointwiseOp>());
}

TEST_CASE("a custom operator is replayed whole where it launches most of its kernel time itself") {
    for (const auto& [own_us, expected] : {std::pair(90.0, "unknown"), {1.0, "fill"}}) {
        TraceBuilder trace;
        trace.add("aten::fill_", {make_tensor({8})}, trace.add("my::kernel", {make_tensor({1000})}));
        trace.events[0].own_kernel_us = own_us;
        trace.events[1].own_kernel_us = 10;
        const Network network = replay_trace(trace.events).network;
        CHECK(get_type_name(network[find_kernel_layers(network).at(0)].operation) == expected);
    }
}

TEST_CASE("a custom operator accesses only the indexed rows of a cache or a table") {
    const auto count_read_elements = [](std::string name, std::vector<TraceArgument> arguments) {
        TraceBuilder trace;
        trace.add(std::move(name), std::move(arguments));
        const Network network = replay_trace(trace.events).network;
        double elements = 0;
        for (const LayerId input : network[find_kernel_layers(network).at(0)].inputs)
            elements += network.shape(input).elements();
        return elements;
    };
    const TraceArgument slots = make_tensor({10}, "long int");
    const TraceArgument keys = make_tensor({10, 2, 8});
    for (const std::int64_t block_count : {10'000, 5'000'000}) {
        const TraceArgument cache = make_tensor({block_count, 16, 2, 8});
        CHECK(count_read_elements("_C_cache_ops::reshape_and_cache", {keys, keys, cache, cache, slots}) ==
              4 * 160 + 10);
        CHECK(count_read_elements("_C::paged_attention_v1", {keys, cache, make_tensor({10, 3}, "int")}) ==
              160 + 30 * 256 + 30);
    }
    CHECK(count_read_elements("_C::rotary_embedding", {slots, keys, make_tensor({4096, 8})}) == 10 + 160 + 80);
    CHECK(count_read_elements("fbgemm::split_embedding_codegen_forward_unweighted_cuda",
                              {make_tensor({1'000'000}), make_scalar("64"), make_scalar("32"), slots,
                               make_tensor({6}, "long int")}) == 320 + 10 + 6);
    // Sequence offsets select no rows.
    CHECK(count_read_elements("flash::varlen_fwd", {make_tensor({500, 2, 8}), make_tensor({3}, "int")}) == 8000 + 3);
}

TEST_CASE("an embedding bag has one output row per offset, and scales with the bags") {
    TraceBuilder trace;
    trace.add("aten::embedding_bag",
              {make_tensor({1'000'000, 64}), make_tensor({640}, "long int"), make_tensor({32}, "long int")});
    Network network = replay_trace(trace.events).network;
    CHECK(network.batch() == 32);
    network.set_batch(8);
    const LayerId bag = find_kernel_layers(network).at(0);
    REQUIRE(network[bag].is<EmbeddingBagOp>());
    CHECK(network.shape(bag) == Shape{8, 64});
    CHECK(network.shape(network[bag].inputs.at(0)) == Shape{160});
}

TEST_CASE("index_fill_ updates only the indexed slices") {
    TraceBuilder trace;
    trace.add("aten::index_fill_",
              {make_tensor({3, 1000, 8}), make_scalar("1"), make_tensor({5}, "long int"), make_scalar("0")});
    const Network network = replay_trace(trace.events).network;
    const Layer& layer = network[find_kernel_layers(network).at(0)];
    CHECK(std::get<CopyOp>(layer.operation).in_place);
    CHECK(network.shape(layer.inputs.back()) == Shape{3, 5, 8});
}

TEST_CASE("every form of the scaled matmul has a cost model") {
    const TraceArgument rows = make_tensor({64, 32}, "c10::Float8_e4m3fn");
    for (const std::string suffix : {"", "_v2"}) {
        TraceBuilder trace;
        trace.add("aten::_scaled_mm" + suffix, {rows, make_tensor({32, 16}, "c10::Float8_e4m3fn")});
        trace.add("aten::_scaled_grouped_mm" + suffix, {rows, make_tensor({4, 32, 16}, "c10::Float8_e4m3fn")});
        const Network network = replay_trace(trace.events).network;
        const auto ids = find_kernel_layers(network);
        CHECK(network[ids.at(0)].is<MatmulOp>());
        CHECK(std::get<ExpertsOp>(network[ids.at(1)].operation).experts == 4);
    }
}

TEST_CASE("take, put_ and indexing touch only the indexed elements of a table") {
    const TraceArgument table = make_tensor({1'000'000, 128});
    TraceBuilder trace;
    trace.add("aten::take", {table, make_tensor({64}, "long int")});
    trace.add("aten::put_", {table, make_tensor({64}, "long int"), make_tensor({64}), make_scalar("False")});
    trace.add("aten::index", {table, {}});
    trace.add("aten::relu", {make_tensor({4, 16, 128})});
    const Network network = replay_trace(trace.events).network;
    const auto ids = find_kernel_layers(network);
    CHECK(network.shape(ids.at(0)) == Shape{64});
    CHECK(std::get<CopyOp>(network[ids.at(1)].operation).in_place);
    CHECK(network.shape(ids.at(2)) == Shape{4, 16, 128});
}

TEST_CASE("a grouped matmul may split its columns, and a scaled one may take packed fp4") {
    TraceBuilder trace;
    trace.add("aten::_grouped_mm", {make_tensor({4, 16, 32}), make_tensor({32, 64}), make_tensor({4}, "int")});
    trace.add("aten::_scaled_mm_v2",
              {make_tensor({8, 32}, "c10::Float4_e2m1fn_x2"), make_tensor({32, 16}, "c10::Float4_e2m1fn_x2")});
    const Network network = replay_trace(trace.events).network;
    const auto ids = find_kernel_layers(network);
    CHECK(network.shape(ids.at(0)).elements() == 16 * 64);
    CHECK(network[ids.at(1)].is<MatmulOp>());
}

TEST_CASE("every c10d transfer is a collective") {
    for (const char* name : {"c10d::broadcast_", "c10d::send", "c10d::reduce_", "_c10d_functional::broadcast"}) {
        TraceBuilder trace;
        trace.add(name, {make_tensor({4096})});
        const Network network = replay_trace(trace.events, "trace", 4).network;
        CHECK_MESSAGE(network[find_kernel_layers(network).at(0)].is<CollectiveOp>(), name);
    }
}

TEST_CASE("a compiled step may have empty tensors, and takes its parameters from its gradients") {
    TraceBuilder trace;
    trace.add("triton_poi_fused_0", {make_tensor({0}), make_tensor({4, 0, 8}), make_tensor({4, 8})});
    trace.add("aten::_foreach_add_", {{"TensorList"}, make_scalar("1")});
    CHECK(find_kernel_layers(replay_trace(trace.events).network).size() == 2);

    trace.add("torch::autograd::AccumulateGrad", {make_tensor({8, 16})}, -1, false);
    trace.add("torch::autograd::AccumulateGrad", {make_tensor({16})}, -1, false);
    const Network network = replay_trace(trace.events).network;
    CHECK(count_parameters(network).trainable_count() == 144);
    CHECK(network.shape(find_kernel_layers(network).at(1)) == Shape{144});
}

TEST_CASE("a trace without shapes names the option that records them") {
    TraceBuilder step;
    step.add("aten::relu");
    CHECK_THROWS_WITH_AS(replay_trace(step.events), doctest::Contains("record_shapes=True"), InputError);
}

TEST_CASE("a reshape is a view exactly where strides can reach the same elements") {
    const std::vector<Shape> shapes{{24}, {2, 12}, {6, 4}, {4, 6}, {2, 3, 4}, {3, 2, 4}, {2, 2, 1, 6}, {2, 3, 2, 2}};
    std::mt19937 random(1);
    for (int iteration = 0; iteration < 500; ++iteration) {
        StridedShape source = StridedShape::make_contiguous(shapes[random() % shapes.size()]);
        const std::size_t first = random() % source.shape.rank();
        const std::size_t second = random() % source.shape.rank();
        std::swap(source.shape[first], source.shape[second]);
        std::swap(source.strides[first], source.strides[second]);
        const StridedShape target = StridedShape::make_contiguous(shapes[random() % shapes.size()]);

        // If any strides serve, they are the offsets of the first step along each axis.
        const auto expected = offsets(source);
        StridedShape candidate = target;
        for (std::size_t axis = 0; axis < target.shape.rank(); ++axis) {
            candidate.strides[axis] = expected[static_cast<std::size_t>(target.strides[axis]) % expected.size()];
        }
        const auto view = source.try_view(target);
        REQUIRE(view.has_value() == (offsets(candidate) == expected));
        if (view) CHECK(offsets(*view) == expected);
    }
}
