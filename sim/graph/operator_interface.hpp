#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "sim/graph/shape.hpp"
#include "sim/support/error.hpp"
#include "sim/support/static_vector.hpp"

// The interface between the graph and the operators in sim/graph/operators/.
// Images are [batch, channels, spatial axes...] in either memory layout. A negative axis counts from the end.

namespace layersim {

/// A layer's index in its network's execution order. It also identifies the layer's one output.
using LayerId = std::uint32_t;

using Axes = StaticVector<std::int32_t, kMaxRank>;

/// A network file always has a required field, and has an optional one where that differs from its default.
enum class FieldPresence : std::uint8_t { optional, required };

/// What `Layer::shape` means to an operator.
enum class ExplicitShapeRole : std::uint8_t {
    assertion,           ///< Must equal the inferred shape. Resizing the network drops it.
    override,            ///< Replaces the inferred shape. Resizing the network drops it.
    optional_attribute,  ///< Read by `infer_shape` if present. The layer's inputs cannot then be resized.
    required_attribute,  ///< Read by `infer_shape`. The layer's inputs cannot be resized.
    checked_attribute,   ///< Required, and checked against the inputs by `infer_shape`, so they can be resized.
};

/// Element counts of the tensors that a layer owns.
struct ParameterCounts {
    double weights = 0;
    double biases = 0;
    double buffers = 0;  ///< Stored but not trained: running statistics and constants.

    [[nodiscard]] double trainable_count() const { return weights + biases; }
    [[nodiscard]] double total_count() const { return trainable_count() + buffers; }
};

/// One layer's input shapes and explicit shape at one batch size.
class ShapeContext {
public:
    /// `shapes` is indexed by the ids in `inputs`.
    ShapeContext(std::span<const LayerId> inputs, std::span<const Shape> shapes,
                 const std::optional<Extents>& explicit_shape, std::int64_t batch)
        : inputs_(inputs), shapes_(shapes), explicit_shape_(explicit_shape), batch_(batch) {}

    [[nodiscard]] std::size_t input_count() const { return inputs_.size(); }
    [[nodiscard]] bool has_explicit_shape() const { return explicit_shape_.has_value(); }
    /// Throws an InputError if the layer has too few inputs.
    [[nodiscard]] const Shape& get_input(std::size_t index = 0) const;
    /// Throws an InputError if the layer has no explicit shape.
    [[nodiscard]] Shape get_explicit_shape() const;

private:
    std::span<const LayerId> inputs_;
    std::span<const Shape> shapes_;
    const std::optional<Extents>& explicit_shape_;
    std::int64_t batch_;
};

/// Throws an InputError unless `value` is 1 to `kMaxElements`.
void require_positive(std::string_view attribute, std::int64_t value);
/// Throws an InputError if `input` has fewer than `min_rank` axes.
void require_min_rank(const Shape& input, std::size_t min_rank);

/// An operator is an aggregate of attributes with these two members, and any of the following:
///
///   kKindMember                       the enum attribute that indexes `kTypeNames`, if there are several names
///   kIsSource                         true if it takes no inputs
///   visit_fields(field)               calls `field(key, attribute[, FieldPresence])` for each key of the network file
///   apply_file_defaults()             sets the attributes whose default in a network file depends on others
///   resolve_attributes(input)         sets the attributes that were left to follow from the first input's shape
///   get_explicit_shape_role()         `ExplicitShapeRole::assertion` if absent
///   count_parameters(input)           from the first input's shape, or a source's own; none if absent
///   propagate_strides(StrideContext&) if absent, it reads any strides and writes a contiguous output
template <class Op>
concept GraphOperator = requires(const Op& op, const ShapeContext& context) {
    std::span<const std::string_view>(Op::kTypeNames);
    { op.infer_shape(context) } -> std::same_as<Shape>;
};

}  // namespace layersim
