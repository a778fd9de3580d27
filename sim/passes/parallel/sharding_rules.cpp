#include "sim/passes/parallel/sharding_rules.hpp"

#include <algorithm>
#include <numeric>

namespace layersim {
namespace {

/// One rule for each operator. A rule adds the shards of the inputs, and returns whether the output can be sharded.
class ShardPropagator {
public:
    ShardPropagator(const Network& network, LayerId id, const Shard& output, std::int64_t gpu_count)
        : network_(network),
          id_(id),
          layer_(network[id]),
          shape_(network.shape(id)),
          output_(output),
          gpu_count_(gpu_count) {}

    std::optional<InputShards> propagate() && {
        if (!std::visit(*this, layer_.operation)) return std::nullopt;
        return std::move(result_);
    }

    bool operator()(const auto& /*op*/) const { return false; }
    bool operator()(const InputOp& /*op*/) const { return true; }
    bool operator()(const WeightOp& /*op*/) const { return true; }

    bool operator()(const LinearOp& /*op*/) {
        return splits_output_features(network_, id_, output_) && shard_parameter_inputs();
    }

    /// Where every token visits every expert, as in a projection for each head, the experts can be split too.
    bool operator()(const ExpertsOp& op) {
        if (splits_output_features(network_, id_, output_)) return shard_parameter_inputs();
        const bool splits_experts =
            output_.axis + 2 == shape_.rank() && op.experts == op.top_k && op.experts == shape_[output_.axis];
        return splits_experts && shard_input(0, output_.axis);
    }

    /// Only along a batch axis, such as the heads of unfused attention.
    bool operator()(const MatmulOp& /*op*/) { return output_.axis + 2 < shape_.rank() && shard_broadcast_inputs(); }

    /// Fewer KV heads than GPUs are replicated. The mask is too.
    bool operator()(const AttentionOp& /*op*/) {
        const std::size_t axis = get_head_axis(shape_);
        if (output_.axis != axis || (axis > 0 && output_.outer_size > 1)) return false;
        shard_input(0, axis);
        for (const std::size_t index : {1UZ, 2UZ}) {
            const std::int64_t kv_heads = get_input_shape(index)[axis];
            if (kv_heads == 1) continue;
            result_.push_back({index, {axis, compute_local_size(kv_heads, gpu_count_), output_.outer_size}});
        }
        return true;
    }

    bool operator()(const NormOp& op) {
        return op.normalizes_trailing_axes() && output_.axis < shape_.normalize_axis(op.axis) &&
               shard_input(0, output_.axis);
    }

    bool operator()(const SoftmaxOp& op) {
        return output_.axis != shape_.normalize_axis(op.axis) && shard_input(0, output_.axis);
    }

    bool operator()(const PointwiseOp& op) {
        using enum PointwiseOp::Function;
        const bool reads_one_operand =
            op.function == rope || (op.function == gated_activation && layer_.inputs.size() == 1);
        if (!reads_one_operand) return shard_broadcast_inputs();
        return get_input_shape(0).rank() == shape_.rank() && shard_input(0, output_.axis);
    }

    bool operator()(const ReduceOp& op) {
        const Shape& input = get_input_shape(0);
        std::size_t output_axis = 0;
        for (std::size_t axis = 0; axis < input.rank() && !op.axes.empty(); ++axis) {
            const bool is_reduced =
                std::ranges::any_of(op.axes, [&](std::int32_t each) { return input.normalize_axis(each) == axis; });
            if (!is_reduced && output_axis == output_.axis) return shard_input(0, axis);
            if (!is_reduced || op.keep_axes) ++output_axis;
        }
        return false;
    }

    bool operator()(const ConcatOp& /*op*/) {
        for (std::size_t index = 0; index < layer_.inputs.size(); ++index) shard_input(index, output_.axis);
        return true;
    }

    bool operator()(const ViewOp& op) {
        switch (op.kind) {
            case ViewOp::Kind::flatten:
            case ViewOp::Kind::reshape: return shard_reshaped_input(0);
            case ViewOp::Kind::transpose: return shard_input(0, shape_.normalize_axis(op.order[output_.axis]));
            case ViewOp::Kind::slice: return shard_sliced_input();
            case ViewOp::Kind::identity: return shard_input(0, output_.axis) && shard_written_slices();
            case ViewOp::Kind::expand: return shard_broadcast_inputs();
        }
        return false;
    }

    bool operator()(const CopyOp& op) {
        if (op.kind == CopyOp::Kind::fill) return true;
        if (op.kind == CopyOp::Kind::gather) {  // Of whole rows, such as each token's bias from its expert.
            const Shape& table = get_input_shape(0);
            return output_.axis + 1 == shape_.rank() && table.rank() > 1 && table.back() == shape_.back() &&
                   shard_input(0, table.rank() - 1);
        }
        if (op.kind != CopyOp::Kind::copy) return false;
        if (shape_ == get_input_shape(0)) return shard_broadcast_inputs();
        // A copy that gathers its inputs splits all of them. One that also broadcasts splits only the first.
        double input_elements = 0;
        for (const LayerId input : layer_.inputs) input_elements += network_.shape(input).elements();
        const std::size_t split_count = input_elements == shape_.elements() ? layer_.inputs.size() : 1;
        for (std::size_t index = 0; index < split_count; ++index) {
            if (!shard_reshaped_input(index)) return false;
        }
        return true;
    }

private:
    [[nodiscard]] const Shape& get_input_shape(std::size_t index) const { return network_.shape(layer_.inputs[index]); }

