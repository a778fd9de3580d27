#include "calibration/profiles/pytorch.hpp"
#include "sim/importers/pytorch/replay.hpp"
#include "tests/fuzz/fuzz.hpp"

// The trace arrives in two chunks, so that an event can be cut anywhere. It is used as a profile and as a network.
void layersim::fuzz_input(std::string_view input) {
    TraceParser parser;
    parser.feed(input.substr(0, input.size() / 2));
    parser.feed(input.substr(input.size() / 2));
    const Profile profile = make_pytorch_profile(parser.finish());
    if (input.size() % 4 == 0)
        ignore_input_errors([&] { exercise_profile(profile); });  // It takes longer than all the rest.
    Network network = replay_trace(profile.events).network;
    ignore_input_errors([&] { network.set_batch(3); });
    exercise_network(std::move(network), input.size());
}
