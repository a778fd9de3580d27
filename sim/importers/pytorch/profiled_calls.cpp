#include "sim/importers/pytorch/profiled_calls.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "sim/importers/pytorch/operators.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

/// How many events after an operator are searched for the one that reads its output.
constexpr std::size_t kMaxLookaheadEvents = 64;
/// A smaller tensor is an activation, which indexing reads nearly whole.
constexpr double kMinTableElements = 1e7;
constexpr std::string_view kTensorList = "TensorList";

/// "[2, 2]", "False" or "0.5".
std::vector<double> parse_numbers(std::string_view text) {
    if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
    std::vector<double> numbers;
    for (const std::string_view word : split_string(text, ",")) {
        double number = word == "True" ? 1 : 0;
        const bool is_number = std::from_chars(word.data(), word.data() + word.size(), number).ec == std::errc{};
        if (is_number || word == "True" || word == "False") numbers.push_back(number);
    }
    return numbers;
}

TorchTensor make_tensor(const TraceArgument& argument, std::size_t index, DataType type) {
    TorchTensor tensor{.type = type};
    if (index < argument.dims.size()) tensor.shape = Shape(argument.dims[index]);
    check_shape_size(tensor.shape);
    const auto is_valid = [](std::int64_t stride) { return stride >= 0 && stride <= kMaxElements; };
    if (index < argument.strides.size() && argument.strides[index].size() == tensor.shape.rank() &&
        std::ranges::all_of(argument.strides[index], is_valid)) {
        tensor.strides = Shape(argument.strides[index]);
    }
    return tensor;
}

LayerPass infer_pass(std::string_view name, LayerPass enclosing) {
    if (name.starts_with("Optimizer.") || name.starts_with("aten::_foreach_") ||
        name.starts_with("aten::_fused_adam")) {
        return LayerPass::optimizer;
    }
    const bool is_backward =
        name.starts_with("autograd::") || name.ends_with("AccumulateGrad") || name.contains("Backward");
    return is_backward ? LayerPass::backward : enclosing;
}

/// A DTensor operator records its global sizes, and calls the same operator on the local shards.
bool is_local_shard_call(const TraceCall& outer, const TraceCall& inner) {
    const auto get_rank = [](const TraceArgument& argument) {
        return argument.dims.empty() ? 0 : argument.dims[0].size();
    };
    return outer.name == inner.name && std::ranges::equal(outer.arguments, inner.arguments, {}, get_rank, get_rank) &&
           !std::ranges::equal(outer.arguments, inner.arguments, {}, &TraceArgument::dims, &TraceArgument::dims);
}

class CallReader {
public:
    CallReader(std::span<const TraceEvent> events, std::int64_t world_size)
        : events_(events), nodes_(events.size()), world_size_(world_size) {
        // Children follow their parents, so this order completes each node before its parent.
        for (std::size_t index = events.size(); index-- > 0;) {
            if (events[index].launches) summarize_into_parent(index);
        }
    }

    ProfiledCalls read() && {
        for (std::size_t index = 0; index < events_.size(); ++index) {
            Node& node = nodes_[index];
            const Node* parent = find_parent(index);
            const std::string& name = events_[index].call->name;
            node.pass = infer_pass(name, parent != nullptr ? parent->pass : infer_top_level_pass(index));
            node.is_replayed = parent != nullptr && parent->is_replayed;
            node.is_in_linear = name == "aten::linear" || (parent != nullptr && parent->is_in_linear);
            if (name == "torch::autograd::AccumulateGrad") result_.gradients.push_back(make_call(index));
            if (node.is_replayed || !events_[index].launches || is_expanded(index)) continue;
            node.is_replayed = true;
            add_call(index);
        }
        return std::move(result_);
    }

private:
    struct Node {
        bool is_collective = false;
        bool has_launching_child = false;
        bool calls_itself = false;          ///< Autocast runs an operator inside itself, after the casts.
        bool encloses_distributed = false;  ///< A collective or a DTensor operator is nested inside it.
        bool is_replayed = false;           ///< It or one of its ancestors is replayed.
        bool is_in_linear = false;
        double nested_kernel_us = 0;
        LayerPass pass = LayerPass::forward;
    };

    void summarize_into_parent(std::size_t index) {
        const TraceEvent& event = events_[index];
        Node& node = nodes_[index];
        node.is_collective = is_collective_event(event.call->name);
        Node* parent = find_parent(index);
        if (parent == nullptr) return;
        const TraceCall& outer = *events_[static_cast<std::size_t>(event.parent)].call;
        parent->has_launching_child = true;
        parent->calls_itself |= outer.name == event.call->name;
        parent->encloses_distributed |=
            node.is_collective || node.encloses_distributed || is_local_shard_call(outer, *event.call);
        parent->nested_kernel_us += node.nested_kernel_us + event.own_kernel_us;
    }

