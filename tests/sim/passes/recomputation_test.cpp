#include <doctest/doctest.h>

#include <format>
#include <random>

#include "sim/support/error.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

using doctest::Approx;
using doctest::Contains;

constexpr double kRows = 4096;
constexpr double kNarrowBytes = kRows * 16 * 4;
constexpr double kWideBytes = kRows * 64 * 4;
constexpr double kLinearFlops = 2 * kRows * 16 * 64;
constexpr std::string_view kTraining = "gpu=v100,mode=training,";

/// Blocks of 16 -> 64 features, a GELU and 64 -> 16, written out or as one repeated block, then a sum.
Network make_mlp_blocks(int block_count, bool repeated, bool marked = false) {
    Network network({.name = "blocks"}, static_cast<std::int64_t>(kRows));
    LayerId last = network.add("x", InputOp{}, {}, make_batched_extents({16}));
    for (int block = 0; block < (repeated ? 1 : block_count); ++block) {
        const auto add = [&](std::string_view name, const Operation& operation) {
            Layer layer{.name = std::format("blocks.{}.{}", block, name), .operation = operation, .inputs = {last}};
            layer.count = repeated ? block_count : 1;
            layer.checkpoint = marked ? block + 1 : 0;
            last = network.add(std::move(layer));
        };
        add("mlp.up", LinearOp{.out_features = 64, .bias = false});
        add("mlp.act", PointwiseOp{PointwiseOp::Function::gelu});
        add("down", LinearOp{.out_features = 16, .bias = false});
    }
    network.add("sum", ReduceOp{ReduceOp::Function::sum}, {last});
    return network;
}

Prediction predict_training(const Network& network, std::string_view settings) {
    return predict_settings(network, std::format("{}{}", kTraining, settings));
}

/// The activations that are live when the forward pass ends.
double get_saved_bytes(const Prediction& step) {
    return std::ranges::find(step.layers, "sum", &LayerPrediction::name)->memory[MemoryKind::activations];
}

TEST_CASE("a checkpointed block saves only its input") {
    // The sum's input and its scalar are live too.
    for (const bool repeated : {false, true}) {
        const Network network = make_mlp_blocks(8, repeated);
        CHECK(get_saved_bytes(predict_training(network, "activation-checkpointing=full")) == 9 * kNarrowBytes + 4);
    }
    CHECK(get_saved_bytes(predict_training(make_mlp_blocks(8, false), "activation-checkpointing=none")) ==
          9 * kNarrowBytes + 16 * kWideBytes + 4);
}

TEST_CASE("recomputation stops at the last tensor that a gradient needs") {
    const Prediction step = predict_training(make_mlp_blocks(1, false), "activation-checkpointing=full");
    std::vector<std::string> names;
    for (const LayerPrediction& row : step.layers) {
        if (row.type == "recompute") names.push_back(row.name);
    }
    CHECK(names == std::vector<std::string>{"blocks.0.mlp.up.recompute", "blocks.0.mlp.act.recompute"});
    CHECK(step.total.recomputed_flops == kLinearFlops + 10 * kRows * 64);
}

TEST_CASE("a traced module's checkpoints apply by default, in training only") {
    const Network marked = make_mlp_blocks(4, false, true);
    const Totals full = predict_training(make_mlp_blocks(4, false), "activation-checkpointing=full").total;
    CHECK(predict_training(marked, "optimizer=sgd").total.time_us == full.time_us);
    CHECK(predict_training(marked, "optimizer=sgd").total.peak_memory_bytes == full.peak_memory_bytes);
    CHECK(predict_training(marked, "activation-checkpointing=none").total.recomputed_flops == 0);
    CHECK(predict_settings(marked, "gpu=v100").total.recomputed_flops == 0);
    CHECK(has_note(predict_settings(marked, "gpu=v100,activation-checkpointing=full"), "has no effect"));
}

TEST_CASE("a pattern checkpoints each outermost module that it matches") {
    // The GELU's output leaves the module, and the next layer saves it.
    const Prediction step = predict_training(make_mlp_blocks(2, false), "activation-checkpointing=*.mlp");
    CHECK(step.total.recomputed_flops == 2 * kLinearFlops);
    CHECK(get_saved_bytes(step) == 3 * kNarrowBytes + 2 * kWideBytes + 4);
    CHECK_THROWS_WITH_AS(predict_training(make_mlp_blocks(2, false), "activation-checkpointing=attn"),
                         Contains("'attn' selects nothing"), InputError);
    CHECK_THROWS_WITH_AS(predict_training(make_mlp_blocks(2, false), "activation-checkpointing=selective"),
                         Contains("no attention layer"), InputError);
}

TEST_CASE("checkpointing trades kernel time for memory, and changes no other work") {
    std::mt19937 random(3);
    const auto pick_random = [&](std::initializer_list<std::string_view> values) {
        return values.begin()[random() % values.size()];
    };
    Predictor predictor;
    for (int trial = 0; trial < 30; ++trial) {
        const std::string settings = std::format(
            "gpu=a100,mode=training,batch=32,attention=eager,net={},dtype={},{},activation-checkpointing=",
            pick_random({"bert-base", "gpt2", "t5-small", "gemma-3-1b", "vit-b-16"}), pick_random({"bf16", "amp-bf16"}),
            pick_random({"streams=1", "streams=3", "data-parallel=4", "framework=pytorch-compile"}));
        const std::string mode(pick_random({"full", "selective"}));
        CAPTURE(settings);
        CAPTURE(mode);
        const Totals plain = predictor.total(parse_scenario(settings + "none"));
        const Totals checkpointed = predictor.total(parse_scenario(settings + mode));
        CHECK(checkpointed.peak_memory_bytes < plain.peak_memory_bytes);
        CHECK(checkpointed.gpu_time_us > plain.gpu_time_us);
        CHECK(checkpointed.flops - checkpointed.recomputed_flops == Approx(plain.flops));
        CHECK(checkpointed.recomputed_flops < plain.flops / 2);
        CHECK(checkpointed.communication_us == plain.communication_us);
    }
}

}  // namespace
}  // namespace layersim
