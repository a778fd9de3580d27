#pragma once

#include <string>

#include "sim/graph/operator_interface.hpp"

namespace layersim {

/// An operator with no cost model. It is estimated from the bytes of its inputs and explicit shape, and reported.
struct UnknownOp {
    std::string name;
    Extent flops;  ///< Of its forward pass, if the model declares them; it then takes at least as long as such a GEMM.

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"unknown"});

    void visit_fields(auto& field) {
        field("operator", name);
        field("flops", flops);
    }

    static ExplicitShapeRole get_explicit_shape_role() { return ExplicitShapeRole::required_attribute; }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        if (flops.fixed < 0 || flops.per_sample < 0) {
            throw InputError("flops is {}*batch+{}, but neither term may be negative", flops.per_sample, flops.fixed);
        }
        return context.get_explicit_shape();
    }
};

}  // namespace layersim
