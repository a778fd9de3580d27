#include "sim/importers/onnx/dimension_bindings.hpp"

#include <unordered_set>

#include "sim/importers/extent_parser.hpp"
#include "sim/support/error.hpp"

namespace layersim::onnx {
namespace {

constexpr std::size_t kMaxListedNames = 8;

bool contains_keyword(std::string_view name, std::initializer_list<std::string_view> keywords) {
    return contains_any(to_lower(name), keywords);
}

bool is_expression(std::string_view name) { return name.find_first_of("+*") != std::string_view::npos; }
bool is_batch_name(std::string_view name) { return contains_keyword(name, {"batch"}) && !is_expression(name); }
bool is_past_length_name(std::string_view name) {
    return contains_keyword(name, {"past", "cache"}) && !is_expression(name);
}
bool is_total_length_name(std::string_view name) { return contains_keyword(name, {"total"}) && !is_expression(name); }

bool is_sequence_name(std::string_view name) {
    return contains_keyword(name, {"seq", "len", "tokens", "time", "steps"}) && !is_expression(name) &&
           !is_past_length_name(name) && !is_total_length_name(name) && !contains_keyword(name, {"max"});
}

/// Names that tf2onnx and PyTorch's exporter generate: "unk__12", "s77".
bool is_generated_name(std::string_view name) {
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    return stem != name && (stem == "unk__" || stem == "s");
}

bool is_token_matrix(DataType type, std::size_t rank) {
    return rank == 2 && (type == DataType::int32 || type == DataType::int64);
}

/// ONNX's recurrent operators are sequence-first by default.
bool feeds_recurrent_layer(const Graph& graph, std::string_view input) {
    return std::ranges::any_of(graph.nodes, [&](const Node& node) {
        return (node.op_type == "LSTM" || node.op_type == "GRU" || node.op_type == "RNN") && !node.inputs.empty() &&
               node.inputs[0] == input &&
               std::ranges::find(node.attributes, "layout", &EncodedMessage::name) == node.attributes.end();
    });
}

}  // namespace

std::string format_dim_flags(const std::set<std::string>& names) {
    std::string flags;
    for (std::size_t listed_count = 0; const std::string& name : names) {
        if (listed_count++ == kMaxListedNames) return flags + " and so on";
        flags += format_text("{}--dim '{}=N'", flags.empty() ? "" : " ", make_excerpt(name));
    }
    return flags;
}

DimensionBindings::DimensionBindings(const Graph& graph, const NetworkSizes& sizes, std::int64_t symbolic_batch)
    : requested_batch_(sizes.batch) {
    for (const auto& [name, size] : sizes.dims) {
        if (size < 0 || size > kMaxElements) {
            throw InputError("--dim {} is {}, outside the range 0 to 2^53", make_excerpt(name), size);
        }
        overrides_[name] = size;
    }
    declare_inputs(graph, sizes);
    bind_batch(feeds_recurrent_layer(graph, declared_inputs_[0].name) ? 1 : 0, symbolic_batch);
    if (sizes.input) bind_input_shape(*sizes.input);
    bind_sequence(sizes.seq_len);
    resolve_inputs();
    if (sizes.seq_len && seq_len_ != sizes.seq_len) {
        throw InputError("the model has no symbolic sequence axis for --seq-len {}; export it with one, or use --dim",
                         *sizes.seq_len);
    }
}

void DimensionBindings::declare_inputs(const Graph& graph, const NetworkSizes& sizes) {
    std::unordered_set<std::string_view> initializer_names;  // Older files list their weights as inputs too.
    initializer_names.reserve(graph.initializers.size());
    for (const Tensor& tensor : graph.initializers) initializer_names.insert(tensor.name);
    for (const EncodedMessage& input : graph.inputs) {
        if (initializer_names.contains(input.name)) continue;
        TensorType type = decode_type(input.bytes);
        if (!type.dimensions && declared_inputs_.empty() && sizes.input) {
            type.dimensions.emplace(sizes.input->rank() + 1);
        }
        if (!type.dimensions) {
            throw InputError(
                "input '{}' is not a tensor of known rank; {}", make_excerpt(input.name),
                declared_inputs_.empty() ? "pass its shape with --input" : "declare its shape in the model");
        }
        if (type.dimensions->size() > kMaxRank) {
            throw InputError("input '{}' has rank {}, and the maximum is {}", make_excerpt(input.name),
                             type.dimensions->size(), kMaxRank);
        }
        for (std::size_t axis = 0; Dimension& dimension : *type.dimensions) {
            if (!dimension.size && (dimension.name.empty() || dimension.name == "?")) {
                dimension.name = *generated_names_.insert(format_text("{}.{}", input.name, axis)).first;
            }
            ++axis;
        }
        declared_inputs_.push_back({input.name, type.type, std::move(*type.dimensions)});
    }
    if (declared_inputs_.empty()) throw InputError("the graph has no input; export the model again");
}

/// The batch axis is any axis with "batch" in its name, or else the first input's `axis`.
void DimensionBindings::bind_batch(std::size_t axis, std::int64_t symbolic_batch) {
    for (const DeclaredInput& input : declared_inputs_) {
        for (const Dimension& dimension : input.dimensions) {
            if (is_batch_name(dimension.name)) batch_names_.insert(dimension.name);
        }
    }
    first_batch_axis_ = axis;
    const std::vector<Dimension>& first = declared_inputs_[0].dimensions;
    if (batch_names_.empty() && axis < first.size() && first.size() > 1) {
        const std::string_view name = first[axis].name;
        if (first[axis].size) batch_ = std::max<std::int64_t>(*first[axis].size, 1);
        if (!first[axis].size && !is_sequence_name(name) && !is_expression(name)) batch_names_.insert(name);
    }
    if (batch_names_.empty()) return;

    // Exporters often leave each input's leading axis unnamed, or name each one differently.
    for (const DeclaredInput& input : declared_inputs_) {
        const std::string_view name = input.dimensions.size() > 1 ? input.dimensions[0].name : "";
        const bool is_anonymous = is_generated_name(name) || name.starts_with(input.name);
        if (is_anonymous && !name.empty() && axis == 0 && !overrides_.contains(name)) batch_names_.insert(name);
    }
    batch_ = symbolic_batch;
    for (const std::string_view name : batch_names_) {
        if (const auto size = find_override(name); size && !requested_batch_) requested_batch_ = size;
        bound_sizes_[name] = batch_;
    }
}

void DimensionBindings::bind_input_shape(const Shape& input) {
    std::vector<Dimension>& dimensions = declared_inputs_[0].dimensions;
    const std::optional<std::size_t> batch_axis = find_batch_axis(declared_inputs_[0]);
    const Shape sample = get_sample_shape(input, dimensions.size() - (batch_axis ? 1 : 0));
    for (std::size_t axis = 0, next = 0; axis < dimensions.size(); ++axis) {
        if (axis == batch_axis) continue;
        Dimension& dimension = dimensions[axis];
        const std::int64_t size = sample[next++];
        if (dimension.size && dimension.size != size) are_declarations_valid_ = false;
        if (!dimension.size) bound_sizes_[dimension.name] = size;
        dimension.size = size;
    }
}

/// The sequence axis is any axis that `is_sequence_name` accepts, or else axis 1 of a token matrix.
void DimensionBindings::bind_sequence(std::optional<std::int64_t> seq_len) {
    for (const DeclaredInput& input : declared_inputs_) {
        for (const Dimension& dimension : input.dimensions) {
            if (is_sequence_name(dimension.name)) sequence_names_.insert(dimension.name);
        }
    }
    const bool is_positional = sequence_names_.empty();
    for (const DeclaredInput& input : declared_inputs_) {
        if (!is_token_matrix(input.type, input.dimensions.size())) continue;
        const Dimension& length = input.dimensions[1];
        if (&input == declared_inputs_.data()) seq_len_ = length.size;
        if (is_positional && !length.size && !is_expression(length.name)) sequence_names_.insert(length.name);
    }
    for (const std::string_view name : sequence_names_) {
        if (seq_len && !overrides_.contains(name)) bound_sizes_.emplace(name, *seq_len);
        if (const auto size = find_symbol_size(name); size && (!seq_len_ || size == seq_len)) seq_len_ = size;
    }
}

void DimensionBindings::resolve_inputs() {
    std::set<std::string> unbound;
    for (const DeclaredInput& input : declared_inputs_) {
        Shape shape;
        for (const Dimension& dimension : input.dimensions) {
            shape.push_back(resolve_dimension(dimension, unbound).value_or(1));
        }
        inputs_.push_back({input.name, shape, input.type, find_batch_axis(input)});
    }
    if (unbound.empty()) return;
    check_overrides_used();
    const auto names = make_name_views(unbound);
    const std::string axes = make_excerpt(join_strings(names));
    const bool needs_seq_len =
        std::erase_if(unbound, [&](const auto& name) { return sequence_names_.contains(name); }) > 0;
    if (std::ranges::any_of(unbound, is_past_length_name)) std::erase_if(unbound, is_total_length_name);
    throw InputError("the graph inputs have unbound symbolic dimensions ({}); pass {}{}{}", axes,
                     needs_seq_len ? "--seq-len N" : "", needs_seq_len && !unbound.empty() ? " " : "",
                     format_dim_flags(unbound));
}

std::optional<std::size_t> DimensionBindings::find_batch_axis(const DeclaredInput& input) const {
    const std::vector<Dimension>& dimensions = input.dimensions;
    for (std::size_t axis = 0; axis < dimensions.size(); ++axis) {
        if (batch_names_.contains(dimensions[axis].name)) return axis;
    }
    const bool is_first = &input == declared_inputs_.data();
    if (is_batch_symbolic() || (is_first && dimensions.size() < 2)) return std::nullopt;
    if (!is_first && !find_batch_axis(declared_inputs_[0])) return std::nullopt;
    // A KV cache stacks keys and values on axis 0, and a recurrent state stacks its layers there.
    for (const std::size_t axis : {first_batch_axis_, std::size_t{1}}) {
        const bool is_candidate = axis == first_batch_axis_ || (!is_first && dimensions.size() > 2);
        if (is_candidate && dimensions.size() > 1 && dimensions[axis].size == batch_) return axis;
    }
    return std::nullopt;
}

std::optional<std::int64_t> DimensionBindings::find_override(std::string_view name) {
    queried_names_.emplace(name);
    const auto found = overrides_.find(name);
    return found == overrides_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::int64_t> DimensionBindings::find_symbol_size(std::string_view name) {
    if (const auto found = bound_sizes_.find(name); found != bound_sizes_.end()) return found->second;
    if (const auto size = find_override(name)) return size;
    if (!is_total_length_name(name) || !seq_len_) return std::nullopt;
    const auto past = std::ranges::find_if(overrides_, [](const auto& dim) { return is_past_length_name(dim.first); });
    return past == overrides_.end() ? std::nullopt : std::optional(past->second + *seq_len_);
}

std::optional<std::int64_t> DimensionBindings::resolve_dimension(const Dimension& dimension,
                                                                 std::set<std::string>& unbound) {
    if (dimension.size) return dimension.size;
    if (const auto size = find_symbol_size(dimension.name)) return size;
    bool is_complete = true;
    const Extent extent = parse_extent(dimension.name, [&](std::string_view name) {
        const std::optional<std::int64_t> size = find_symbol_size(name);
        if (!size) unbound.emplace(name);
        is_complete = is_complete && size;
        return Extent{.fixed = size.value_or(1)};
    });
    return is_complete ? std::optional(extent.fixed) : std::nullopt;
}

void DimensionBindings::check_overrides_used() const {
    for (const auto& [name, size] : overrides_) {
        if (queried_names_.contains(name) || bound_sizes_.contains(name)) continue;
        if (queried_names_.empty()) {
            throw InputError("the model has no symbolic dimension for --dim {}; remove the flag", make_excerpt(name));
        }
        const auto known_names = make_name_views(queried_names_);
        throw InputError("--dim: {}", format_unknown_name("axis", name, known_names));
    }
}

}  // namespace layersim::onnx
