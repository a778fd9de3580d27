#include <sstream>

#include "sim/importers/onnx/onnx.hpp"
#include "tests/fuzz/fuzz.hpp"

void layersim::fuzz_input(std::string_view input) {
    std::stringbuf file{std::string(input)};
    // The last sizes get a graph with symbolic axes past its inputs.
    for (const NetworkSizes& sizes : {NetworkSizes{}, {.batch = 3}, {.seq_len = 4, .dims = {{"past_seq_len", 2}}}}) {
        ignore_input_errors([&] { exercise_network(read_onnx(file, sizes), input.size()); });
    }
}
