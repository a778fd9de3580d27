#include <utility>

#include "sim/passes/gradients.hpp"
#include "sim/passes/passes.hpp"

// Reverse-mode differentiation of the forward instructions. A backward instruction reads the forward tensors that
// PyTorch's autograd saves for it, which extends their live ranges.

namespace layersim {
namespace {

using Kind = Elementwise::Kind;
using Access = Elementwise::Access;

class BackwardBuilder {
public:
    BackwardBuilder(Program& program, bool is_eager)
        : program_(program), is_eager_(is_eager), gradients_(program), sliced_elements_(program.tensors.size()) {}

    void run() {
        for (const TensorId loss : program_.losses) gradients_.accumulate(loss, program_.add_tensor(1, DataType::fp32));
        for (const Instruction& instruction : program_.instructions) {
            if (instruction.derivative != Derivative::slice) continue;
            sliced_elements_[program_.reads(instruction)[0]] += program_[program_.writes(instruction)[0]].elements;
        }
        for (std::size_t index = program_.instructions.size(); index-- > 0;) {
            forward_ = program_.instructions[index];
            const TensorIds writes = program_.writes(forward_);
            if (writes.empty() || gradients_[writes[0]] == kNone) continue;
            reads_.assign(program_.reads(forward_).begin(), program_.reads(forward_).end());
            output_ = writes[0];
            saved_ = writes.back();
            output_gradient_ = gradients_[output_];
            if (forward_.origin.layer != program_.origin.layer) gradients_.finish_layer();
            differentiate();
        }
        gradients_.finish_layer();
    }

private:
    void differentiate() {
        const bool in_loop = program_.get_region(forward_.origin).iteration_count > 1;
        const std::size_t first_added = program_.instructions.size();
        program_.origin = forward_.origin;
        program_.origin.pass = LayerPass::backward;
        if (forward_.derivative == Derivative::by_operator) {
            std::visit([this](const auto& descriptor) { differentiate(descriptor); }, forward_.launch.op.descriptor);
        } else {
            for (const TensorId source : reads_) {
                if (program_[source].requires_grad) propagate_to(source);
            }
        }
        for (std::size_t index = first_added; index < program_.instructions.size(); ++index) {
            Instruction& instruction = program_.instructions[index];
            if (instruction.origin.role == InstructionRole::accumulate) continue;
            instruction.launch.dispatches = forward_.launch.dispatches;
            instruction.estimated = forward_.estimated;
            if (forward_.flops == 0) instruction.flops = 0;
            if (!forward_.pointwise && !forward_.is_view && in_loop) instruction.pointwise = false;
        }
    }

    /// One elementwise kernel like the forward one, over the larger of its input and its output.
    TensorId add_elementwise_gradient(TensorId source, TensorIds reads) {
        const bool broadcast =
            forward_.derivative != Derivative::linear && program_[source].elements < program_[output_].elements;
        ElementwiseSpec kernel{program_[broadcast ? output_ : source].elements, program_[source].type};
        if (const auto* descriptor = std::get_if<Elementwise>(&forward_.launch.op.descriptor);
            descriptor != nullptr && !forward_.is_view) {
            kernel.kind = descriptor->kind == Kind::copy || descriptor->kind == Kind::activation ? descriptor->kind
                                                                                                 : Kind::arithmetic;
            kernel.access = descriptor->access == Access::strided || descriptor->access == Access::transposed
                                ? descriptor->access
                                : Access::contiguous;
            kernel.flops_per_element = descriptor->flops_per_element;
        }
        return program_.add_elementwise(kernel, reads);
    }

