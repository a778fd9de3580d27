#include "sim/graph/sizes.hpp"

#include "sim/support/error.hpp"

namespace layersim {

Shape get_sample_shape(const Shape& input, std::size_t sample_rank) {
    if (input.rank() == sample_rank) return input;
    if (input.rank() == sample_rank + 1 && input[0] == 1) return Shape(std::span(input.begin() + 1, input.end()));
    throw InputError("--input {} has {} axes, but one sample of this network has {}; the batch goes in --batch",
                     to_string(input), input.rank(), sample_rank);
}

}  // namespace layersim
