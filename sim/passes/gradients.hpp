#pragma once

#include <vector>

#include "sim/ir/program.hpp"

namespace layersim {

/// The gradient of each forward tensor so far, while the backward pass is being added.
class GradientMap {
public:
    explicit GradientMap(Program& program) : program_(program), gradients_(program.tensors.size(), kNone) {}

    /// `kNone` for a tensor that has none yet.
    [[nodiscard]] TensorId operator[](TensorId tensor) const { return gradients_[tensor]; }
    /// Adds to the tensor's gradient, with a kernel from the second contribution on.
    /// A parameter's gradient is also listed in `Program::gradients`.
    void accumulate(TensorId tensor, TensorId gradient);
    /// Marks the parameter gradients since the last call as ready. Call it after each layer's backward pass.
    void finish_layer();

private:
    Program& program_;
    std::vector<TensorId> gradients_;
};

}  // namespace layersim
