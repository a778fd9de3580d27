#include "sim/importers/pytorch/indexed_access.hpp"

#include <algorithm>
#include <string>

#include "sim/support/text.hpp"

namespace layersim {
namespace {

/// A paged KV cache is [blocks, block size, heads, head size], in some order.
constexpr std::size_t kMinPagedCacheRank = 4;
/// A typical embedding width, for traces from before PyTorch recorded scalar arguments.
constexpr double kDefaultEmbeddingWidth = 128;

/// The search below is cubic in the operands. An operator with more than this takes tensor lists, and indexes none.
constexpr std::size_t kMaxOperands = 128;

bool has_too_many_operands(const TorchCall& call) {
    return call.arguments.size() > kMaxOperands ||
           std::ranges::fold_left(call.arguments, std::size_t{0}, [](std::size_t count, const TorchArgument& argument) {
               return count + argument.tensors.size();
           }) > kMaxOperands;
}

bool is_index(const TorchTensor* tensor) {
    return tensor != nullptr && tensor->shape.rank() > 0 &&
           (tensor->type == DataType::int32 || tensor->type == DataType::int64);
}

/// FBGEMM's table-batched embeddings keep all tables in one flat tensor. Their indices are followed by their offsets,
/// and their first scalars are the maximum width and, in the forward pass, the total width.
double count_flat_table_elements(const TorchCall& call) {
    double index_count = 0;
    double max_pair_elements = 0;
    for (std::size_t position = 0; position + 1 < call.arguments.size(); ++position) {
        const TorchTensor* indices = call.find_tensor(position);
        const TorchTensor* offsets = call.find_tensor(position + 1);
        if (!is_index(indices) || !is_index(offsets)) continue;
        const double pair_elements = indices->shape.elements() + offsets->shape.elements();
        if (pair_elements <= max_pair_elements) continue;
        max_pair_elements = pair_elements;
        index_count = indices->shape.elements();
    }
    const auto first_scalar = std::ranges::find_if(call.arguments, [](const TorchArgument& argument) {
        return !argument.numbers.empty() && argument.numbers.front() > 1;
    });
    const auto position = static_cast<std::size_t>(first_scalar - call.arguments.begin());
    const double first = call.get_number(position, kDefaultEmbeddingWidth);
    const double second = call.get_number(position + 1, first);
    return index_count * (second > 1 ? std::min(first, second) : first);
}

/// The elements of the operands that have one row for each entry of `index`, such as the keys and values to store.
double count_per_index_elements(const TorchTensors& operands, const TorchTensor& index) {
    double elements = 0;
    for (const TorchTensor* operand : operands) {
        const bool is_per_index =
            !is_index(operand) && operand->shape.rank() > 1 && operand->shape[0] == index.shape[0];
        if (is_per_index) elements += operand->shape.elements();
    }
    return elements;
}

/// The elements of `table` that `index` selects, or 0 where nothing shows that it indexes the table.
double count_indexed_elements(std::string_view name, const TorchTensors& operands, const TorchTensor& table,
                              const TorchTensor& index) {
    const double row_elements = index.shape.elements() * table.shape.elements(1);
    const double per_index_elements = count_per_index_elements(operands, index);
    if (per_index_elements > 0 && table.shape[0] == index.shape[0]) return 0;
    if (per_index_elements > 0 && index.shape.rank() == 1 && contains_any(name, {"cache", "kv"})) {
        // A slot mapping addresses tokens, of which one block of a paged cache holds many.
        const auto cache_count = std::ranges::count_if(
            operands, [&](const TorchTensor* operand) { return operand->shape.elements() == table.shape.elements(); });
        return std::min(row_elements, per_index_elements / static_cast<double>(cache_count));
    }
    const bool is_block_table = index.shape.rank() == 2 && table.shape.rank() >= kMinPagedCacheRank;
    return per_index_elements > 0 || is_block_table || name.contains("embedding") ? row_elements : 0;
}

}  // namespace

double count_accessed_elements(const TorchCall& call, const TorchTensor& operand) {
    const double elements = operand.shape.elements();
    if (has_too_many_operands(call)) return elements;
    const TorchTensors operands = call.collect_tensors();
    if (is_index(&operand) || operand.shape.rank() == 0 || std::ranges::none_of(operands, is_index)) return elements;

    const std::string name = to_lower(call.name);
    double accessed = 0;
    if (name.starts_with("fbgemm::")) {
        if (operand.shape.rank() == 1 && name.contains("embedding")) accessed = count_flat_table_elements(call);
    } else if (operand.shape.rank() > 1) {
        for (const TorchTensor* index : operands) {
            if (is_index(index)) accessed = std::max(accessed, count_indexed_elements(name, operands, operand, *index));
        }
    }
    return accessed >= 1 ? std::min(accessed, elements) : elements;
}

}  // namespace layersim
