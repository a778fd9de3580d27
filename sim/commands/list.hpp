#pragma once

#include <string_view>

#include "sim/report/report.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/support/names.hpp"

namespace layersim {

/// nets, gpus, hosts, frameworks, algorithms, coefficients.
Names get_list_topics();

/// `sim list`: what is built in. Where the scenario has a GPU, the coefficients come with their values on it.
Report run_list_command(std::string_view topic, const Scenario& scenario = {});

}  // namespace layersim
