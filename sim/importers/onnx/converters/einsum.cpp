#include "sim/importers/onnx/converters/converters.hpp"

// An einsum as transposes, sums and matmuls, with its terms contracted from left to right.

namespace layersim::onnx {
namespace {

/// An einsum operand with one label per axis.
struct Term {
    Value value;
    std::string labels;

    [[nodiscard]] bool has_label(char label) const { return labels.contains(label); }

    [[nodiscard]] Shape get_sizes(std::string_view selected_labels) const {
        Shape shape;
        for (const char label : selected_labels) shape.push_back(value.shape[labels.find(label)]);
        return shape;
    }

    /// The distinct labels that satisfy `predicate`.
    [[nodiscard]] std::string filter_labels(auto&& predicate) const {
        std::string matches;
        for (const char label : labels) {
            if (!matches.contains(label) && predicate(label)) matches += label;
        }
        return matches;
    }
};

/// The labels of an ellipsis's axes, aligned at the last axis.
constexpr std::string_view kEllipsisLabels = "01234567";

std::string expand_ellipsis(std::string labels, std::size_t ellipsis_axes) {
    const std::size_t offset = labels.find("...");
    if (offset == std::string::npos) return labels;
    return labels.replace(offset, 3, kEllipsisLabels.substr(kMaxRank - std::min(ellipsis_axes, kMaxRank)));
}

Value permute_term(NodeContext& node, const Term& term, const std::string& order) {
    if (order == term.labels) return term.value;
    Integers axes;
    for (const char label : order) axes.push_back(static_cast<std::int64_t>(term.labels.find(label)));
    return node.builder().add_transpose(term.value, to_axes(axes));
}

/// Takes the diagonal of each repeated label, and sums over the labels that are not `required`.
Term reduce_term(NodeContext& node, Term term, const std::string& required) {
    const std::string distinct = term.filter_labels([](char) { return true; });
    term = {node.builder().add_view(term.value, ViewOp::Kind::slice, term.get_sizes(distinct)), distinct};
    const std::string remaining = term.filter_labels([&](char label) { return required.contains(label); });
    ReduceOp sum;
    for (std::int32_t axis = 0; const char label : term.labels) {
        if (!remaining.contains(label)) sum.axes.push_back(axis);
        ++axis;
    }
    return sum.axes.empty() ? term : Term{node.add_layer(sum, {term.value}), remaining};
}

Term contract_terms(NodeContext& node, const Term& first, const Term& second, const std::string& required) {
    const Term left = reduce_term(node, first, required + second.labels);
    const Term right = reduce_term(node, second, required + left.labels);
    const auto is_required = [&](char label) { return required.contains(label); };
    const std::string batch =
        left.filter_labels([&](char label) { return right.has_label(label) && is_required(label); });
    const std::string inner =
        left.filter_labels([&](char label) { return right.has_label(label) && !is_required(label); });
    const std::string rows = left.filter_labels([&](char label) { return !right.has_label(label); });
    const std::string columns = right.filter_labels([&](char label) { return !left.has_label(label); });

    const auto to_matrices = [&](const Term& term, const std::string& row_labels, const std::string& column_labels) {
        const Shape matrix{to_dimension(term.get_sizes(row_labels).elements()),
                           to_dimension(term.get_sizes(column_labels).elements())};
        return node.builder().add_reshape(permute_term(node, term, batch + row_labels + column_labels),
                                          concat_shapes(term.get_sizes(batch), matrix));
    };
    const Value left_matrices = to_matrices(left, rows, inner);
    const Value result = add_matmul(node, left_matrices, to_matrices(right, inner, columns));
    const Shape shape = concat_shapes(slice_shape(result.shape, 0, batch.size()),
                                      concat_shapes(left.get_sizes(rows), right.get_sizes(columns)));
    return {node.builder().add_reshape(result, shape), batch + rows + columns};
}

std::vector<Term> parse_terms(const NodeContext& node, std::string_view equation) {
    constexpr std::size_t kMaxTerms = 16;
    std::vector<Term> terms;
    for (std::size_t start = 0; start <= equation.size() && terms.size() < kMaxTerms;) {
        const std::string labels(equation.substr(start, equation.find(',', start) - start));
        start += labels.size() + 1;
        const Value& value = node.input(terms.size());
        terms.push_back({value, expand_ellipsis(labels, value.shape.rank() + 3 - labels.size())});
        if (terms.back().labels.size() != value.shape.rank()) {
            throw InputError("equation term '{}' does not match the rank of input shape {}", make_excerpt(labels),
                             to_string(value.shape));
        }
    }
    if (terms.size() != node.proto().inputs.size()) {
        throw InputError("equation '{}' needs one term for each of the {} inputs, and at most {} terms",
                         make_excerpt(equation), node.proto().inputs.size(), kMaxTerms);
    }
    return terms;
}

/// In implicit mode, the output is the ellipsis followed by the labels that occur once, sorted.
std::string get_output_labels(const std::vector<Term>& terms, const std::string& equation) {
    std::string all_labels;
    for (const Term& term : terms) all_labels += term.labels;
    const auto is_used = [&](char label) { return all_labels.contains(label); };
    const auto ellipsis_axes = static_cast<std::size_t>(std::ranges::count_if(kEllipsisLabels, is_used));
    const std::size_t arrow = equation.find("->");
    if (arrow != std::string::npos) return expand_ellipsis(equation.substr(arrow + 2), ellipsis_axes);
    std::string unique_labels;
    for (const char label : all_labels) {
        if (std::ranges::count(all_labels, label) == 1 && !kEllipsisLabels.contains(label)) unique_labels += label;
    }
    std::ranges::sort(unique_labels);
    return expand_ellipsis("..." + unique_labels, ellipsis_axes);
}

void convert_einsum(NodeContext& node) {
    std::string equation(node.get_string_attribute("equation"));
    std::erase(equation, ' ');
    const std::vector<Term> terms = parse_terms(node, std::string_view(equation).substr(0, equation.find("->")));
    const std::string output = get_output_labels(terms, equation);
    Term result = terms[0];
    for (std::size_t next = 1; next < terms.size(); ++next) {
        std::string required = output;
        for (const Term& later_term : std::span(terms).subspan(next + 1)) required += later_term.labels;
        result = contract_terms(node, result, terms[next], required);
    }
    result = reduce_term(node, result, output);
    if (!std::ranges::is_permutation(result.labels, output)) {
        throw InputError("the output term '{}' has a label that is repeated or in no input term", make_excerpt(output));
    }
    node.set_output(permute_term(node, result, output));
}

constexpr auto kEinsumConverters = std::to_array<ConverterEntry>({{"Einsum", convert_einsum}});

}  // namespace

ConverterTable get_einsum_converters() { return kEinsumConverters; }

}  // namespace layersim::onnx
