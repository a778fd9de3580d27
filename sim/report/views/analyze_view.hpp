#pragma once

#include "sim/analysis/profiles/roofline.hpp"
#include "sim/analysis/profiles/time_breakdown.hpp"
#include "sim/report/report.hpp"

namespace layersim {

Report make_analyze_report(const Profile& profile, ProfileAnalysis analysis, const std::optional<Roofline>& roofline,
                           std::vector<std::string> notes);

}  // namespace layersim
