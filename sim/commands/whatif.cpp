#include "sim/commands/whatif.hpp"

#include "sim/report/views/whatif_view.hpp"
#include "sim/support/error.hpp"

namespace layersim {

Report run_whatif_command(const Scenario& base, const std::vector<std::string>& changes) {
    if (changes.empty()) {
        throw UsageError("whatif needs a change, such as --change batch=32; sim advise finds the best ones");
    }
    return make_whatif_report(base, predict_variants(base, changes));
}

}  // namespace layersim
