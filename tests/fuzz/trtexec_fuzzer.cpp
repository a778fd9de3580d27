#include "calibration/profiles/trtexec.hpp"
#include "tests/fuzz/fuzz.hpp"

// The input is the profile, the layer file and the file of device facts, with a form feed between them.
void layersim::fuzz_input(std::string_view input) {
    const auto take_file = [&] {
        const std::string_view text = input.substr(0, input.find('\f'));
        input.remove_prefix(std::min(input.size(), text.size() + 1));
        detect_trtexec_file_kind(text);
        return TextFile{"fuzz.json", std::string(text)};
    };
    TrtexecFiles files{.profile = take_file()};
    if (!input.empty()) files.layers = take_file();
    if (!input.empty()) files.meta = take_file();
    exercise_profile(read_trtexec(files, 2));
}
