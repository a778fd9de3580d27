#pragma once

#include <string_view>

#include "calibration/profiles/profile.hpp"
#include "models/device.hpp"
#include "sim/graph/network.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/support/error.hpp"

// What the targets share. An InputError is the right answer to bad input; any other exception or a crash is a finding.

namespace layersim {

/// Each target defines this.
void fuzz_input(std::string_view input);

void require(bool condition, const char* expectation);

void ignore_input_errors(const auto& action) {
    try {
        action();
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
    }
}

// Accepted input passes through the code that would use it, and must give a finite time.

void exercise_scenario(const Scenario& scenario);
/// `choice` selects the GPU, the mode and the type.
void exercise_network(Network network, std::size_t choice);
/// Times one operator of each kind.
void exercise_device(const Device& device);
void exercise_profile(const Profile& profile);

}  // namespace layersim