    /// A tensor that was broadcast gets the sum of its gradient over the broadcast axes.
    TensorId reduce_to_shape(TensorId source, TensorId gradient) {
        const double elements = program_[source].elements;
        if (program_[gradient].elements > elements) {
            const double extent = program_[gradient].elements / elements;
            // One reduction serves all the iterations of a loop.
            const RegionId region =
                std::exchange(program_.origin.region, program_.get_region(program_.origin).block_region);
            gradient = program_.add_reduction(
                forward_.channels_first ? Reduction{elements, extent, 1} : Reduction{1, extent, elements}, gradient,
                program_[gradient].type);
            program_.instructions.back().flops = 0;
            program_.origin.region = region;
        }
        return program_.add_cast(gradient, program_[source].type);
    }

    void propagate_to(TensorId source) {
        switch (forward_.derivative) {
            case Derivative::slice: return add_slice_gradient(source);
            case Derivative::concat:
                return gradients_.accumulate(source, program_.add_alias(output_gradient_, program_[source].elements));
            case Derivative::gather: return add_gather_gradient(source);
            default: return gradients_.accumulate(source, reduce_to_shape(source, apply_chain_rule(source)));
        }
    }

    TensorId apply_product_rule(TensorId factor) {
        const bool is_first = reads_[0] == factor;
        const TensorId gradient =
            add_elementwise_gradient(factor, {output_gradient_, is_first ? reads_.back() : reads_[0]});
        // An eager autograd node releases what it saved for its first kernel only after its last.
        if (is_eager_ && !is_first && program_[reads_[0]].requires_grad) program_.add_read(factor);
        return gradient;
    }

    TensorId apply_chain_rule(TensorId source) {
        switch (forward_.derivative) {
            case Derivative::linear: return add_elementwise_gradient(source, {output_gradient_});
            case Derivative::of_input: return add_elementwise_gradient(source, {output_gradient_, source});
            case Derivative::of_output: return add_elementwise_gradient(source, {output_gradient_, saved_});
            case Derivative::product: return apply_product_rule(source);
            case Derivative::power: {
                const TensorId lower_power = add_elementwise_gradient(source, {source});
                return add_elementwise_gradient(source,
                                                {output_gradient_, add_elementwise_gradient(source, {lower_power})});
            }
            default: return output_gradient_;
        }
    }

    /// The slices of one tensor write their gradients into one buffer, which is zeroed unless they cover it.
    void add_slice_gradient(TensorId source) {
        if (gradients_[source] == kNone) {
            const Tensor sliced = program_[source];
            gradients_.accumulate(source, sliced_elements_[source] < sliced.elements
                                              ? program_.add_zeros(sliced.elements, sliced.type)
                                              : program_.add_tensor(sliced.elements, sliced.type));
        }
        copy_gradient_into(gradients_[source], Access::strided, program_[output_gradient_].elements);
    }

    void add_gather_gradient(TensorId source) {
        const TensorId zeros = program_.add_zeros(program_[source].elements, program_[source].type);
        copy_gradient_into(zeros, Access::gather, program_[output_gradient_].elements);
        gradients_.accumulate(source, zeros);
    }

    void copy_gradient_into(TensorId destination, Access access, double elements) {
        const double bytes = elements * get_element_bytes(program_[destination].type);
        const Elementwise copy{Kind::copy, access, elements, 0, bytes, bytes};
        program_.add({.descriptor = copy, .type = program_[destination].type}, Derivative::none, {output_gradient_},
                     {destination});
    }

    /// Adds an operator that writes the gradient of one tensor, if that needs one.
    void add_gradient(const Operator& op, LayerPass pass, TensorId source, TensorId other) {
        if (!program_[source].requires_grad) return;
        program_.origin.pass = pass;
        const TensorId gradient = program_.add_tensor(program_[source].elements, program_[source].type);
        program_.add(op, Derivative::none, {output_gradient_, other}, {gradient}).flops = forward_.flops;
        pending_.push_back({source, gradient});
    }

    /// Gradients are accumulated after all of an operator's own kernels.
    void accumulate_pending() {
        for (const Contribution& pending : pending_) gradients_.accumulate(pending.tensor, pending.gradient);
        pending_.clear();
    }