    /// Whether the event's children are replayed instead of it.
    [[nodiscard]] bool is_expanded(std::size_t index) const {
        const Node& node = nodes_[index];
        if (!node.has_launching_child || node.is_collective) return false;
        if (node.calls_itself || node.encloses_distributed) return true;
        // An annotation has no namespace, and may share its name with an operator: record_function("silu").
        const std::string& name = events_[index].call->name;
        if (!name.contains("::") || name.contains("autograd::")) return true;
        // Expanding an operator drops the kernels that it launches itself.
        return is_torch_wrapper(name) && events_[index].own_kernel_us <= node.nested_kernel_us;
    }

    Node* find_parent(std::size_t index) {
        const int parent = events_[index].parent;
        return parent >= 0 && std::cmp_less(parent, index) ? &nodes_[static_cast<std::size_t>(parent)] : nullptr;
    }

    /// Old traces accumulate gradients outside any backward function.
    [[nodiscard]] LayerPass infer_top_level_pass(std::size_t index) const {
        const bool after_backward = !result_.calls.empty() && result_.calls.back().pass == LayerPass::backward;
        const std::string_view name = get_base_name(events_[index].call->name);
        return after_backward && (name == "add" || name == "sum") ? LayerPass::backward : LayerPass::forward;
    }

    const TorchTensor* store_tensor(TorchTensor tensor) { return &result_.tensors.emplace_back(std::move(tensor)); }

    ProfiledCall make_call(std::size_t index) {
        const TraceCall& traced = *events_[index].call;
        ProfiledCall call{{.name = traced.name}, index, nodes_[index].pass};
        for (const TraceArgument& argument : traced.arguments) {
            if (argument.type == kTensorList) call.tensor_lists.push_back(call.arguments.size());
            call.arguments.push_back(make_argument(argument, call.arguments.empty()));
        }
        return call;
    }

    /// A linear layer that is expanded, as on DTensors, runs `mm(input, weight)` or `addmm(bias, input, weight)`.
    void mark_linear_parameters(ProfiledCall& call) {
        if (call.name != "aten::mm" && call.name != "aten::addmm") return;
        const std::size_t input_position = call.name == "aten::mm" ? 0 : 1;
        for (std::size_t position = 0; position < call.arguments.size(); ++position) {
            if (position == input_position || call.find_tensor(position) == nullptr) continue;
            TorchTensor parameter = *call.get_tensor(position);
            parameter.role = TorchTensor::Role::parameter;
            call.arguments[position].tensors = {store_tensor(std::move(parameter))};
        }
    }

    /// `index_fill_(destination, axis, indices, value)` has no operand with the size of the slices that it writes.
    void rewrite_as_index_copy(ProfiledCall& call) {
        const TorchTensor* destination = call.find_tensor(0);
        const TorchTensor* indices = call.find_tensor(2);
        if (destination == nullptr || indices == nullptr || destination->shape.rank() == 0) return;
        TorchTensor updates{.shape = destination->shape, .type = destination->type};
        std::int64_t& size = updates.shape[updates.shape.normalize_axis(call.get_integer(1, 0))];
        size = std::min(size, static_cast<std::int64_t>(indices->shape.elements()));
        call.name = "aten::index_copy_";
        call.arguments.resize(3);
        call.arguments.push_back({.tensors = {store_tensor(std::move(updates))}});
    }

    /// `put_(destination, indices, values)` is an indexed copy into the flattened destination.
    static void rewrite_put(ProfiledCall& call) {
        call.name = "aten::index_copy_";
        call.arguments.insert(call.arguments.begin() + 1, TorchArgument{.numbers = {0}});
    }

    /// [groups, M, K] by [K, N] splits N among the groups, so it is the transpose of [N, K] by [groups, K, M].
    void transpose_grouped_matmul(ProfiledCall& call) {
        const TorchTensor* left = call.find_tensor(0);
        const TorchTensor* right = call.find_tensor(1);
        if (left == nullptr || right == nullptr || left->shape.rank() != 3 || right->shape.rank() != 2) return;
        call.arguments[0].tensors = {
            store_tensor({.shape = Shape{right->shape[1], right->shape[0]}, .type = right->type})};
        call.arguments[1].tensors = {
            store_tensor({.shape = Shape{left->shape[0], left->shape[2], left->shape[1]}, .type = left->type})};
    }

