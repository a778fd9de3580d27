#pragma once

#include "sim/walk/walk.hpp"

namespace layersim {

/// Gathers the instructions of a job's stages into the rows of its prediction.
class RowBuilder {
public:
    /// Adds the stage that the walk has just run, which starts at `start_us`. All decoding stages share their rows.
    void add(const Stage& stage, const Walk& walk, double start_us);
    /// Computes each row's kernels and their totals.
    std::vector<LayerPrediction> finish(const Device& device) &&;

private:
    std::vector<LayerPrediction> rows_;
    std::optional<std::size_t> first_decode_row_;
};

}  // namespace layersim
