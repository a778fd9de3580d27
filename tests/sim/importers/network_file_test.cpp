#include "sim/importers/network_file.hpp"

#include <doctest/doctest.h>

#include "sim/graph/parameters.hpp"
#include "sim/importers/load.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

using doctest::Contains;

std::string make_network_file(const std::string& layers, const std::string& top_level_keys = "") {
    return R"({"version": 1, )" + top_level_keys + R"("layers": [{"type": "input", "shape": ["batch", 3, 8, 8]}, )" +
           layers + "]}";
}

constexpr std::string_view kSelfAttention = R"({
  "version": 1, "seq_len": 10,
  "layers": [
    {"type": "input", "shape": ["batch", "seq_len"], "dtype": "int64"},
    {"name": "x", "type": "embedding", "rows": 50, "features": 12},
    {"name": "heads", "type": "reshape", "shape": ["3 * batch", "seq_len", -1]},
    {"type": "attention", "inputs": ["heads", "heads", "heads"], "causal": true},
    {"type": "reshape", "shape": ["batch*seq_len", 12]}
  ]})";

TEST_CASE("a file written by hand needs only what differs from the defaults") {
    const Network network = parse_network(make_network_file(R"(
        {"name": "stem", "type": "conv", "out_channels": 4, "kernel": [3, 1], "pad": [1, 0], "bias": true},
        {"Type": "ReLU"},
        {"type": "add", "inputs": ["stem", 2]},
        {"type": "max-pool", "kernel": 2.0})"),
                                          {.batch = 6});
    CHECK(network.shapes().back() == Shape{6, 4, 4, 4});
    CHECK(network[2].name == "relu2");
    CHECK(count_parameters(network).trainable_count() == 4 * 3 * 3 + 4);
}

TEST_CASE("shapes follow the batch, the length and the input") {
    CHECK(parse_network(kSelfAttention).shapes().back() == Shape{10, 12});
    CHECK(parse_network(kSelfAttention, {.batch = 2, .seq_len = 7}).shape(3) == Shape{6, 7, 4});

    const std::string conv = make_network_file(R"({"type": "conv", "out_channels": 4, "kernel": 3})");
    CHECK(parse_network(conv, {.input = Shape{3, 20, 30}}).shapes().back() == Shape{1, 4, 18, 28});
    CHECK_THROWS_WITH(parse_network(conv, {.input = Shape{8, 8, 3}}), Contains("channel mismatch"));
    CHECK_THROWS_WITH(parse_network(conv, {.seq_len = 4}), Contains("no sequence axis"));
    const std::string padded = make_network_file(R"({"type": "pad", "shape": ["batch", 3, 9, 9]})");
    CHECK_THROWS_WITH(parse_network(padded, {.input = Shape{3, 20, 30}}), Contains("has an explicit shape"));
}

TEST_CASE("a network survives a round trip through its file") {
    for (const char* name : {"efficientnet_b0", "resnet101_caffe", "squeezenet1_0"}) {
        const Network network = load_network(name, {.batch = 3});
        const std::string saved = serialize_network(network);
        const Network loaded = parse_network(saved);
        CHECK(std::ranges::equal(loaded.shapes(), network.shapes()));
        CHECK(count_parameters(loaded).total_count() == count_parameters(network).total_count());
        CHECK(serialize_network(loaded) == saved);
    }
}

TEST_CASE("the fields of a traced module survive a round trip") {
    const std::string layers = R"(
        {"type": "conv", "out_channels": 4, "kernel": 1, "autocast": "bf16", "checkpoint": 2, "folded_batch_norm": true},
        {"type": "scatter", "inputs": [1, 0], "in_place": true},
        {"type": "unknown", "shape": [7], "flops": "30*batch+5"})";
    const std::string file = make_network_file(layers, R"("compiled": true, "cuda_graphs": true, )");
    const Network network = parse_network(serialize_network(parse_network(file)));
    CHECK(network.info().compiled);
    CHECK(network.info().cuda_graphs);
    CHECK(network[1].autocast == DataType::bf16);
    CHECK(network[1].checkpoint == 2);
    CHECK(network[1].as<ConvOp>()->folded_batch_norm);
    CHECK(network[2].as<CopyOp>()->in_place);
    CHECK(network[3].as<UnknownOp>()->flops == Extent{.fixed = 5, .per_sample = 30});
}

TEST_CASE("a pool with a stride of 1 does not take the file's default stride") {
    Network network;
    const LayerId input = network.add("x", InputOp{}, {}, make_batched_extents({3, 8, 8}));
    network.add("pool", PoolOp{.window = {.kernel = {2}}}, {input});
    CHECK(parse_network(serialize_network(network)).shapes().back() == Shape{1, 3, 7, 7});
}

TEST_CASE("layers may share a name, with any characters") {
    Network network;
    const std::string name = "a\"b\\\n";
    const LayerId first = network.add(name, InputOp{}, {}, make_batched_extents({4}));
    const LayerId second = network.add(name, LinearOp{2}, {first});
    network.add(name, ConcatOp{}, {second, first});
    const Network loaded = parse_network(serialize_network(network));
    CHECK(loaded[2].name == name);
    CHECK(loaded[2].inputs == std::vector{second, first});
}

TEST_CASE("an error message gives the location and the cause") {
    const std::initializer_list<std::pair<std::string, const char*>> cases{
        {make_network_file(R"({"type": "cnov"})"), "layer 1: unknown layer type 'cnov'; did you mean 'conv'"},
        {make_network_file(R"({"name": "c", "type": "conv", "out_chanels": 4, "kernel": 3})"),
         "did you mean 'out_channels'"},
        {make_network_file(R"({"name": "c", "type": "conv", "kernel": 3})"), R"(layer 'c': "out_channels" is missing)"},
        {make_network_file(R"({"type": "max_pool", "kernel": 2.5})"), R"("kernel": 2.5 is not an integer)"},
        {make_network_file(R"({"type": "max_pool", "kernel": 2, "kernel": 3})"), "given twice"},
        {make_network_file(R"({"name": "a", "type": "relu", "inputs": "a"})"), "'a' is not an earlier layer"},
        {make_network_file(R"({"type": "reshape", "shape": ["batch*batch"]})"), "by itself"},
        {make_network_file("{\"type\": \"relu\"}\n\n{\"type\": \"relu\"}"), "near line 3"},
        {make_network_file(R"({"type": "relu"})", R"("batch": 0, )"), "the batch size is 0"},
        {R"({"version": 1, "layers": [{"type": "input", "shape": [3, 8, 8]}]})", "no shape has a batch axis"},
        {make_network_file(R"({"type": "relu", "autocast": "int8"})"), "autocast is int8"},
        {make_network_file(R"({"type": "relu", "checkpoint": -1})"), "checkpoint is -1"},
        {make_network_file(R"({"type": "pad", "in_place": true})"), "in_place applies only to a scatter"},
        {make_network_file(R"({"type": "unknown", "shape": [1], "flops": -2})"), "neither term may be negative"},
        {R"({"version": 2, "layers": []})", "version 2"},
        {R"({"layers": []})", R"("version" is missing)"},
        {R"({"layers": )" + std::string(99, '[') + std::string(99, ']') + "}", "nested"},
    };
    for (const auto& test_case : cases) CHECK_THROWS_WITH(parse_network(test_case.first), Contains(test_case.second));
    CHECK_THROWS_WITH(load_network("densnet121"), Contains("did you mean 'densenet121'"));
    CHECK_THROWS_WITH(load_network("absent.onnx"), Contains("absent.onnx: cannot read the file"));
}

}  // namespace
}  // namespace layersim
