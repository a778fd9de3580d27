#include "models/operator.hpp"

#include <bit>
#include <cmath>

namespace layersim {
namespace {

constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

template <class... Sizes>
std::uint64_t mix_hash(Sizes... sizes) {
    std::uint64_t hash = 0;
    ((hash = (std::rotl(hash, 23) ^ std::rotl(std::bit_cast<std::uint64_t>(sizes), 32)) * kGoldenRatio), ...);
    return hash;
}

// Only the sizes that tell one network's layers apart: equality distinguishes the rest.
std::uint64_t hash_descriptor(const Elementwise& op) {
    return mix_hash(op.elements, op.read_bytes, op.flops_per_element);
}
std::uint64_t hash_descriptor(const Convolution& op) {
    return mix_hash(op.batch, op.channels, op.filters, op.window.width.input, op.window.width.filter);
}
std::uint64_t hash_descriptor(const Matmul& op) { return mix_hash(op.batch, op.m, op.n, op.k); }
std::uint64_t hash_descriptor(const Attention& op) { return mix_hash(op.batch, op.q_len, op.kv_len, op.heads); }
std::uint64_t hash_descriptor(const Normalization& op) { return mix_hash(op.outer, op.extent, op.inner); }
std::uint64_t hash_descriptor(const Reduction& op) { return mix_hash(op.outer, op.extent, op.inner); }
std::uint64_t hash_descriptor(const Pooling& op) { return mix_hash(op.batch, op.channels, op.window.width.input); }
std::uint64_t hash_descriptor(const Collective& op) { return mix_hash(op.gpus, op.bytes); }

}  // namespace

Names get_names(Pass /*pass*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"forward", "backward_data", "backward_filter"});
    return kNames;
}

Names get_names(Layout /*layout*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"nchw", "nhwc"});
    return kNames;
}

Names get_names(ConvAlgorithm /*algorithm*/) {
    static constexpr auto kNames =
        std::to_array<std::string_view>({"framework", "heuristic", "fastest", "implicit_gemm", "implicit_precomp_gemm",
                                         "gemm", "winograd", "winograd_nonfused", "fft", "fft_tiling"});
    return kNames;
}

Names get_names(Collective::Kind /*kind*/) {
    static constexpr auto kNames =
        std::to_array<std::string_view>({"all_reduce", "all_gather", "reduce_scatter", "all_to_all"});
    return kNames;
}

WindowAxis make_window_axis(double input, double filter, double stride, double pad, double dilation) {
    const double receptive_field = dilation * (filter - 1) + 1;
    return {input, std::floor((input + 2 * pad - receptive_field) / stride) + 1, filter, stride, pad, dilation};
}

std::size_t OperatorHash::operator()(const Operator& op) const {
    const std::uint64_t hash =
        std::visit([](const auto& descriptor) { return hash_descriptor(descriptor); }, op.descriptor);
    return (hash ^ (hash >> 32U)) + op.descriptor.index() * 3 + static_cast<std::size_t>(op.pass);
}

}  // namespace layersim
