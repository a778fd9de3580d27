#include "models/cpu/cpu.hpp"

#include <algorithm>

#include "models/op_cost.hpp"
#include "sim/support/units.hpp"

// A device that is known only by its measurements. Convolutions unfold their input (im2col) and call a GEMM; every
// other layer is a loop over its elements. Nothing overlaps, so the costs add.

namespace layersim {
namespace {

constexpr PriorStdDev kDeviceStdDev{.all = 0, .architecture = 0, .gpu = 1.5, .library = 0};

Coefficient make_unit_cost(const std::string& name, double prior_ns, std::string_view description) {
    return {name, "ns", prior_ns, prior_ns * 1e-4, prior_ns * 1e3, description, kDeviceStdDev};
}

// Scales every cost, so that costs which a profile does not measure follow the others. It also absorbs an unknown
// batch.
const Coefficient kCostScale("cpu.cost_scale", "x", 1, 1e-5, 1e4, "Factor on every cost of the device",
                             {.all = 0, .architecture = 0, .gpu = 4, .library = 0});
const Coefficient kCallUs("cpu.call_us", "us", 3, 1e-3, 1e4, "Fixed cost of a layer", kDeviceStdDev);

const Coefficient kFlopNs = make_unit_cost("cpu.flop_ns", 0.05, "One FLOP of a GEMM");
const Coefficient kPackWeightNs = make_unit_cost("cpu.pack_weight_ns", 1, "Packing one weight for a GEMM");
const Coefficient kPackColumnNs = make_unit_cost("cpu.pack_column_ns", 0.5, "Packing one input element for a GEMM");
const Coefficient kStoreNs = make_unit_cost("cpu.store_ns", 0.3, "Writing one output element of a GEMM");
const Coefficient kUnfoldNs = make_unit_cost("cpu.im2col_ns", 1.5, "Unfolding one element of a convolution's input");
const Coefficient kFoldNs = make_unit_cost("cpu.col2im_ns", 1.5, "Folding one element back into an input's gradient");
const Coefficient kGradientNs = make_unit_cost("cpu.weight_gradient_ns", 3, "Accumulating the gradient of one weight");
const Coefficient kGradientChunk("cpu.gradient_chunk", "weights", 1e6, 1e3, 1e12,
                                 "Weights whose gradients one thread accumulates before others join", kDeviceStdDev);

/// The cost of one element in each direction.
struct LoopCost {
    Coefficient forward;
    Coefficient backward;

    LoopCost(const std::string& name, double prior_ns, std::string_view description)
        : forward(make_unit_cost("cpu." + name + "_ns", prior_ns, description)),
          backward(make_unit_cost("cpu." + name + "_backward_ns", prior_ns, description)) {}

