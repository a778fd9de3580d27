#include "sim/analysis/profiles/network_table.hpp"
#include "tests/fuzz/fuzz.hpp"

void layersim::fuzz_input(std::string_view input) {
    for (const NetworkRow& row : read_network_table(input, "fuzz.csv", {})) exercise_scenario(row.scenario);
}
