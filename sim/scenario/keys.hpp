#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/scenario/scenario.hpp"

// The one table of a scenario's keys. Flags, --change, sweeps, shell completion and Python all read it.

namespace layersim {

constexpr std::int64_t kMaxCount = 1 << 24;  ///< Of samples, tokens, or the size of an axis.

struct ScenarioKey {
    enum class Kind : std::uint8_t {
        word,
        path,      ///< A name or a file.
        count,     ///< A sweep takes ranges of it.
        toggle,    ///< On or off; as a bare flag, on.
        repeated,  ///< Each value adds to those before it.
    };

    std::string_view name;
    Kind kind;
    std::string_view placeholder;
    std::string_view help;
    void (*set)(Scenario& scenario, std::string_view name, std::string_view value);
    /// The values that give this scenario: none for a default, and several only for a repeated key.
    std::vector<std::string> (*get)(const Scenario& scenario);
    Names (*choices)() = nullptr;
};

std::span<const ScenarioKey> get_scenario_keys();

}  // namespace layersim
