#include <cmath>

#include "calibration/measurements/operator_table.hpp"
#include "tests/fuzz/fuzz.hpp"

void layersim::fuzz_input(std::string_view input) {
    for (OperatorTable table(input, "fuzz.csv", {.gpu = "a100"}); table.next();) {
        const OperatorPrediction row = table.predict();
        if (!row.time_us) continue;
        require(std::isfinite(*row.time_us + row.low_us + row.high_us), "a time is finite");
        ignore_input_errors([&] { table.read_measured_sample(); });
    }
}
