#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "hardware/data_type.hpp"
#include "sim/graph/operation.hpp"
#include "sim/graph/shape.hpp"

namespace layersim {

/// `backward` gives all of a layer's gradients in one call.
enum class LayerPass : std::uint8_t { forward, backward, backward_data, backward_filter, optimizer };
Names get_names(LayerPass pass);

/// The scenario layouts in which a property holds.
struct LayoutSet {
    bool nchw = false;
    bool nhwc = false;
    bool operator[](Layout layout) const { return layout == Layout::nchw ? nchw : nhwc; }
    bool operator==(const LayoutSet&) const = default;
};

struct Layer {
    std::string name;
    Operation operation;
    std::vector<LayerId> inputs;
    /// The explicit output shape. The operator's `ExplicitShapeRole` says how it is used.
    std::optional<Extents> shape;
    /// The output's type where the scenario does not set it: indices, masks, casts. It is not inherited from inputs.
    std::optional<DataType> dtype;
    /// The storage type of the layer's weights, if they are quantized.
    std::optional<DataType> weight_dtype;
    /// The memory of each quantized weight, with its fraction of the scales and zero points.
    std::optional<double> bytes_per_weight;
    /// The type of the model's own `torch.autocast` around this layer, which overrides the scenario's; fp32 disables
    /// it.
    std::optional<DataType> autocast;
    /// The number of identical layers that this one represents, as in a transformer's repeated blocks.
    std::int64_t count = 1;
    /// Consecutive layers with the same positive value are one `torch.utils.checkpoint` call; 0 for none.
    std::int32_t checkpoint = 0;
    /// Its weights are counted elsewhere: they are tied to another layer's, or come as further inputs.
    bool shares_weights = false;
    /// In inference the caller keeps its output as a KV cache, although other layers may read it.
    bool is_cache = false;
    /// Other than forward only in a recorded step, where a backward layer keeps its forward inputs and shape.
    LayerPass pass = LayerPass::forward;
    /// Layouts in which this copy is a no-op, because its input already has the requested strides.
    LayoutSet free_in;
    /// Layouts in which an input is not dense, or has another axis order than the output.
    LayoutSet strided_in;
    /// Layouts in which the innermost axis of an input differs from the output's.
    LayoutSet transposed_in;
    /// Layouts in which this layer's image is stored in the other layout.
    LayoutSet other_layout_in;

    /// The operation if it is of that kind, else null.
    template <class Op>
    [[nodiscard]] const Op* as() const {
        return std::get_if<Op>(&operation);
    }
    template <class... Ops>
    [[nodiscard]] bool is() const {
        return is_one_of<Ops...>(operation);
    }
};

}  // namespace layersim
