#include <algorithm>

#include "sim/analysis/explore/grid.hpp"
#include "tests/fuzz/fuzz.hpp"

// The text of --change, and of a sweep's lists and ranges, which come with | for the commas between their items.
void layersim::fuzz_input(std::string_view input) {
    std::vector<Setting> settings = parse_settings(input);
    for (Setting& setting : settings) std::ranges::replace(setting.value, '|', ',');
    const SweepGrid grid({}, settings);
    const Scenario last = grid.make_scenario(grid.size() - 1);
    format_predict_command(last);
    exercise_scenario(last);
}
