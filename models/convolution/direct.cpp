#include "models/convolution/direct.hpp"

#include "models/cache.hpp"
#include "models/convolution/grouping.hpp"
#include "models/convolution/operands.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kDirectStdDev{.all = 0.5, .architecture = 0.3, .gpu = 0.05, .library = 0.15};

/// Loads and index arithmetic limit these kernels. Every architecture has about this many units for them.
constexpr double kAddressUnitsPerSm = 64;

/// A direct kernel's SM time has a term for each multiply-add, each output and each plane (one channel of one image).
class DirectFamily {
public:
    struct Priors {
        double compute_efficiency = 0.2;
        double output_cycles = 0.5;
        double plane_cycles = 100;
        double stride_cost = 1.2;
        double backward_data_cost = 1.2;
        double backward_filter_cost = 2;
    };

    DirectFamily(std::string_view name, const Priors& priors)
        : name_(name),
          kernel_(name, {.fixed_us = 3,
                         .compute_efficiency = priors.compute_efficiency,
                         .step_cycles = 100,
                         .prior_std_dev = kDirectStdDev}),
          output_cycles_(std::string(name) + ".output_cycles", "cycles", priors.output_cycles, 0.01, 50,
                         "SM time for each output, excluding its multiply-adds", kDirectStdDev),
          plane_cycles_(std::string(name) + ".plane_cycles", "cycles", priors.plane_cycles, 0.1, 5000,
                        "SM time for each channel of each image", {.all = 1, .architecture = 0.4}),
          stride_cost_(std::string(name) + ".stride_cost", "factor", priors.stride_cost, 0.5, 10,
                       "Time of a strided output relative to an unstrided one", kDirectStdDev),
          backward_data_cost_(std::string(name) + ".backward_data_cost", "factor", priors.backward_data_cost, 0.5, 20,
                              "SM time of the data gradient relative to the forward pass", kDirectStdDev),
          backward_filter_cost_(std::string(name) + ".backward_filter_cost", "factor", priors.backward_filter_cost, 0.5,
                                50, "SM time of the filter gradient relative to the forward pass", kDirectStdDev) {}

    void add(Plan& plan, const ConvProblem& problem, const Device& device) const {
        const Gpu& gpu = device.gpu;
        const OpCost tensors = compute_operand_cost(problem, problem.groups);
        // The data gradient has a thread for each input pixel.
        const bool is_data_gradient = problem.pass == Pass::backward_data;
        const double planes = problem.batch * problem.groups * (is_data_gradient ? problem.channels : problem.filters);
        const double outputs =
            planes * (is_data_gradient ? problem.window.input_pixels() : problem.window.output_pixels());
        const Kernel kernel{.name = name_,
                            .blocks = ceil_div(outputs, Block{}.threads),
                            .flops = tensors.flops,
                            .dram = compute_dram_traffic(tensors, problem.cache, device),
                            .l2_bytes = tensors.bytes(),
                            .serial_steps = problem.window.height.filter};

        const double sm_cycles_per_us = gpu.sm_count * get_clock_mhz(device);
        const KernelRates rates = kernel_.compute_rates(device, 2 * kAddressUnitsPerSm * sm_cycles_per_us);
        KernelTime time = time_kernel(kernel, rates, gpu);
        time.compute_us += outputs * device[output_cycles_] / sm_cycles_per_us;
        time.compute_us *= get_cost_factor(problem, device);
        time.compute_us += planes * device[plane_cycles_] / sm_cycles_per_us;
        time.time_us = combine_bounds_us(time, rates.non_overlap_factor);
        plan.add(kernel, time);
    }

private:
    [[nodiscard]] double get_cost_factor(const ConvProblem& problem, const Device& device) const {
        const double stride = problem.is_strided() ? device[stride_cost_] : 1;
        if (problem.pass == Pass::forward) return stride;
        return stride * device[problem.pass == Pass::backward_data ? backward_data_cost_ : backward_filter_cost_];
    }

    std::string_view name_;
    KernelFamily kernel_;
    Coefficient output_cycles_;
    Coefficient plane_cycles_;
    Coefficient stride_cost_;
    Coefficient backward_data_cost_;
    Coefficient backward_filter_cost_;
};

