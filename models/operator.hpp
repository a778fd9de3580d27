#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include "hardware/data_type.hpp"

// One operator as the cost models see it: sizes and types, with no names and no neighbours.
// Sizes are doubles: they are exact to 2^53, and their products cannot overflow.

namespace layersim {

/// `backward_data` gives the gradient of the input and `backward_filter` that of the weights.
/// An operator whose gradients come from one call, such as a norm, has `backward_data` alone.
enum class Pass : std::uint8_t { forward, backward_data, backward_filter };
enum class Layout : std::uint8_t { nchw, nhwc };

/// The seven algorithms of cuDNN, after three ways to choose among them.
enum class ConvAlgorithm : std::uint8_t {
    framework,  ///< The framework's own policy.
    heuristic,
    fastest,
    implicit_gemm,
    implicit_precomp_gemm,
    gemm,
    winograd,
    winograd_nonfused,
    fft,
    fft_tiling,
};

/// One spatial axis under a sliding window. Unused axes keep the defaults.
struct WindowAxis {
    double input = 1;
    double output = 1;
    double filter = 1;
    double stride = 1;
    double pad = 0;
    double dilation = 1;
    bool operator==(const WindowAxis&) const = default;
};

struct Window {
    WindowAxis depth;
    WindowAxis height;
    WindowAxis width;
    bool operator==(const Window&) const = default;

    [[nodiscard]] double input_pixels() const { return depth.input * height.input * width.input; }
    [[nodiscard]] double output_pixels() const { return depth.output * height.output * width.output; }
    [[nodiscard]] double filter_taps() const { return depth.filter * height.filter * width.filter; }
};

/// Sizes are those of the forward convolution in every pass.
/// A transposed convolution is the `backward_data` pass of the convolution that it inverts.
struct Convolution {
    double batch = 1;
    double channels = 1;
    double filters = 1;
    double groups = 1;
    Window window;
    ConvAlgorithm algorithm = ConvAlgorithm::framework;
    std::optional<double> workspace_limit_bytes;
    bool operator==(const Convolution&) const = default;
};

/// `batch` matmuls of m x k by k x n, row-major. In a linear layer m counts the rows of input and B is the weight.
struct Matmul {
    double batch = 1;
    double m = 1;
    double n = 1;
    double k = 1;
    bool trans_a = false;
    bool trans_b = false;
    bool bias = false;
    bool b_is_weight = false;
    std::optional<DataType> weight_type;  ///< How B is stored, where that is narrower than the operator's type.
    bool operator==(const Matmul&) const = default;
};

/// Fused attention. Queries are the last `q_len` of the `kv_len` positions.
struct Attention {
    double batch = 1;
    double q_len = 1;
    double kv_len = 1;
    double heads = 1;
    double kv_heads = 1;
    double head_dim = 1;
    double value_dim = 1;
    double window = 0;  ///< Positions that a query sees; 0 for all.
    bool causal = false;
    bool masked = false;  ///< A tensor is added to the scores, which FlashAttention cannot do.
    bool writes_cache = false;
    bool latent = false;  ///< Values are a slice of the keys, so the cache holds `head_dim` elements per position.
    std::optional<DataType> cache_type;
    bool operator==(const Attention&) const = default;
    /// The elements that the cache holds for one position of one key-value head.
    [[nodiscard]] double kv_elements_per_position() const { return head_dim + (latent ? 0 : value_dim); }
};

/// A kernel that touches each element once: arithmetic, casts, copies, and operators known only by their bytes.
struct Elementwise {
    enum class Kind : std::uint8_t {
        arithmetic,
        activation,
        copy,
        concat,
        rope,
        gated_activation,
        optimizer,
        interpolation
    };
    /// `strided` skips over gaps, while neighbouring threads of a `transposed` read touch different cache lines.
    enum class Access : std::uint8_t { contiguous, broadcast, strided, transposed, gather };
    Kind kind = Kind::arithmetic;
    Access access = Access::contiguous;
    double elements = 1;  ///< Of the output.
    double flops_per_element = 1;
    double read_bytes = 0;
    double write_bytes = 0;
    double tensor_count = 1;  ///< Tensors in one launch: the inputs of a concat, the parameters of an optimizer.
    /// Of one token, for the serving kernels that give a block to each, or of one interpolated plane; else 0.
    double row_elements = 0;
    bool in_place = false;  ///< The output overwrites an input.
    bool operator==(const Elementwise&) const = default;
};

/// A tensor seen as outer x extent x inner. Batch norm keeps statistics for each of `extent` channels;
/// every other kind works along `extent`, separately for each outer and inner index.
struct Normalization {
    enum class Kind : std::uint8_t { batch_inference, batch_training, layer, rms, group, local_response, softmax };
    Kind kind = Kind::layer;
    double outer = 1;
    double extent = 1;
    double inner = 1;
    bool operator==(const Normalization&) const = default;
};

/// Sums away `extent` of a tensor seen as outer x extent x inner.
struct Reduction {
    double outer = 1;
    double extent = 1;
    double inner = 1;
    bool operator==(const Reduction&) const = default;
};

struct Pooling {
    enum class Kind : std::uint8_t { max, average };
    Kind kind = Kind::max;
    double batch = 1;
    double channels = 1;
    Window window;
    bool operator==(const Pooling&) const = default;
};

struct Collective {
    enum class Kind : std::uint8_t { all_reduce, all_gather, reduce_scatter, all_to_all };
    Kind kind = Kind::all_reduce;
    double gpus = 1;
    double bytes = 0;  ///< As nccl-tests counts them: the larger of one GPU's input and output.
    /// The distance between the group's ranks, such as the tensor-parallel size for a data-parallel group.
    double rank_stride = 1;
    bool operator==(const Collective&) const = default;
};

using OpDescriptor =
    std::variant<Elementwise, Convolution, Matmul, Attention, Normalization, Reduction, Pooling, Collective>;

template <class... Kinds>
bool is_one_of(const auto& variant) {
    return (std::holds_alternative<Kinds>(variant) || ...);
}

/// What the L2 may hold when the operator starts, as far as it fits.
enum class CacheState : std::uint8_t {
    repeated,  ///< The same call ran just before, as in a benchmark: inputs and weights.
    produced,  ///< The layer before wrote the inputs; weights come from DRAM.
    cold,
};

/// Elementwise work that a compiler folded into the operator's last kernel.
struct Epilogue {
    double flops = 0;
    double read_bytes = 0;
    bool operator==(const Epilogue&) const = default;
};

struct Operator {
    OpDescriptor descriptor;
    DataType type = DataType::fp32;
    Pass pass = Pass::forward;
    Layout layout = Layout::nchw;
    CacheState cache = CacheState::repeated;
    Epilogue epilogue;
    bool operator==(const Operator&) const = default;

    template <class... Kinds>
    [[nodiscard]] bool is() const {
        return is_one_of<Kinds...>(descriptor);
    }
};

Names get_names(Pass pass);
Names get_names(Layout layout);
Names get_names(ConvAlgorithm algorithm);
Names get_names(Collective::Kind kind);

/// An axis with its output size computed, rounding down. The output is under 1 where the filter does not fit.
WindowAxis make_window_axis(double input, double filter, double stride, double pad, double dilation = 1);

/// Equal operators hash alike, so that a walk times each distinct one once.
struct OperatorHash {
    std::size_t operator()(const Operator& op) const;
};

}  // namespace layersim