    [[nodiscard]] double get_ns(const Operator& op, const Device& device) const {
        return device[op.pass == Pass::forward ? forward : backward];
    }
};

const LoopCost kActivation("activation", 0.3, "One element of an activation");
const LoopCost kArithmetic("arithmetic", 0.3, "One element of an addition or multiplication");
const LoopCost kBroadcast("broadcast", 0.3, "One element scaled or shifted by channel");
const LoopCost kCopy("copy", 0.2, "One element copied");
const LoopCost kNorm("norm", 1, "One element of a training norm or softmax");
const LoopCost kAffine("affine", 0.3, "One element of an inference norm");
const LoopCost kReduction("reduction", 0.5, "One element summed");
const LoopCost kPoolTap("pool_tap", 1.5, "One element under a pooling window");

/// One GEMM, by its FLOPs and the elements of its three matrices.
struct GemmSizes {
    double flops;
    double weights;
    double columns;
    double outputs;
};

double compute_gemm_ns(const GemmSizes& sizes, const Device& device) {
    return sizes.flops * device[kFlopNs] + sizes.weights * device[kPackWeightNs] +
           sizes.columns * device[kPackColumnNs] + sizes.outputs * device[kStoreNs];
}

double compute_gradient_ns(double weights, const Device& device) {
    return std::min(weights, device[kGradientChunk]) * device[kGradientNs];
}

double compute_time_ns(const Convolution& conv, const Operator& op, const Device& device) {
    const Window& window = conv.window;
    const double weights = conv.filters * conv.channels / conv.groups * window.filter_taps();
    const double columns = conv.channels * window.filter_taps() * window.output_pixels();
    const GemmSizes image{2 * weights * window.output_pixels(), weights, columns,
                          conv.filters * window.output_pixels()};
    double image_ns = compute_gemm_ns(image, device);
    // A pointwise convolution at stride 1 needs no im2col.
    if (window.filter_taps() > 1 || window.output_pixels() != window.input_pixels()) {
        image_ns += columns * device[op.pass == Pass::backward_data ? kFoldNs : kUnfoldNs];
    }
    if (op.pass == Pass::backward_filter) image_ns += compute_gradient_ns(weights, device);
    return conv.batch * image_ns;
}

double compute_time_ns(const Matmul& matmul, const Operator& op, const Device& device) {
    const GemmSizes sizes{2 * matmul.m * matmul.n * matmul.k, matmul.k * matmul.n, matmul.m * matmul.k,
                          matmul.m * matmul.n};
    const double accumulate_ns = op.pass == Pass::backward_filter ? compute_gradient_ns(sizes.outputs, device) : 0;
    return matmul.batch * (compute_gemm_ns(sizes, device) + accumulate_ns);
}

double compute_time_ns(const Attention& attention, const Operator& op, const Device& device) {
    const double scores = attention.batch * attention.heads * count_attended_pairs(attention);
    return compute_op_cost(op).flops * device[kFlopNs] + scores * kNorm.get_ns(op, device);
}

double compute_time_ns(const Elementwise& elementwise, const Operator& op, const Device& device) {
    if (elementwise.kind == Elementwise::Kind::activation) {
        // An activation's gradient has the same kind, and differs by reading a second tensor.
        return elementwise.elements *
               device[elementwise.read_bytes > elementwise.write_bytes ? kActivation.backward : kActivation.forward];
    }
    const auto cost = [&]() -> const LoopCost& {
        if (elementwise.kind == Elementwise::Kind::copy || elementwise.kind == Elementwise::Kind::concat) return kCopy;
        return elementwise.access == Elementwise::Access::broadcast ? kBroadcast : kArithmetic;
    };
    return elementwise.elements * cost().get_ns(op, device);
}

double compute_time_ns(const Normalization& norm, const Operator& op, const Device& device) {
    const LoopCost& cost = norm.kind == Normalization::Kind::batch_inference ? kAffine : kNorm;
    return norm.outer * norm.extent * norm.inner * cost.get_ns(op, device);
}

double compute_time_ns(const Reduction& reduction, const Operator& op, const Device& device) {
    return reduction.outer * reduction.extent * reduction.inner * kReduction.get_ns(op, device);
}

double compute_time_ns(const Pooling& pool, const Operator& op, const Device& device) {
    return pool.batch * pool.channels * pool.window.output_pixels() * pool.window.filter_taps() *
           kPoolTap.get_ns(op, device);
}

double compute_time_ns(const Collective& collective, const Operator& op, const Device& device) {
    return collective.bytes / get_element_bytes(op.type) * kCopy.get_ns(op, device);
}

}  // namespace

void add_cpu_candidates(const Operator& op, const Device& device, PlanSelector& selector) {
    const bool is_conv = op.is<Convolution>();
    const bool is_gemm = is_conv || op.is<Matmul, Attention>();
    const std::string_view name = is_conv ? "im2col_gemm" : is_gemm ? "gemm" : "loop";
    if (!selector.begin_algorithm(name)) return;
    selector.add_candidate([&](Plan& plan) {
        const OpCost cost = compute_op_cost(op);
        const double ns =
            std::visit([&](const auto& descriptor) { return compute_time_ns(descriptor, op, device); }, op.descriptor);
        KernelTime time{.fixed_us = device[kCostScale] * device[kCallUs], .waves = 1, .achieved_occupancy = 1};
        const double variable_us = device[kCostScale] * ns * kUsPerNs;
        (is_gemm ? time.compute_us : time.dram_us) = variable_us;
        time.time_us = time.fixed_us + variable_us;
        plan.add({.name = name, .flops = cost.flops, .dram = {cost.input_bytes + cost.weight_bytes, cost.output_bytes}},
                 time);
    });
}

}  // namespace layersim
