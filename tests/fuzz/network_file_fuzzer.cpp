#include "sim/importers/network_file.hpp"
#include "tests/fuzz/fuzz.hpp"

// Whatever loads must save to a file that loads again, and saves the same.
void layersim::fuzz_input(std::string_view input) {
    Network network = parse_network(input, {.batch = 3});
    const std::string saved = serialize_network(network);
    std::string saved_again;
    ignore_input_errors([&] { saved_again = serialize_network(parse_network(saved)); });
    require(saved_again == saved, "a saved network loads as it was");
    exercise_network(std::move(network), input.size());
}
