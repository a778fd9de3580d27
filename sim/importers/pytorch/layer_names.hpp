#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "sim/importers/pytorch/operators.hpp"
#include "sim/importers/pytorch/recording.hpp"

namespace layersim {

/// Generates unique layer names: "relu", "relu_1", "relu_2".
class LayerNameGenerator {
public:
    LayerNameGenerator() = default;
    /// `calls` must outlive the generator.
    explicit LayerNameGenerator(std::span<const ModuleCall> calls);

    std::string make_unique_name(const std::string& base_name);

    /// The path of the module that owns `weights` or that runs only this type of layer: "layer1.0.conv1". Otherwise the
    /// module's path and the layer's type: "layer1.0.add".
    std::string make_layer_name(const std::string& module, const Operation& operation,
                                const TorchTensors& weights = {});

private:
    std::unordered_map<std::string, std::size_t> next_suffixes_;
    /// By module path, the one layer type that the module runs; empty if it runs several types or calls submodules.
    std::unordered_map<std::string_view, std::string_view> sole_layer_types_;
};

}  // namespace layersim
