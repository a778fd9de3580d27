#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "sim/importers/onnx/converters/converters.hpp"

// Slicing, gather, scatter and sorting operators.

namespace layersim::onnx {
namespace {

using CopyKind = CopyOp::Kind;

std::int64_t wrap_index(std::int64_t position, std::int64_t size) { return position < 0 ? position + size : position; }

std::int64_t normalize_index(double number, std::int64_t size) {
    const std::int64_t index = wrap_index(to_int64(number), size);
    if (index < 0 || index >= size)
        throw InputError("index {:.16g} is out of range for an axis of size {}", number, size);
    return index;
}

Value slice_axis(NodeContext& node, const Value& value, std::int64_t position, std::int64_t start, std::int64_t end,
                 std::int64_t step) {
    if (step == 0) throw InputError("the step of axis {} is 0", position);
    const std::size_t axis = value.shape.normalize_axis(position);
    const std::int64_t size = value.shape[axis];
    if (size == 0) return value;
    const std::int64_t last = step > 0 ? size : size - 1;
    start = std::clamp<std::int64_t>(wrap_index(start, size), 0, last);
    end = std::clamp<std::int64_t>(wrap_index(end, size), step > 0 ? 0 : -1, last);
    const std::int64_t length = to_dimension(std::max(std::ceil(static_cast<double>(end - start) / step), 0.0));
    return node.builder().add_slice(value, axis, start, length, step);
}

void convert_slice(NodeContext& node) {
    const Integers starts = node.get_ints_attribute_or_input("starts", 1);
    const Integers ends = node.get_ints_attribute_or_input("ends", 2);
    Integers axes = node.get_ints_attribute_or_input("axes", 3);
    Integers steps = node.get_ints_attribute_or_input("steps", 4);
    if (axes.empty()) {
        axes.resize(starts.size());
        std::iota(axes.begin(), axes.end(), 0);
    }
    if (steps.empty()) steps.assign(starts.size(), 1);
    if (ends.size() != starts.size() || to_axes(axes).size() != starts.size() || steps.size() != starts.size()) {
        throw InputError("starts, ends, axes and steps have different lengths: {}, {}, {} and {}", starts.size(),
                         ends.size(), axes.size(), steps.size());
    }
    Value value = node.input();
    for (std::size_t index = 0; index < starts.size(); ++index) {
        value = slice_axis(node, value, axes[index], starts[index], ends[index], steps[index]);
    }
    node.set_output(value);
}

void convert_split(NodeContext& node) {
    const std::size_t axis = node.input().shape.normalize_axis(node.get_int_attribute("axis", 0));
    const std::int64_t size = node.input().shape[axis];
    Integers lengths = node.get_ints_attribute_or_input("split", 1);
    if (lengths.empty()) {
        const std::int64_t chunk_count = std::max<std::int64_t>(std::ssize(node.proto().outputs), 1);
        lengths = make_split_lengths(node, size, std::max<std::int64_t>((size + chunk_count - 1) / chunk_count, 1));
        lengths.resize(static_cast<std::size_t>(chunk_count));
    }
    node.set_outputs(add_split(node, node.input(), axis, lengths));
}

Numbers gather_numbers(const Value& data, std::size_t axis, const Numbers& indices) {
    const std::int64_t size = data.shape[axis];
    const std::int64_t inner = to_dimension(data.shape.elements(axis + 1));
    Numbers numbers;
    for (std::int64_t outer = 0; outer < to_dimension(data.shape.elements(0, axis)); ++outer) {
        for (const double index : indices) {
            const auto first = data.numbers->begin() + (outer * size + normalize_index(index, size)) * inner;
            numbers.insert(numbers.end(), first, first + inner);
        }
    }
    return numbers;
}

void convert_gather(NodeContext& node) {
    const Value& data = node.input(0);
    const Value& indices = node.input(1);
    const std::size_t axis = data.shape.normalize_axis(node.get_int_attribute("axis", 0));
    if (indices.numbers && indices.shape.rank() == 0) {
        return node.set_output(
            node.builder().add_select(data, axis, normalize_index(indices.numbers->front(), data.shape[axis])));
    }
    if (data.is_constant() && !is_index_or_mask(data.type) && axis == 0 && data.shape.rank() == 2) {
        return node.set_output(add_embedding(node, data, indices));
    }
    const Shape shape = concat_shapes(concat_shapes(slice_shape(data.shape, 0, axis), indices.shape),
                                      slice_shape(data.shape, axis + 1, kMaxRank));
    const Value result = node.add_layer(CopyOp{CopyKind::gather}, {data, indices}, shape);
    const bool is_folded = data.numbers && indices.numbers && !result.is_empty() && is_foldable(shape, data.type);
    node.set_output(is_folded ? make_constant(result, gather_numbers(data, axis, *indices.numbers)) : result);
}

void convert_gather_elements(NodeContext& node) {
    node.set_output(node.add_layer(CopyOp{CopyKind::gather}, {node.input(0), node.input(1)}, node.input(1).shape));
}

void convert_gather_nd(NodeContext& node) {
    const Value& data = node.input(0);
    const Value& indices = node.input(1);
    const auto indexed_rank =
        static_cast<std::size_t>(to_dimension(node.get_int_attribute("batch_dims", 0)) + indices.dim(-1));
    const Shape shape = concat_shapes(slice_shape(indices.shape, 0, indices.shape.rank() - 1),
                                      slice_shape(data.shape, indexed_rank, kMaxRank));
    node.set_output(node.add_layer(CopyOp{CopyKind::gather}, {data, indices}, shape));
}

/// The output is a copy of input 0, updated or reordered by the other inputs.
/// The update of a KV cache, which the operator defines to be in place.
void convert_tensor_scatter(NodeContext& node) {
    const Value& cache = node.input(0);
    const Value& update = node.input(1);
    if (update.is_empty()) return node.set_output(cache);
    Values operands{cache, update};
    if (node.has_input(2)) operands.insert(operands.begin() + 1, node.input(2));
    node.set_output(node.builder().add_layer(CopyOp{.kind = CopyKind::scatter, .in_place = true}, operands));
}

template <CopyKind kind>
void convert_indexed_copy(NodeContext& node) {
    Values operands = node.get_present_inputs();
    if (!node.input().is_empty()) std::erase_if(operands, std::mem_fn(&Value::is_empty));
    node.set_output(node.builder().add_layer(CopyOp{kind}, operands));
}

void convert_cumulative(NodeContext& node) { node.set_output(node.add_layer(CopyOp{CopyKind::scan}, {node.input()})); }

void convert_pad(NodeContext& node) {
    const Integers pads = node.get_ints_attribute_or_input("pads", 1);
    Shape shape = node.input().shape;
    Integers axes(shape.rank());
    std::iota(axes.begin(), axes.end(), 0);
    if (node.has_input(3)) axes = node.get_input_integers(3);
    if (pads.size() != 2 * axes.size()) {
        throw InputError("pads has {} values, expected two for each of {} axes", pads.size(), axes.size());
    }
    for (std::size_t index = 0; index < axes.size(); ++index) {
        std::int64_t& size = shape[shape.normalize_axis(axes[index])];
        size = to_dimension(size + pads[index] + pads[index + axes.size()]);
    }
    node.set_output(shape == node.input().shape ? node.input()
                                                : node.add_layer(CopyOp{CopyKind::pad}, {node.input()}, shape));
}

void convert_one_hot(NodeContext& node) {
    const Shape& indices = node.input().shape;
    const std::size_t axis = concat_shapes(indices, {1}).normalize_axis(node.get_int_attribute("axis", -1));
    const Shape shape = concat_shapes(concat_shapes(slice_shape(indices, 0, axis), {node.get_input_scalar(1)}),
                                      slice_shape(indices, axis, kMaxRank));
    node.set_output(node.add_layer(CopyOp{CopyKind::scatter}, {node.input()}, shape, node.input(2).type));
}

void convert_top_k(NodeContext& node) {
    Shape shape = node.input().shape;
    shape[shape.normalize_axis(node.get_int_attribute("axis", -1))] =
        node.has_input(1) ? node.get_input_scalar(1) : node.get_positive_attribute("k");
    node.set_output(node.add_layer(CopyOp{CopyKind::sort}, {node.input()}, shape));
    node.set_auxiliary_output(1, shape, DataType::int64);
}

std::int64_t count_nonzero(NodeContext& node, const Value& mask) {
    if (mask.numbers) return std::ranges::count_if(*mask.numbers, [](double number) { return number != 0; });
    return mask.is_empty() ? 0 : node.get_selected_count(mask.shape.elements());
}

void convert_non_zero(NodeContext& node) {
    const Value& mask = node.input();
    const Shape shape{static_cast<std::int64_t>(mask.shape.rank()), count_nonzero(node, mask)};
    node.set_output(node.add_layer(CopyOp{CopyKind::scan}, {mask}, shape, DataType::int64));
}

void convert_compress(NodeContext& node) {
    const bool is_flattened = !node.find_attribute("axis");
    Shape shape = is_flattened ? Shape{0} : node.input().shape;
    shape[shape.normalize_axis(node.get_int_attribute("axis", 0))] = count_nonzero(node, node.input(1));
    node.set_output(node.add_layer(CopyOp{CopyKind::gather}, {node.input(0), node.input(1)}, shape));
}

void convert_unique(NodeContext& node) {
    const Value& input = node.input();
    Shape shape = node.find_attribute("axis") ? input.shape : Shape{to_dimension(input.shape.elements())};
    std::int64_t& unique_count = shape[shape.normalize_axis(node.get_int_attribute("axis", 0))];
    const std::int64_t total_count = std::exchange(unique_count, node.get_selected_count(unique_count));
    node.set_output(node.add_layer(CopyOp{CopyKind::sort}, {input}, shape));
    for (const std::size_t index : {1U, 2U, 3U}) {
        node.set_auxiliary_output(index, {index == 2 ? total_count : unique_count}, DataType::int64);
    }
}

void convert_non_max_suppression(NodeContext& node) {
    constexpr std::int64_t kIndicesPerBox = 3;
    const Value& scores = node.input(1);
    const Shape shape{node.get_selected_count(scores.shape.elements()), kIndicesPerBox};
    node.set_output(node.add_layer(CopyOp{CopyKind::sort}, {node.input(0), scores}, shape, DataType::int64));
}

constexpr auto kIndexingConverters = std::to_array<ConverterEntry>({
    {"Compress", convert_compress},
    {"CumProd", convert_cumulative},
    {"CumSum", convert_cumulative},
    {"Gather", convert_gather},
    {"GatherElements", convert_gather_elements},
    {"GatherND", convert_gather_nd},
    {"LogCumSumExp", convert_cumulative},
    {"NonMaxSuppression", convert_non_max_suppression},
    {"NonZero", convert_non_zero},
    {"OneHot", convert_one_hot},
    {"Pad", convert_pad},
    {"ReverseSequence", convert_indexed_copy<CopyKind::gather>},
    {"Scatter", convert_indexed_copy<CopyKind::scatter>},
    {"ScatterElements", convert_indexed_copy<CopyKind::scatter>},
    {"ScatterND", convert_indexed_copy<CopyKind::scatter>},
    {"Slice", convert_slice},
    {"Split", convert_split},
    {"TensorScatter", convert_tensor_scatter},
    {"TopK", convert_top_k},
    {"Unique", convert_unique},
});

}  // namespace

ConverterTable get_indexing_converters() { return kIndexingConverters; }

Values add_split(NodeContext& node, const Value& value, std::size_t axis, const Integers& lengths) {
    if (std::accumulate(lengths.begin(), lengths.end(), 0.0) != value.shape[axis] ||
        std::ranges::any_of(lengths, [](std::int64_t length) { return length < 0; })) {
        throw InputError("the split lengths must be non-negative and sum to dimension {} of input shape {}", axis,
                         to_string(value.shape));
    }
    Values chunks;
    for (std::int64_t start = 0; const std::int64_t length : lengths) {
        chunks.push_back(node.builder().add_slice(value, axis, start, length));
        start += length;
    }
    return chunks;
}

Integers make_split_lengths(NodeContext& node, std::int64_t total, std::int64_t length) {
    if (length < 1) throw InputError("the split length is {}, expected a positive integer", length);
    node.interpreter().consume_node_budget(static_cast<double>(total) / length);
    Integers lengths(static_cast<std::size_t>(total / length), length);
    if (total % length != 0) lengths.push_back(total % length);
    return lengths;
}

Value add_embedding(NodeContext& node, const Value& table, const Value& indices) {
    return node.builder().add_weighted_layer(EmbeddingOp{.rows = table.dim(0), .features = table.dim(1)}, indices,
                                             table);
}

}  // namespace layersim::onnx
