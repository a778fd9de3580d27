#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "models/host/launch.hpp"
#include "sim/graph/layer.hpp"
#include "sim/scenario/phase.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/walk/totals.hpp"

namespace layersim {

/// A scenario with every default resolved.
struct Setup {
    std::string network;
    std::shared_ptr<const Device> device;  ///< The GPU, the framework and the coefficients.
    Mode mode = Mode::inference;
    Optimizer optimizer = Optimizer::none;
    Precision dtype;
    std::optional<DataType> weight_dtype;
    std::optional<DataType> cache_dtype;
    Layout layout = Layout::nchw;
    AttentionImplementation attention = AttentionImplementation::flash;
    bool fuse = false;
    bool cuda_graphs = false;
    std::int64_t batch = 1;  ///< Of each data-parallel GPU.
    Shape input;             ///< The first input, with its batch.
    std::optional<std::int64_t> seq_len;
    std::optional<std::int64_t> generate;
    std::int64_t data_parallel = 1;
    std::int64_t tensor_parallel = 1;
    std::optional<std::string> activation_checkpointing{};  ///< The flag's value, in training.
    std::optional<double> gpu_memory_utilization{};         ///< Of a serving engine.
};

/// One pass of one layer. Figures are for one of the `count` layers that the row stands for.
/// A `decode` row sums all the generated tokens.
struct LayerPrediction {
    std::string name;
    std::string_view type;
    LayerPass pass = LayerPass::forward;
    Phase phase = Phase::step;
    /// The network's layer that the row comes from. For a row that a pass added, the layer that it serves.
    LayerId layer = 0;
    bool added = false;  ///< By a pass: a cast, a gradient sum, the loss, a rerun, an all-reduce or the optimizer.
    Shape input_shape;   ///< Of the forward layer's first input, in every pass.
    Shape output_shape;
    double count = 1;

    double gpu_time_us = 0;
    double host_time_us = 0;
    double launches = 0;
    double flops = 0;
    double executed_flops = 0;
    double tensor_bytes = 0;  ///< Of its inputs, weights and outputs.
    double dram_read_bytes = 0;
    double dram_write_bytes = 0;
    double workspace_bytes = 0;
    double occupancy = 0;
    bool memory_bound = false;
    Limiter limiter = Limiter::launch;
    std::string_view algorithm;
    std::vector<TimedKernel> kernels;  ///< None for a view, or for a layer fused into another.

    /// The operators that it runs, for `list_plans_by_algorithm` and for calibration. `main_call_index` indexes the one
    /// that names the algorithm; the others are such as a bias add. A call's `count` is its repeats within one such
    /// layer.
    std::vector<OpLaunch> calls;
    std::size_t main_call_index = 0;
    std::optional<std::size_t> fused_into;  ///< The row whose kernels do this one's work.
    /// Why a forced algorithm did not apply, so that the layer kept its own.
    std::optional<std::string_view> unsupported_reason;
    bool estimated = false;  ///< It has no cost model, and is timed by its bytes.

    /// On the timeline. The first of `count` layers, and the first decoded token.
    double launch_us = 0;
    double start_us = 0;
    int stream = 0;    ///< Collectives that overlap the backward pass have the one after the last.
    MemoryUse memory;  ///< Live while it runs.

    /// "forward", "backward_data", ..., or "prefill" and "decode" in a generation.
    [[nodiscard]] std::string_view pass_name() const {
        if (phase == Phase::step) return get_name(pass);
        return phase == Phase::prefill ? "prefill" : "decode";
    }
};

/// Operators of one kind that have no model.
struct EstimatedOperator {
    std::string name;
    double layers = 0;
    double time_fraction = 0;  ///< Of the kernel time.
};

struct Prediction {
    std::shared_ptr<const Network> network;  ///< The one that the rows' layer ids refer to.
    Setup setup;
    Totals total;
    std::vector<LayerPrediction> layers;  ///< In execution order.
    std::vector<EstimatedOperator> estimated;
    /// Whole sentences for the user: defaults taken, memory that does not fit, algorithms not supported, operators
    /// estimated, what a calibration changed, why the interval is wide.
    std::vector<std::string> notes;
};

}  // namespace layersim
