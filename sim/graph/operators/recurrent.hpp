#pragma once

#include "sim/graph/operators/linear.hpp"

namespace layersim {

/// One layer of a recurrent network: [steps, batch, in_features] to [steps, batch, directions * hidden].
struct RecurrentOp {
    enum class Cell : std::uint8_t { rnn, gru, lstm };

    Cell cell = Cell::lstm;
    std::int64_t hidden = 1;
    std::int64_t in_features = 0;  ///< 0 to take it from the input.
    bool bidirectional = false;
    bool batch_first = false;  ///< The first two axes are swapped.
    bool bias = true;

    static constexpr auto kKindMember = &RecurrentOp::cell;
    static constexpr auto kTypeNames = std::to_array<std::string_view>({"rnn", "gru", "lstm"});
    static constexpr std::array kGateCounts{1, 3, 4};

    void visit_fields(auto& field) {
        field("in_features", in_features);
        field("hidden", hidden, FieldPresence::required);
        field("bidirectional", bidirectional);
        field("batch_first", batch_first);
        field("bias", bias);
    }

    void resolve_attributes(const Shape& input) { in_features = input.back(); }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        require_positive("hidden", hidden);
        const Shape& input = context.get_input();
        if (input.rank() != 3) {
            throw InputError("input shape {} has rank {}; expected steps x batch x features", to_string(input),
                             input.rank());
        }
        return infer_projected_shape(input, in_features, bidirectional ? 2 * hidden : hidden);
    }

    [[nodiscard]] ParameterCounts count_parameters(const Shape& /*input*/) const {
        const double matrix_count = kGateCounts[static_cast<std::size_t>(cell)] * (bidirectional ? 2 : 1);
        ParameterCounts counts = count_projection_parameters(in_features + hidden, hidden, bias, matrix_count);
        counts.biases *= 2;  // One for the input and one for the hidden state.
        return counts;
    }

    static void propagate_strides(StrideContext& context) { context.inputs[0] = context.inputs[0].make_dense(); }
};

constexpr int get_gate_count(RecurrentOp::Cell cell) {
    return RecurrentOp::kGateCounts[static_cast<std::size_t>(cell)];
}

}  // namespace layersim
