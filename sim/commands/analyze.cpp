#include "sim/analysis/profiles/measurement.hpp"
#include "sim/commands/profile_commands.hpp"
#include "sim/report/views/analyze_view.hpp"
#include "sim/support/error.hpp"

namespace layersim {

Report run_analyze_command(const ProfileOptions& options) {
    const MeasurementFiles files = read_measured_files(options.profiles, options.scenario, options.progress);
    if (!files.benchmark_tables.empty()) {
        throw InputError("{}: the file is a table of benchmarks, not the profile of one run; use sim validate",
                         files.benchmark_tables.front().path);
    }
    if (files.profiles.size() != 1) throw UsageError("analyze takes one profile at a time");
    const Profile& profile = files.profiles.front();
    std::vector<std::string> notes = profile.notes;
    const std::optional<Roofline> roofline = select_roofline(profile, options.scenario, notes);
    return make_analyze_report(profile, analyze_profile(profile, roofline.transform(&Roofline::compute_ridge_point)),
                               roofline, std::move(notes));
}

}  // namespace layersim
