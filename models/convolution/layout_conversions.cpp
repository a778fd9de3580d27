#include "models/convolution/layout_conversions.hpp"

#include "models/cache.hpp"
#include "models/convolution/grouping.hpp"

namespace layersim {
namespace {

const KernelFamily kTranspose("conv_transpose",
                              {.fixed_us = 2,
                               .compute_efficiency = 0.02,
                               .dram_efficiency = 0.9,
                               .prior_std_dev = {.all = 0.15, .architecture = 0.1, .gpu = 0.05, .library = 0.05}});
const Coefficient kPaddingCost("conv_transpose.padding_cost", "fraction", 0.5, 0.05, 1,
                               "Cost of a padding element in a 32 x 32 tile, relative to a real element");

/// The shape of a tensor for the transpose kernel.
struct ImageBatch {
    double count = 1;
    double channels = 1;
    double pixels = 1;

    [[nodiscard]] double padded_channels(DataType type) const { return pad_channels(channels, type); }
    [[nodiscard]] double channel_bytes(DataType type) const { return count * pixels * get_element_bytes(type); }
};

TimedKernel time_transpose(std::string_view name, const ImageBatch& images, const ConvProblem& problem,
                           const Device& device) {
    constexpr int kTileSize = 32;
    constexpr int kPaddedTileBytes = sizeof(float) * kTileSize * (kTileSize + 1);  // Padding avoids bank conflicts.
    constexpr double kIntegerUnitsPerSm = 64;
    const double channel_bytes = images.channel_bytes(problem.type);
    const OpCost tensors{.input_bytes = channel_bytes * images.channels,
                         .output_bytes = channel_bytes * images.padded_channels(problem.type)};
    const Kernel kernel{
        .name = name,
        .blocks = images.count * ceil_div(images.channels, kTileSize) * ceil_div(images.pixels, kTileSize),
        .block = {.threads = 256, .shared_bytes = kPaddedTileBytes},
        .dram = compute_dram_traffic(tensors, problem.cache, device),
        .l2_bytes = tensors.bytes()};
    const double elements = images.count * images.channels * images.pixels;
    const double effective_elements =
        elements + device[kPaddingCost] * (kernel.blocks * kTileSize * kTileSize - elements);
    const KernelRates rates =
        kTranspose.compute_rates(device, 2 * kIntegerUnitsPerSm * device.gpu.sm_count * get_clock_mhz(device));
    KernelTime time = time_kernel(kernel, rates, device.gpu);
    time.compute_us = effective_elements / rates.flops_per_us;
    time.time_us = combine_bounds_us(time, rates.non_overlap_factor);
    return {kernel, time};
}

/// NHWC groups that neither pack into a tile nor fill whole tiles are split by a round trip through NCHW.
bool splits_groups_through_nchw(const ConvProblem& problem) {
    constexpr double kTileChannels = 64;
    const bool fills_tiles =
        problem.channels == problem.filters && round_up(problem.channels, kTileChannels) == problem.channels;
    return problem.layout == Layout::nhwc && problem.groups > 1 && !fills_tiles && !packs_groups(problem);
}

}  // namespace

LayoutConversions::LayoutConversions(const ConvProblem& problem, double groups, const Device& device) {
    // An engine stores each tensor in its consumer's layout.
    if (device.software->uses_blocked_layouts) return;
    const bool is_via_nchw = splits_groups_through_nchw(problem);
    const auto convert = [&](auto& kernels, std::string_view name, const ImageBatch& images) {
        const bool is_reordered = (problem.layout == Layout::nchw || is_via_nchw) && images.pixels > 1;
        const double padded_channels = images.padded_channels(problem.type);
        if (!is_reordered && padded_channels == images.channels) return;
        auto& [kernel, time] = kernels.emplace_back(time_transpose(name, images, problem, device));
        kernel.launches = is_via_nchw ? 2 : 1;
        time_us_ += kernel.launches * time.time_us;
        workspace_bytes_ += padded_channels * images.channel_bytes(problem.type);
    };
    const ImageBatch input{problem.batch, groups * problem.channels, problem.window.input_pixels()};
    const ImageBatch output{problem.batch, groups * problem.filters, problem.window.output_pixels()};
    const ImageBatch filter{groups * problem.filters, problem.channels, problem.window.filter_taps()};
    const bool is_forward = problem.pass == Pass::forward;
    const bool is_filter_gradient = problem.pass == Pass::backward_filter;
    convert(before_, "to_nhwc", is_forward ? input : output);
    convert(before_, "to_nhwc", is_filter_gradient ? input : filter);
    convert(after_, "from_nhwc", is_forward ? output : is_filter_gradient ? filter : input);
}

void LayoutConversions::add_before(Plan& plan) const {
    plan.workspace_bytes += workspace_bytes_;
    for (const auto& [kernel, time] : before_) plan.add(kernel, time);
}

void LayoutConversions::add_after(Plan& plan) const {
    for (const auto& [kernel, time] : after_) plan.add(kernel, time);
}

}  // namespace layersim