const DirectFamily kDirectNchw(
    "depthwise_nchw", {.compute_efficiency = 0.2, .output_cycles = 0.4, .plane_cycles = 250, .stride_cost = 2});
const DirectFamily kDirectNchwHalf("depthwise_nchw_half",
                                   {.compute_efficiency = 0.4, .output_cycles = 0.3, .plane_cycles = 30});
const DirectFamily kDirectNhwc("depthwise_nhwc", {.compute_efficiency = 0.45, .output_cycles = 0.2, .plane_cycles = 3});
const DirectFamily kDirectGrouped("grouped_direct", {.compute_efficiency = 0.08,
                                                     .output_cycles = 0.8,
                                                     .plane_cycles = 20,
                                                     .stride_cost = 0.9,
                                                     .backward_filter_cost = 1.3});
const DirectFamily kDirectNative(
    "depthwise_pytorch", {.compute_efficiency = 0.12, .output_cycles = 0.8, .plane_cycles = 1, .stride_cost = 1.05});

const DirectFamily kDirectNhwcGeneral("depthwise_nhwc_general", {.compute_efficiency = 0.028,
                                                                 .output_cycles = 0.8,
                                                                 .plane_cycles = 3,
                                                                 .stride_cost = 1.05,
                                                                 .backward_filter_cost = 1.5});

/// The fast NHWC kernels are unrolled for small square filters.
bool has_unrolled_nhwc_kernel(const ConvProblem& problem) {
    constexpr double kMaxFilterSize = 7;
    const Window& window = problem.window;
    const bool is_square = window.height.filter == window.width.filter || window.height.input == 1;
    return is_square && window.width.filter <= kMaxFilterSize && !problem.is_volumetric();
}

const DirectFamily& select_family(const ConvProblem& problem, const Device& device) {
    if (!problem.is_depthwise()) return kDirectGrouped;
    if (device.software->uses_blocked_layouts) return kDirectNhwc;
    if (problem.layout == Layout::nhwc) return has_unrolled_nhwc_kernel(problem) ? kDirectNhwc : kDirectNhwcGeneral;
    if (is_half(problem.type)) return kDirectNchwHalf;
    return problem.is_strided() && problem.library.has_grouped_direct_kernel ? kDirectGrouped : kDirectNchw;
}

/// PyTorch's dispatch rule: an NCHW depthwise convolution goes to cuDNN only at the sizes where cuDNN is faster.
bool is_dispatched_to_cudnn(const ConvProblem& problem) {
    constexpr double kMinChannels = 32;
    constexpr double kMinInputWidth = 7;
    constexpr double kMinStridedChannels = 256;
    constexpr double kMaxFilterSize = 5;
    const WindowAxis& width = problem.window.width;
    if (problem.type != DataType::fp16 || problem.is_dilated() || problem.is_volumetric()) return false;
    if (problem.groups < kMinChannels) return false;
    if (problem.window.height.input == 1 && !problem.is_strided()) return true;
    if (width.filter != problem.window.height.filter || width.filter > kMaxFilterSize) return false;
    return width.input >= kMinInputWidth &&
           (!problem.is_strided() || problem.batch == 1 || problem.groups >= kMinStridedChannels);
}

}  // namespace

bool has_direct_kernel(const ConvProblem& problem) {
    constexpr double kMaxGroupChannels = 4;
    return problem.is_depthwise() || lacks_grouped_tiles(problem) ||
           (problem.groups > 1 && problem.channels <= kMaxGroupChannels && problem.library.has_grouped_direct_kernel);
}

void add_direct_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    candidates.add(problem.groups, [&](Plan& plan) { select_family(problem, device).add(plan, problem, device); });
}

bool uses_native_depthwise(const ConvProblem& problem, const Device& device) {
    if (!problem.is_depthwise() || problem.layout == Layout::nhwc) return false;
    return device.software->has_native_depthwise && !is_dispatched_to_cudnn(problem);
}

void add_native_depthwise_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    candidates.add(problem.groups, [&](Plan& plan) { kDirectNative.add(plan, problem, device); });
}

}  // namespace layersim
