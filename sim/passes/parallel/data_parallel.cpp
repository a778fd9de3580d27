#include <vector>

#include "sim/ir/program_editor.hpp"
#include "sim/passes/passes.hpp"

// As PyTorch's DistributedDataParallel does, the backward pass copies gradients into buckets. Each full bucket is
// all-reduced on the communication stream, and the means are copied back before the optimizer runs.

namespace layersim {
namespace {

/// The default `bucket_cap_mb`.
constexpr double kBucketBytes = 25 * 0x1p20;

/// A recorded step already has its optimizer, which must follow the last all-reduce.
InstructionId find_backward_end(const Program& program) {
    InstructionId id = program.gradients.back().ready_before;
    while (id < program.instructions.size() && program.instructions[id].origin.pass != LayerPass::optimizer) ++id;
    return id;
}

class GradientReducer {
public:
    GradientReducer(Program& program, double gpu_count, double rank_stride)
        : program_(program),
          editor_(program),
          gpu_count_(gpu_count),
          rank_stride_(rank_stride),
          end_(find_backward_end(program)) {}

    void run() {
        const std::vector<ParameterGradient>& gradients = program_.gradients;
        for (std::size_t index = 0; index < gradients.size(); ++index) {
            const ParameterGradient& current = gradients[index];
            const ParameterGradient* next = index + 1 < gradients.size() ? &gradients[index + 1] : nullptr;
            bucket_.push_back(current.gradient);
            bucket_elements_ += program_[current.parameter].elements;
            if (next != nullptr && next->layer == current.layer) continue;
            if (const auto position = find_reduce_position(current, next)) {
                editor_.insert(*position, make_origin(current, current.block_region), [this] { reduce_bucket(); });
            }
        }
        editor_.insert(end_, make_origin(gradients.back(), kRootRegion), [this] { copy_means(); });
        editor_.commit();
    }

private:
    static InstructionOrigin make_origin(const ParameterGradient& gradient, RegionId region) {
        return {gradient.layer, LayerPass::backward, InstructionRole::all_reduce, region};
    }

    [[nodiscard]] double get_bucket_bytes() const {
        return bucket_elements_ * get_element_bytes(program_[bucket_.front()].type);
    }

    /// A bucket is reduced once it is full, or else at the end of its region. Nullopt leaves it open for `next`.
    [[nodiscard]] std::optional<InstructionId> find_reduce_position(const ParameterGradient& last,
                                                                    const ParameterGradient* next) const {
        if (get_bucket_bytes() >= kBucketBytes) return last.ready_before;
        const InstructionId limit = next != nullptr ? next->ready_before : end_;
        for (InstructionId id = last.ready_before; id < limit; ++id) {
            if (program_.get_region(program_.instructions[id].origin).block_region != last.block_region) return id;
        }
        if (next != nullptr && next->block_region == last.block_region) return std::nullopt;
        return limit;
    }

    TensorId add_copy(double elements, DataType type, TensorIds reads) {
        const TensorId copy = program_.add_elementwise(
            {.elements = elements, .type = type, .kind = Elementwise::Kind::copy, .flops_per_element = 0}, reads);
        program_.instructions.back().pointwise = false;
        return copy;
    }

    void reduce_bucket() {
        const DataType type = program_[bucket_.front()].type;
        const double block_count = program_.get_region(program_.origin).block_count;
        const TensorId buffer = add_copy(bucket_elements_, type, bucket_);
        // The buckets are allocated once, so they are live during the forward pass too.
        program_[buffer].materialized = false;
        program_.add_persistent(bucket_elements_, type, MemoryKind::gradients);

        const Collective all_reduce{Collective::Kind::all_reduce, gpu_count_, get_bucket_bytes(), rank_stride_};
        tokens_.push_back(program_.add_tensor(0, type));
        program_.add({.descriptor = all_reduce, .type = type}, Derivative::none, {buffer}, {tokens_.back()})
            .launch.stream = StreamKind::communication;
        reduced_elements_ += bucket_elements_ * block_count;
        bucket_.clear();
        bucket_elements_ = 0;
    }

    /// One kernel for all buckets. It moves their bytes, and both of its ends are already counted in memory.
    void copy_means() {
        const DataType type = program_[program_.gradients.front().parameter].type;
        const TensorId buffers = program_.add_tensor(reduced_elements_, type);
        const TensorId means = add_copy(reduced_elements_, type, {buffers});
        program_[buffers].materialized = program_[means].materialized = false;
        for (const TensorId token : tokens_) program_.add_read(token);
    }

    Program& program_;
    ProgramEditor editor_;
    double gpu_count_;
    double rank_stride_;
    InstructionId end_;
    std::vector<TensorId> bucket_;
    double bucket_elements_ = 0;
    double reduced_elements_ = 0;
    std::vector<TensorId> tokens_;  ///< An empty tensor from each all-reduce, whose readers wait for it.
};

}  // namespace

void apply_data_parallelism(Program& program, const PassContext& context) {
    if (context.options.data_parallel == 1 || program.gradients.empty()) return;
    GradientReducer(program, context.options.data_parallel, context.options.data_parallel_stride).run();
}

}  // namespace layersim
