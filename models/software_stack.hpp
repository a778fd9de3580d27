#pragma once

#include <expected>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/gpu.hpp"
#include "models/operator.hpp"
#include "sim/support/version.hpp"

namespace layersim {

/// Which adjacent operators run as one kernel.
enum class Fusion : std::uint8_t {
    none,
    add_relu,  ///< An add and the ReLU after it.
    epilogue,  ///< A convolution or matmul and the elementwise operators after it, and elementwise chains.
    compiler,  ///< Everything between the calls to a library.
};

/// What runs in TF32 when an fp32 model meets a GPU that has it.
enum class Tf32Default : std::uint8_t { nothing, convolutions, everything };

/// How a framework selects the memory layout of a convolutional network.
enum class LayoutPolicy : std::uint8_t {
    requested,     ///< That of the input, which is NCHW unless the scenario says otherwise.
    by_flops,      ///< NHWC where the convolutions that gain from it outweigh the others, whatever the input's.
    tensor_cores,  ///< NHWC by default wherever the convolutions run on tensor cores.
};

/// What a serving engine's `gpu_memory_utilization` limits.
enum class MemoryBudget : std::uint8_t {
    tensors,             ///< Weights, activations and the KV cache, as a fraction of all memory.
    tensors_and_graphs,  ///< The same and the CUDA graphs.
    weights_and_cache,   ///< Activations use the remainder.
    free_memory,         ///< The KV cache, as a fraction of what the rest leaves free.
};

/// The libraries that a release is built with. They select its kernel families in models/catalog/.
struct LibraryVersions {
    Version cudnn;  ///< Its major number also names a scope of the fit.
    Version cublas;
    Version nccl;
    Version flash_attention;  ///< The newest generation of fused attention kernels that it can run.
};

/// One release of a framework, with its libraries and its behaviour.
/// From `fitted_version` on, the fields are the keys of models/software/NAME@VERSION.toml.
struct SoftwareStack {
    std::string name;
    std::string version;
    std::string described_version;  ///< That of the file, where no file has `version` itself.
    /// The release whose fitted coefficients apply: by default the file's own. A file inherits it from its base.
    std::string fitted_version;
    LibraryVersions libraries;

    // What it runs, and where.
    std::vector<Vendor> vendors;        ///< Empty for all.
    double min_compute_capability = 0;  ///< Of an NVIDIA GPU.
    bool is_library = false;            ///< It runs single operators, and no network.
    bool supports_training = true;
    /// An engine for generation. It packs projections, pages its KV cache and replays each token as a CUDA graph.
    bool is_serving_engine = false;
    double dispatch_us = 1;  ///< Host time of one plain operator before the fit, its launch aside.

    // A serving engine's default limits.
    MemoryBudget memory_budget = MemoryBudget::tensors;
    double gpu_memory_utilization = 1;
    double max_batched_tokens = 8192;  ///< In one step.

    // How it turns a network into operators.
    Fusion fusion = Fusion::none;
    Tf32Default tf32 = Tf32Default::nothing;
    LayoutPolicy layout_policy = LayoutPolicy::requested;
    /// It executes each module's Python code as written, whose references also keep tensors alive.
    bool runs_python_modules = false;
    bool fuses_attention = false;
    bool fused_attention_needs_4d = false;   ///< Queries of another rank take the unfused path.
    bool upcasts_unfused_attention = false;  ///< That path computes in fp32.
    bool masks_sliding_window = false;       ///< Its fused attention takes a window only as a dense mask.
    bool max_pool_saves_indices = false;     ///< In inference too.
    bool fills_before_padding = false;       ///< A pad is a fill and then a copy.
    bool elides_concat = false;              ///< Producers write straight into the concatenated tensor.
    bool keeps_int8_activations = false;     ///< An 8-bit matmul then needs no kernels to quantize its input.
    bool accumulates_gradients = false;      ///< Without an optimizer, it adds each gradient to the one before.
    bool has_fused_optimizer = true;         ///< One kernel does all of a parameter's update.
    bool has_multi_tensor_optimizer = false;

    // Which kernels run its convolutions.
    ConvAlgorithm conv_policy = ConvAlgorithm::heuristic;
    bool replaces_small_fft = false;    ///< It runs winograd_nonfused where the heuristic gives a 3x3 filter to fft.
    bool pads_conv_channels = false;    ///< It pads NHWC channels for the tensor cores when it autotunes.
    bool has_native_depthwise = false;  ///< It has a depthwise kernel of its own beside cuDNN's.
    bool uses_blocked_layouts = false;  ///< Tensors stay in the vectorized layouts that its kernels read.
    bool accumulates_in_fp16 = false;

    // Which kernels run its memory-bound operators.
    bool calls_cudnn_layers = false;        ///< Activations and pooling are calls into cuDNN.
    bool generates_kernels = false;         ///< A compiler vectorizes and unrolls them for each shape.
    bool has_adaptive_pooling = false;      ///< With one block for each plane.
    bool has_fused_rms_norm = false;        ///< With one block for each token.
    bool has_wide_loads = false;            ///< 16 bytes a thread for 16-bit types and narrowing casts.
    bool has_scalar_token_kernels = false;  ///< Its per-token kernels load one element at a time.

    /// Such as "pytorch@2.9".
    [[nodiscard]] std::string release() const { return name + "@" + version; }
    /// The release as the scopes of the fit name it.
    [[nodiscard]] std::string fitted_release() const { return name + "@" + fitted_version; }
};

/// The error says why the stack cannot run on the GPU.
std::expected<void, std::string> check_gpu_support(const SoftwareStack& software, const Gpu& gpu);

/// Every release, by name and then oldest first. Like the result below, they live as long as the program.
std::span<const SoftwareStack> load_software_stacks();

/// `NAME` is the newest release. `NAME@VERSION` takes the keys of its file, or else of the last file before it.
const SoftwareStack& find_software_stack(std::string_view name_and_version);

/// The same, but `NAME` is the newest release that runs on the GPU, where any does.
const SoftwareStack& find_software_stack(std::string_view name_and_version, const Gpu& gpu);

}  // namespace layersim
