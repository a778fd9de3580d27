#include "sim/commands/sweep.hpp"

#include "sim/report/views/sweep_view.hpp"
#include "sim/scenario/quantity.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

std::optional<double> parse_latency_limit_us(std::string_view flag, const std::string& text) {
    if (text.empty()) return std::nullopt;
    return parse_duration_us(flag, text);
}

SweepCriteria parse_sweep_criteria(const SweepOptions& options) {
    SweepCriteria criteria{.limits = {parse_latency_limit_us("max-latency", options.max_latency),
                                      parse_latency_limit_us("max-first-token", options.max_first_token),
                                      parse_latency_limit_us("max-token-latency", options.max_token_latency)},
                           .prices = PriceList(options.prices)};
    if (!options.best.empty()) {
        criteria.objective =
            static_cast<SweepObjective>(parse_choice("best", options.best, get_sweep_objective_names()));
    }
    if (criteria.objective == SweepObjective::cost && criteria.prices.empty()) {
        throw UsageError("--best cost needs prices, as in --price v100=3.06,t4=0.53");
    }
    return criteria;
}

}  // namespace

Names get_sweep_objective_names() { return get_names(SweepObjective{}); }

Report run_sweep_command(const Scenario& base, const SweepOptions& options) {
    SweepGrid grid(base, options.axes);
    return make_sweep_report(std::make_shared<const SweepResult>(
        compute_sweep(std::move(grid), parse_sweep_criteria(options), options.threads, options.progress)));
}

}  // namespace layersim