    /// Gives an input the same fraction of `axis` as the output has of its own.
    bool shard_input(std::size_t index, std::size_t axis, std::optional<std::int64_t> outer_size = std::nullopt) {
        const std::int64_t size = get_input_shape(index)[axis];
        const auto local_size = scale_exactly(size, output_.local_size, shape_[output_.axis]);
        result_.push_back({index,
                           {axis, local_size.value_or(compute_local_size(size, gpu_count_)),
                            outer_size.value_or(output_.outer_size), !local_size}});
        return true;
    }

    /// The weight and the bias of a column-parallel layer, where they are its inputs.
    bool shard_parameter_inputs() {
        if (layer_.inputs.size() == 1) return true;
        const auto weight = find_weight_shard(network_, id_, shape_.back(), output_.local_size);
        if (weight) result_.push_back(*weight);
        return weight && (layer_.inputs.size() == 2 || shard_broadcast_input(2));
    }

    /// Axes align from the last, as in NumPy. An input that is broadcast along the split axis is replicated.
    bool shard_broadcast_input(std::size_t index) {
        const Shape& input = get_input_shape(index);
        const std::size_t distance_from_end = shape_.rank() - output_.axis;
        if (input.rank() < distance_from_end) return true;
        const std::size_t axis = input.rank() - distance_from_end;
        return input[axis] == 1 || (input[axis] == shape_[output_.axis] && shard_input(index, axis));
    }

    bool shard_broadcast_inputs() {
        for (std::size_t index = 0; index < layer_.inputs.size(); ++index) {
            if (!shard_broadcast_input(index)) return false;
        }
        return true;
    }

    /// The further inputs of an identity view were written in place into slices of the first.
    bool shard_written_slices() {
        for (std::size_t index = 1; index < layer_.inputs.size(); ++index) {
            if (get_input_shape(index).rank() != shape_.rank()) return false;
            shard_input(index, output_.axis);
        }
        return true;
    }

    /// A slice keeps its input's axes, or drops the one that it indexes.
    bool shard_sliced_input() {
        const Shape& input = get_input_shape(0);
        if (input.rank() == shape_.rank()) return shard_input(0, output_.axis);
        if (input.rank() != shape_.rank() + 1) return false;
        const auto dropped_axis = static_cast<std::size_t>(std::ranges::mismatch(shape_, input).in1 - shape_.begin());
        return shard_input(0, output_.axis + (dropped_axis <= output_.axis ? 1 : 0));
    }

    /// Finds the input's axis that has as many elements outside it as the split axis has.
    bool shard_reshaped_input(std::size_t index) {
        const Shape& input = get_input_shape(index);
        if (splits_heads(input)) return shard_input(index, 2);
        if (merges_heads(index)) return shard_input(index, 1);
        auto outer_size = static_cast<std::int64_t>(shape_.elements(0, output_.axis)) * output_.outer_size;
        for (std::size_t axis = 0; axis < input.rank(); ++axis) {
            if (outer_size < input[axis]) return shard_input(index, axis, outer_size);
            if (outer_size % input[axis] != 0) return false;
            outer_size /= input[axis];
        }
        return false;
    }

    /// Next to attention, one view may stand for a reshape and a transpose: [batch, length, heads * size] to
    /// [batch, heads, length, size].
    [[nodiscard]] bool splits_heads(const Shape& input) const {
        const auto is_attention = [&](LayerId consumer) { return network_[consumer].is<AttentionOp>(); };
        return shape_.rank() == 4 && output_.axis == 1 && (input.rank() == 3 || input.rank() == 4) &&
               input[0] == shape_[0] && input[1] == shape_[2] &&
               std::ranges::any_of(network_.get_consumers(id_), is_attention);
    }

    /// The inverse of `splits_heads`.
    [[nodiscard]] bool merges_heads(std::size_t index) const {
        const Shape& input = get_input_shape(index);
        return network_[layer_.inputs[index]].is<AttentionOp>() && input.rank() == 4 && shape_.rank() == 3 &&
               output_.axis == 2 && shape_[0] == input[0] && shape_[1] == input[2];
    }

    const Network& network_;
    LayerId id_;
    const Layer& layer_;
    const Shape& shape_;
    Shard output_;
    std::int64_t gpu_count_;
    InputShards result_;
};

}  // namespace

std::optional<InputShards> infer_input_shards(const Network& network, LayerId id, const Shard& output,
                                              std::int64_t gpu_count) {
    return ShardPropagator(network, id, output, gpu_count).propagate();
}

std::optional<InputShard> find_weight_shard(const Network& network, LayerId id, std::int64_t size,
                                            std::int64_t local_size) {
    const Shape& weight = network.shape(network[id].inputs[1]);
    const auto* axis = std::find(weight.end() - std::min(weight.rank(), 2UZ), weight.end(), size);
    if (axis == weight.end()) return std::nullopt;
    return InputShard{1, {static_cast<std::size_t>(axis - weight.begin()), local_size}};
}

bool splits_output_features(const Network& network, LayerId id, const Shard& output) {
    return network[id].is<LinearOp, ExpertsOp>() && output.axis + 1 == network.shape(id).rank();
}

std::optional<std::int64_t> scale_exactly(std::int64_t size, std::int64_t numerator, std::int64_t denominator) {
    const std::int64_t divisor = std::gcd(numerator, denominator);
    if (size % (denominator / divisor) != 0) return std::nullopt;
    return size / (denominator / divisor) * (numerator / divisor);
}

}  // namespace layersim
