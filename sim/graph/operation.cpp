#include "sim/graph/operation.hpp"

#include <array>
#include <vector>

#include "sim/graph/layer.hpp"
#include "sim/support/names.hpp"

namespace layersim {
namespace {

template <class Op>
concept HasKinds = requires { Op::kKindMember; };

/// Every type name, and at the same index the operation that it denotes.
struct OperationTable {
    std::vector<std::string_view> type_names;
    std::vector<Operation> operations;

    template <class... Ops>
    explicit OperationTable(std::type_identity<std::variant<Ops...>> /*operation_type*/) {
        (add_operator<Ops>(), ...);
    }

    template <GraphOperator Op>
    void add_operator() {
        static_assert(HasKinds<Op> == (Op::kTypeNames.size() > 1), "several type names need a kKindMember");
        for (std::size_t index = 0; index < Op::kTypeNames.size(); ++index) {
            Op op{};
            if constexpr (HasKinds<Op>) {
                auto& kind = op.*Op::kKindMember;
                kind = static_cast<std::remove_reference_t<decltype(kind)>>(index);
            }
            type_names.push_back(Op::kTypeNames[index]);
            operations.emplace_back(std::move(op));
        }
    }
};

}  // namespace

std::string_view get_type_name(const Operation& operation) {
    return std::visit(
        []<class Op>(const Op& op) {
            if constexpr (HasKinds<Op>) {
                return Op::kTypeNames.at(std::to_underlying(op.*Op::kKindMember));
            } else {
                return Op::kTypeNames[0];
            }
        },
        operation);
}

Operation make_operation(std::string_view type_name) {
    static const OperationTable table{std::type_identity<Operation>{}};
    return table.operations[require_name("layer type", type_name, table.type_names)];
}

bool is_source(const Operation& operation) {
    return std::visit([]<class Op>(const Op& /*op*/) { return requires { requires Op::kIsSource; }; }, operation);
}

ExplicitShapeRole get_explicit_shape_role(const Operation& operation) {
    return std::visit(
        [](const auto& op) {
            if constexpr (requires { op.get_explicit_shape_role(); }) return op.get_explicit_shape_role();
            return ExplicitShapeRole::assertion;
        },
        operation);
}

bool requires_explicit_shape(const Operation& operation) {
    const ExplicitShapeRole role = get_explicit_shape_role(operation);
    return role == ExplicitShapeRole::required_attribute || role == ExplicitShapeRole::checked_attribute;
}

void resolve_attributes(Operation& operation, const Shape& input) {
    std::visit(
        [&](auto& op) {
            if constexpr (requires { op.resolve_attributes(input); }) op.resolve_attributes(input);
        },
        operation);
}

Names get_names(LayerPass /*unused*/) {
    static constexpr auto kNames =
        std::to_array<std::string_view>({"forward", "backward", "backward_data", "backward_filter", "optimizer"});
    return kNames;
}

}  // namespace layersim
