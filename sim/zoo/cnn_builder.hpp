#pragma once

#include <cstdint>
#include <string>

#include "sim/graph/network.hpp"

namespace layersim {

/// A square filter. The default pad keeps the size at stride 1.
struct Filter {
    std::int32_t size = 1;
    std::int32_t stride = 1;
    std::int32_t pad = size / 2;
    std::int64_t groups = 1;
    bool bias = false;
};

/// Builds an image classifier with a fluent interface: each call appends a layer that reads the previous one.
class CnnBuilder {
public:
    using Function = PointwiseOp::Function;
    static constexpr std::int64_t kClasses = 1000;

    CnnBuilder(std::string name, const Shape& image);

    [[nodiscard]] LayerId last() const { return last_; }
    [[nodiscard]] std::int64_t channels() const { return network_.shape(last_)[1]; }
    /// Starts a branch: the next layer reads this one.
    CnnBuilder& from(LayerId id);

    CnnBuilder& layer(std::string name, Operation operation);
    /// A layer that reads `other` and the last layer, in that order.
    CnnBuilder& join(std::string name, Operation operation, LayerId other);

    CnnBuilder& conv(std::string name, std::int64_t out_channels, const Filter& filter = {});
    CnnBuilder& batch_norm(std::string name);
    /// In place, as torchvision's are.
    CnnBuilder& activation(std::string name, Function function = Function::relu);
    /// torchvision's Conv2dNormActivation: the layers `scope.0`, `scope.1` and, given a function, `scope.2`.
    CnnBuilder& conv_norm(const std::string& scope, std::int64_t out_channels, const Filter& filter,
                          std::optional<Function> function = std::nullopt);
    CnnBuilder& squeeze_excite(const std::string& scope, std::int64_t squeezed_channels, Function function);
    CnnBuilder& max_pool(std::string name, const Filter& window, bool ceil = false);
    CnnBuilder& adaptive_pool(std::string name, std::int32_t size = 1);
    CnnBuilder& flatten();
    CnnBuilder& dropout(std::string name);
    CnnBuilder& linear(std::string name, std::int64_t out_features = kClasses);

    Network finish() { return std::move(network_); }

private:
    Network network_;
    LayerId last_;
    bool has_conv_ = false;
};

/// The nearest multiple of `divisor` that is at least 90% of `channels`.
std::int64_t round_channels(double channels, std::int64_t divisor);

}  // namespace layersim
