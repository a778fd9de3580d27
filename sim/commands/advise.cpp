#include "sim/commands/advise.hpp"

#include "sim/report/views/advise_view.hpp"

namespace layersim {

Report run_advise_command(const Scenario& base, const Progress& progress) {
    return make_advice_report(compute_advice(base, progress));
}

}  // namespace layersim
