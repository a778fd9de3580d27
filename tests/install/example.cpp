#include <cstdio>

#include "sim/walk/predictor.hpp"

int main() {
    const layersim::Prediction result = layersim::predict({.net = "densenet121", .batch = 32, .gpu = "v100"});
    std::printf("%.0f us in %zu layers\n", result.total.time_us, result.layers.size());
}