    void add_collective(std::size_t index) {
        const std::string& name = events_[index].call->name;
        const std::optional<ProfiledCollective> collective = read_collective(events_, index, world_size_);
        if (!collective) {
            result_.unsized_collective = name;
            return;
        }
        const TorchTensor* input =
            store_tensor({.shape = collective->input_shape, .type = collective->type.value_or(last_type_)});
        result_.calls.push_back(
            {{.name = name, .arguments = {{.tensors = {input}}}}, index, nodes_[index].pass, {}, collective});
    }

    void add_call(std::size_t index) {
        if (nodes_[index].is_collective) return add_collective(index);
        ProfiledCall call = make_call(index);
        if (nodes_[index].is_in_linear) mark_linear_parameters(call);
        if (call.name == "aten::index_fill_") rewrite_as_index_copy(call);
        if (call.name == "aten::put_" && call.arguments.size() > 2) rewrite_put(call);
        if (call.name.starts_with("aten::") && call.name.contains("_grouped_mm")) transpose_grouped_matmul(call);
        const TorchTensors operands = call.collect_tensors();
        if (!operands.empty()) {
            last_type_ = operands.front()->type;
            call.outputs = {call.is_in_place() ? operands.front() : infer_output(index, *operands.front())};
            if (call.name == "aten::take") {
                call.outputs = {store_tensor({.shape = operands.back()->shape, .type = last_type_})};
            }
        }
        result_.calls.push_back(std::move(call));
    }

    TorchArgument make_argument(const TraceArgument& traced, bool is_first) {
        TorchArgument argument{.numbers = parse_numbers(traced.value)};
        // Two fp4 values share a byte and multiply at twice the fp8 rate, so the packed shape costs what fp8 does.
        const bool is_packed_fp4 = traced.type.ends_with("Float4_e2m1fn_x2");
        if (const auto type = is_packed_fp4 ? std::optional(DataType::fp8) : parse_torch_dtype(traced.type)) {
            // A Python number reaches an operator as a tensor with no axes.
            const bool is_number =
                !is_first && traced.dims.empty() && get_element_bytes(*type) == get_element_bytes(DataType::fp64);
            if (!is_number) argument.tensors = {store_tensor(make_tensor(traced, 0, *type))};
        } else if (traced.type == kTensorList) {  // The types of its members are not recorded.
            for (std::size_t index = 0; index < traced.dims.size(); ++index) {
                argument.tensors.push_back(store_tensor(make_tensor(traced, index, last_type_)));
            }
        }
        std::erase_if(argument.tensors, [](const TorchTensor* tensor) { return tensor->shape.elements() == 0; });
        return argument;
    }

    /// The first operand of the next operator that reads a tensor of this rank and batch.
    const TorchTensor* infer_output(std::size_t index, const TorchTensor& input) {
        for (std::size_t next = index + 1; next < std::min(events_.size(), index + kMaxLookaheadEvents); ++next) {
            if (std::cmp_greater_equal(events_[next].parent, index)) continue;
            const std::vector<TraceArgument>& arguments = events_[next].call->arguments;
            if (arguments.empty() || arguments[0].dims.size() != 1 || input.shape.rank() == 0) continue;
            const auto& sizes = arguments[0].dims.front();
            if (sizes.size() == input.shape.rank() && sizes.front() == input.shape[0] && std::ranges::min(sizes) > 0) {
                return store_tensor(make_tensor(arguments[0], 0, input.type));
            }
        }
        return events_[index].call->name == "aten::index" ? infer_gathered_rows(index, input) : &input;
    }

    /// A trace does not record the indices of `table[indices]`. The next operator that reads its rows has their number.
    const TorchTensor* infer_gathered_rows(std::size_t index, const TorchTensor& table) {
        if (table.shape.rank() < 2 || table.shape.elements() < kMinTableElements) return &table;
        for (std::size_t next = index + 1; next < std::min(events_.size(), index + kMaxLookaheadEvents); ++next) {
            if (std::cmp_greater_equal(events_[next].parent, index)) continue;
            for (const TraceArgument& argument : events_[next].call->arguments) {
                if (argument.dims.size() != 1 || parse_torch_dtype(argument.type) != table.type) continue;
                const TorchTensor rows = make_tensor(argument, 0, table.type);
                if (rows.shape.rank() < 2 || rows.shape.elements() == 0) continue;
                if (rows.shape[rows.shape.rank() - 1] == table.shape[table.shape.rank() - 1]) return store_tensor(rows);
            }
        }
        return &table;
    }

    std::span<const TraceEvent> events_;
    std::vector<Node> nodes_;
    std::int64_t world_size_;
    ProfiledCalls result_;
    DataType last_type_ = DataType::fp32;
};

}  // namespace

ProfiledCalls extract_profiled_calls(std::span<const TraceEvent> events, std::int64_t world_size) {
    return CallReader(events, world_size).read();
}

}  // namespace layersim
