#pragma once

#include <string>
#include <vector>

#include "sim/report/report.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/support/parallel.hpp"

namespace layersim {

struct ProfileOptions {
    std::vector<std::string> profiles{};  ///< Paths.
    Scenario scenario{};                  ///< What the profiles do not specify.
    Progress progress{};
};

/// `sim calibrate`: fits a user's factors and writes them to `output_path`, unless that is empty.
Report run_calibrate_command(const ProfileOptions& options, const std::string& output_path);

/// `sim validate`: compares measured and predicted times.
Report run_validate_command(const ProfileOptions& options);

/// `sim analyze`: the time breakdown of one measured run.
Report run_analyze_command(const ProfileOptions& options);

}  // namespace layersim
