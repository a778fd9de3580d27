#include <doctest/doctest.h>

#include <format>

#include "sim/support/error.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

constexpr double kMiB = 0x1p20;

/// A chain of square linear layers with 16 MiB of fp32 weights each. `counts` are their repeat counts.
Network make_chain(const std::vector<std::int64_t>& counts) {
    Network network({.name = "chain"});
    LayerId last = network.add("x", InputOp{}, {}, make_batched_extents({2048}));
    for (const std::int64_t count : counts) {
        last = network.add({.name = std::format("fc{}", last),
                            .operation = LinearOp{.out_features = 2048, .bias = false},
                            .inputs = {last},
                            .count = count});
    }
    return network;
}

/// The MiB of each all-reduce, once for each repeat.
std::vector<double> get_bucket_sizes(const Prediction& prediction) {
    std::vector<double> sizes;
    for (const LayerPrediction& row : prediction.layers) {
        for (const OpLaunch& launch : row.calls) {
            const auto* collective = std::get_if<Collective>(&launch.op.descriptor);
            if (collective != nullptr) sizes.insert(sizes.end(), row.count * launch.count, collective->bytes / kMiB);
        }
    }
    return sizes;
}

constexpr std::string_view kSettings = "gpu=a100,mode=training,data-parallel=4";

TEST_CASE("a bucket is reduced once it passes 25 MiB, and the last one whatever its size") {
    CHECK(get_bucket_sizes(predict_settings(make_chain({1, 1, 1, 1, 1}), kSettings)) ==
          std::vector<double>{32, 32, 16});
}

TEST_CASE("a bucket does not cross the boundary of a repeat region") {
    CHECK(get_bucket_sizes(predict_settings(make_chain({1, 2, 2, 1}), kSettings)) ==
          std::vector<double>{16, 32, 32, 16});
}

TEST_CASE("the buckets are live for the whole step, and double the memory of the gradients") {
    const Prediction step = predict_settings(make_chain({1, 1, 1}), kSettings);
    CHECK(step.layers.front().memory[MemoryKind::gradients] == 3 * 16 * kMiB);
    CHECK(step.layers.back().memory[MemoryKind::gradients] == 2 * 3 * 16 * kMiB);
}

TEST_CASE("the optimizer starts after the last all-reduce has ended") {
    const Prediction slow = predict_settings(make_chain({1, 1, 1, 1}), "gpu=t4,mode=training,data-parallel=4");
    CHECK(slow.total.communication_us > slow.total.gpu_time_us / 2);
    CHECK(slow.layers.back().start_us > slow.total.communication_us);
}

TEST_CASE("a tied weight is reduced after its last gradient") {
    const Prediction step = predict_settings(std::format("net=gpt2,{}", kSettings));
    const auto reduction = std::ranges::find(step.layers, "embed_tokens.all_reduce", &LayerPrediction::name);
    REQUIRE(reduction != step.layers.end());
    CHECK(get_bucket_sizes(step).back() >= 50'257 * 768 * 4 / kMiB);
}

/// A recorded step: the chain's forward pass, two matmuls for each layer's gradients, and an optimizer.
Network make_recorded_step(bool with_all_reduce = false) {
    Network network = make_chain({1, 1, 1, 1, 1});
    network.info().recorded_step = true;
    const auto add = [&](const Operation& operation, LayerId input, LayerPass pass) {
        Layer layer{.name = std::format("call{}", network.size()), .operation = operation, .inputs = {input}};
        layer.shares_weights = true;
        layer.pass = pass;
        return network.add(std::move(layer));
    };
    const LayerId bucket = network.add("bucket", WeightOp{.trainable = false}, {}, make_fixed_extents({1 << 22}));
    for (int index = 0; index < 10; ++index) {
        add(LinearOp{.out_features = 2048, .bias = false}, 1, LayerPass::backward_data);
        if (with_all_reduce && index == 4)
            add(CollectiveOp{Collective::Kind::all_reduce, 8}, bucket, LayerPass::backward);
    }
    add(PointwiseOp{}, 1, LayerPass::optimizer);
    return network;
}

TEST_CASE("a recorded step reduces its parameters' gradients during its backward pass") {
    const Prediction step = predict_settings(make_recorded_step(), "gpu=a100,batch=4096,data-parallel=8");
    CHECK(get_bucket_sizes(step) == std::vector<double>{32, 32, 16});
    const Totals single = predict_settings(make_recorded_step(), "gpu=a100,batch=4096").total;
    CHECK(step.total.time_us > single.time_us);
    CHECK(step.total.time_us < step.total.gpu_time_us);
    CHECK(step.layers.back().pass == LayerPass::optimizer);
}

TEST_CASE("a recorded all-reduce overlaps the backward pass, and the optimizer waits for it") {
    const Totals overlapped = predict_settings(make_recorded_step(true), "gpu=a100,batch=4096").total;
    CHECK(overlapped.communication_us > 0);
    CHECK(overlapped.time_us ==
          doctest::Approx(predict_settings(make_recorded_step(), "gpu=a100,batch=4096").total.time_us));
    const Prediction exposed = predict_settings(make_recorded_step(true), "gpu=t4,batch=1");
    const auto reduction = std::ranges::find(exposed.layers, 1, &LayerPrediction::stream);
    REQUIRE(reduction != exposed.layers.end());
    CHECK(exposed.layers.back().start_us >= reduction->start_us + reduction->gpu_time_us);
}

TEST_CASE("a recorded step refuses what it cannot apply") {
    using doctest::Contains;
    CHECK_THROWS_WITH_AS(predict_settings(make_recorded_step(true), "gpu=a100,data-parallel=2"),
                         Contains("already has the collective"), InputError);
    CHECK_THROWS_WITH_AS(predict_settings(make_recorded_step(), "gpu=a100,activation-checkpointing=full"),
                         Contains("cannot change the recorded step"), InputError);
    Network forward_only = make_chain({1});
    forward_only.info().recorded_step = true;
    CHECK_THROWS_WITH_AS(predict_settings(forward_only, "gpu=a100,mode=training"), Contains("needs a backward pass"),
                         InputError);
}

TEST_CASE("inference on several GPUs communicates nothing") {
    const Totals total = predict_settings(make_chain({1, 1}), "gpu=a100,data-parallel=4").total;
    CHECK(total.communication_us == 0);
    CHECK(total.samples == 4);
}

}  // namespace
}  // namespace layersim
