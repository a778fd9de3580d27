#pragma once

#include <optional>
#include <span>

#include "models/software_stack.hpp"
#include "sim/graph/layer.hpp"
#include "sim/scenario/scenario.hpp"

namespace layersim {

/// The types that a step computes and stores in.
struct Numerics {
    DataType activations = DataType::fp32;
    DataType weights = DataType::fp32;
    DataType convolutions = DataType::fp32;
    DataType matmuls = DataType::fp32;
    std::optional<DataType> gemm_weights;  ///< Of convolutions and linear layers, where they are narrower.
    std::optional<DataType> cache;
    std::optional<DataType> autocast;  ///< The half type of mixed precision.
};

/// Layers that a Hugging Face model runs as several operators, where other code has one kernel.
struct Decompositions {
    bool hugging_face = false;
    bool gelu = false;  ///< The tanh approximation, operator by operator.
};

/// All that decides what the graph passes make of a network.
struct GraphPassOptions {
    std::int64_t tensor_parallel = 1;

    bool operator==(const GraphPassOptions&) const = default;
};

/// All that decides the program of a network's step.
struct PassOptions {
    const SoftwareStack* framework = nullptr;
    Numerics numerics;
    Decompositions decompositions;
    bool training = false;
    Optimizer optimizer = Optimizer::none;
    Layout layout = Layout::nchw;
    AttentionImplementation attention = AttentionImplementation::flash;
    bool selects_flash_kernel = false;  ///< FlashAttention is called directly, so a window needs no dense mask.
    Fusion fusion = Fusion::none;
    std::span<const AlgorithmRule> conv_algo;
    std::optional<double> workspace_limit_bytes;
    std::string_view activation_checkpointing;
    std::span<const LayerId> last_references;  ///< Empty where each tensor is freed after its last use.
    double batch = 1;
    double pad_channels = 1;
    double cached_tokens = 0;  ///< Already in the cache of each attention that writes one.
    double data_parallel = 1;
    double data_parallel_stride = 1;  ///< Between the ranks of two replicas.
    double l2_bytes = 0;
};

}  // namespace layersim
