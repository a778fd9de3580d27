#pragma once

#include "models/operator.hpp"
#include "sim/graph/operator_interface.hpp"

namespace layersim {

/// Communication among `gpus` GPUs. Its output has the layer's explicit shape, or else the shape of its input.
struct CollectiveOp {
    Collective::Kind kind = Collective::Kind::all_reduce;
    std::int64_t gpus = 1;

    static constexpr auto kKindMember = &CollectiveOp::kind;
    static constexpr auto kTypeNames =
        std::to_array<std::string_view>({"all_reduce", "all_gather", "reduce_scatter", "all_to_all"});

    void visit_fields(auto& field) { field("gpus", gpus, FieldPresence::required); }

    static ExplicitShapeRole get_explicit_shape_role() { return ExplicitShapeRole::optional_attribute; }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        require_positive("gpus", gpus);
        const Shape& input = context.get_input();
        return context.has_explicit_shape() ? context.get_explicit_shape() : input;
    }
};

}  // namespace layersim