    void differentiate(const Convolution& /*conv*/) {
        Operator op = forward_.launch.op;
        op.pass = op.pass == Pass::forward ? Pass::backward_data : Pass::forward;
        add_gradient(op, LayerPass::backward_data, reads_[0], reads_[1]);
        op.pass = Pass::backward_filter;
        add_gradient(op, LayerPass::backward_filter, reads_[1], reads_[0]);
        accumulate_pending();
    }

    void differentiate(const Matmul& matmul) {
        const auto make_matmul = [&](double m, double n, double k, bool trans_a, bool trans_b, bool b_is_weight) {
            return Operator{Matmul{matmul.batch, m, n, k, trans_a, trans_b, false, b_is_weight},
                            forward_.launch.op.type};
        };
        const bool has_weight = matmul.b_is_weight;
        add_gradient(make_matmul(matmul.m, matmul.k, matmul.n, false, !matmul.trans_b, has_weight),
                     has_weight ? LayerPass::backward_data : LayerPass::backward, reads_[0], reads_[1]);
        // The gradient of B is laid out as B is.
        add_gradient(matmul.trans_b ? make_matmul(matmul.n, matmul.k, matmul.m, true, false, false)
                                    : make_matmul(matmul.k, matmul.n, matmul.m, true, false, false),
                     has_weight ? LayerPass::backward_filter : LayerPass::backward, reads_[1], reads_[0]);
        if (reads_.size() > 2 && program_[reads_[2]].requires_grad) {
            pending_.push_back({reads_[2], reduce_to_shape(reads_[2], output_gradient_)});
        }
        accumulate_pending();
    }

    void differentiate(const Collective& collective) {
        // The gradient of an all-gather is each GPU's own shard. That of an all-reduce stands for the all-reduce of
        // the input's gradient, before the sharded layers.
        if (collective.kind == Collective::Kind::all_gather) {
            gradients_.accumulate(reads_[0], program_.add_alias(output_gradient_, program_[reads_[0]].elements));
            return;
        }
        add_gradient(forward_.launch.op, LayerPass::backward, reads_[0], output_gradient_);
        accumulate_pending();
    }

    /// Norms, pools and fused attention give all their gradients in one call.
    template <class Descriptor>
    void differentiate(const Descriptor& descriptor) {
        StaticVector<TensorId, 6> reads{output_gradient_};
        StaticVector<TensorId, 4> writes;
        bool needs_inputs = true;
        if constexpr (std::is_same_v<Descriptor, Normalization>)
            needs_inputs = descriptor.kind != Normalization::Kind::softmax;
        if (!needs_inputs || std::is_same_v<Descriptor, Attention> || saved_ != output_) reads.push_back(saved_);
        for (const TensorId source : reads_) {
            if (needs_inputs) reads.push_back(source);
            if (!program_[source].requires_grad) continue;
            writes.push_back(program_.add_tensor(program_[source].elements, program_[source].type));
            pending_.push_back({source, writes[writes.size() - 1]});
        }
        Operator op = forward_.launch.op;
        op.pass = Pass::backward_data;
        program_.add(op, Derivative::none, {reads.data(), reads.size()}, {writes.data(), writes.size()});
        accumulate_pending();
    }

    struct Contribution {
        TensorId tensor;
        TensorId gradient;
    };

    Program& program_;
    bool is_eager_;
    GradientMap gradients_;
    std::vector<double> sliced_elements_;
    StaticVector<Contribution, 4> pending_;

    // The forward instruction that is being differentiated, copied because the program grows.
    Instruction forward_;
    std::vector<TensorId> reads_;
    TensorId output_ = kNone;
    TensorId saved_ = kNone;
    TensorId output_gradient_ = kNone;
};

}  // namespace

void add_backward_pass(Program& program, const PassContext& context) {
    if (!program.losses.empty()) BackwardBuilder(program, context.options.fusion == Fusion::none).run();
}

}  // namespace layersim
