#include "sim/importers/huggingface/builder.hpp"
#include "tests/fuzz/fuzz.hpp"

void layersim::fuzz_input(std::string_view input) {
    exercise_network(import_transformer(parse_transformer_config(input, "fuzz.json"), {}), input.size());
}
