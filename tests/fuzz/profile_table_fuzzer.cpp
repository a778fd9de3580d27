#include "calibration/profiles/read.hpp"
#include "tests/fuzz/fuzz.hpp"

// The tables of MLModelScope, CK-Caffe, Nsight Systems and Nsight Compute, and plain layer times.
void layersim::fuzz_input(std::string_view input) { exercise_profile(parse_profile(input, "fuzz.txt")); }
