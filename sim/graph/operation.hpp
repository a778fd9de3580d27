#pragma once

#include <string_view>

#include "sim/graph/operator_list.hpp"  // Generated: `Operation`, a variant of every struct in sim/graph/operators/.

namespace layersim {

/// The type in reports and network files: "conv", "batch_norm", "relu", "max_pool", "reshape"...
std::string_view get_type_name(const Operation& operation);
/// The operation of that type with default attributes. Throws an InputError that suggests the nearest type name.
Operation make_operation(std::string_view type_name);

/// Whether the operation takes no inputs.
bool is_source(const Operation& operation);
ExplicitShapeRole get_explicit_shape_role(const Operation& operation);
/// Whether the output shape cannot be inferred from the inputs alone.
bool requires_explicit_shape(const Operation& operation);
/// Sets the attributes that follow from the first input, such as `in_channels`, so that a resize cannot change them.
void resolve_attributes(Operation& operation, const Shape& input);

}  // namespace layersim
