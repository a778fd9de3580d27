#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hardware/data_type.hpp"
#include "models/operator.hpp"

// What is run, on what, and how. A field left empty takes the network's or the framework's own choice.

namespace layersim {

enum class Mode : std::uint8_t { inference, training };
enum class Optimizer : std::uint8_t { sgd, adam, none };
/// `sdpa` is fused like `flash`, but transformers passes it a sliding window as a dense mask.
enum class AttentionImplementation : std::uint8_t { eager, flash, sdpa };

/// The value of --dtype.
struct Precision {
    DataType type = DataType::fp32;
    bool mixed = false;  ///< amp-fp16, amp-bf16: fp32 weights, cast to `type` for convolutions and matmuls.

    bool operator==(const Precision&) const = default;
};

/// The size of a symbolic axis of an ONNX graph.
struct AxisSize {
    std::string name{};
    std::int64_t size = 1;

    bool operator==(const AxisSize&) const = default;
};

/// A convolution algorithm for the layers whose names match `pattern`; for all, where that is empty.
struct AlgorithmRule {
    std::string pattern{};
    ConvAlgorithm algorithm{};

    /// `*` stands for any text and `?` for one character. A pattern with neither matches anywhere in the name.
    [[nodiscard]] bool matches(std::string_view layer_name) const;
    bool operator==(const AlgorithmRule&) const = default;
};

/// gpu.KEY=VALUE: a key of the GPU's file, set (`900`) or scaled (`2x`).
struct GpuOverride {
    std::string key{};
    double value = 1;
    bool scale = false;

    bool operator==(const GpuOverride&) const = default;
};

class Network;
struct Gpu;

struct Scenario {
    /// The network.
    std::string net{};
    std::shared_ptr<const Network> loaded_net{};  ///< Already in memory; `net` then only names it.
    std::optional<std::int64_t> batch{};
    std::vector<std::int64_t> input{};  ///< One sample's shape, without the batch.
    std::optional<std::int64_t> seq_len{};
    std::vector<AxisSize> dims{};
    std::optional<std::int64_t> generate{};  ///< Tokens generated after the prompt.

    /// The workload.
    Mode mode = Mode::inference;
    std::optional<Optimizer> optimizer{};
    std::optional<Precision> dtype{};
    std::optional<DataType> weight_dtype{};  ///< Weight-only quantization.
    std::optional<DataType> cache_dtype{};   ///< Of the KV cache.

    /// The software.
    std::string framework{};                         ///< NAME or NAME@VERSION.
    std::optional<bool> compile{};                   ///< torch.compile.
    std::string activation_checkpointing{};          ///< none, selective, full or a pattern of module names.
    std::optional<double> gpu_memory_utilization{};  ///< Of a serving engine, in (0, 1].
    std::optional<Layout> layout{};
    std::vector<AlgorithmRule> conv_algo{};  ///< The last rule that matches a layer wins.
    std::optional<std::int64_t> workspace_limit_bytes{};
    std::optional<AttentionImplementation> attention{};
    std::optional<bool> fuse{};         ///< A convolution or matmul with the norm, add and activation that follow it.
    std::optional<bool> cuda_graphs{};  ///< One launch replays the whole step.
    std::int64_t pad_channels = 1;      ///< Convolutions' channels are rounded up to a multiple of this.
    std::int64_t streams = 1;           ///< Independent branches run on up to this many streams.

    /// The hardware.
    std::string gpu{};
    std::vector<GpuOverride> gpu_overrides{};
    std::string host{};  ///< An id, a speed factor or a file.
    std::optional<std::int64_t> gpus_per_node{};
    std::optional<double> network_gbit_per_s{};  ///< Between nodes, for each GPU.
    std::int64_t data_parallel = 1;
    std::int64_t tensor_parallel = 1;
    std::string calibration{};

    bool operator==(const Scenario&) const = default;
};

/// Sets the keys of `gpu` that the scenario overrides, those of its node and network included.
void apply_gpu_overrides(const Scenario& scenario, Gpu& gpu);

Names get_names(Mode mode);
Names get_names(Optimizer optimizer);
Names get_names(AttentionImplementation attention);
/// "fp16" or "amp-fp16".
std::string format_precision(Precision precision);

}  // namespace layersim
