// Regenerates calibration/fitted/ from the measured tables, and reports the model's errors.

#include <CLI/CLI.hpp>

#include <print>

#include "calibration/coefficients/built_in_factors.hpp"
#include "calibration/fit/interval_estimation.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"
#include "sim/tools/fit_report.hpp"

namespace layersim {
namespace {

struct Options {
    DataDirectories directories;
    std::vector<std::string> tables;
    CrossValidationOptions cross_validation;
    bool by_gpu = false;
    std::string output;
    std::string residuals;
    std::vector<std::string> shown_prefixes;
};

Progress make_progress_printer() {
    return [last = std::string()](std::string_view stage, double done_fraction) mutable {
        const std::string line = format_text("{} {}%", stage, static_cast<int>(done_fraction * 10) * 10);
        if (line != last) std::print(stderr, "{}{}", line, done_fraction < 1 ? "\r" : "\n");
        last = line;
    };
}

void write_fit(const BuiltInFit& fit, const std::string& directory) {
    write_atomically(directory + "/coefficients.csv", format_built_in_factors(fit.factors));
    write_atomically(directory + "/sources.csv", format_fitted_sources(list_fitted_sources(fit)));

    if (fit.held_out_shape_us.empty() || fit.held_out_gpu_us.empty()) return;
    std::vector<HeldOutPrediction> rows;
    rows.reserve(fit.samples.size());
    for (std::size_t i = 0; i < fit.samples.size(); ++i) {
        rows.push_back({fit.samples[i], fit.held_out_shape_us[i], fit.held_out_gpu_us[i]});
    }
    write_atomically(directory + "/intervals.toml", format_intervals(rows));
}

void run_refit(const Options& options) {
    const std::vector<Dataset> datasets = load_datasets(options.directories, options.tables);
    SampleRefs samples;
    for (const Dataset& dataset : datasets) samples.append_range(make_sample_refs(dataset.samples));
    const BuiltInFit fit{fit_and_cross_validate(std::move(samples), make_built_in_hierarchy(), options.cross_validation,
                                                make_progress_printer()),
                         datasets};

    for (const std::string& prefix : options.shown_prefixes) std::print("{}\n", format_coefficient_values(fit, prefix));
    std::print("{}\n{}", format_accuracy_table(fit, options.by_gpu), format_profile_table(fit));
    if (!options.residuals.empty()) write_residuals(fit, options.residuals);
    if (!options.output.empty()) write_fit(fit, options.output);
}

}  // namespace
}  // namespace layersim

int main(int argc, char** argv) try {
    layersim::Options options;
    CLI::App app("Fits the built-in coefficients from their priors, and prints each table's mean error.");
    app.add_option("tables", options.tables, "Substrings of table names, such as conv (default: all)");
    app.add_option("--shared", options.directories.shared, "The directory of measurements, profiles and nets");
    app.add_option("--timm", options.directories.timm, "The directory of traced timm networks");
    app.add_option("--folds", options.cross_validation.fold_count, "Cross-validate by shape and network family");
    app.add_flag("--unseen-gpus", options.cross_validation.hold_out_gpus, "Hold each GPU out in turn");
    app.add_flag("--by-gpu", options.by_gpu, "Print the errors on each GPU");
    app.add_option("--show", options.shown_prefixes, "Print the fitted coefficients that start with this");
    app.add_option("--residuals", options.residuals, "Write each row's predictions to this directory");
    app.add_option("-o,--output", options.output,
                   "Write the coefficients, and with --folds and --unseen-gpus the intervals");
    CLI11_PARSE(app, argc, argv);
    layersim::run_refit(options);
} catch (const std::exception& error) {
    std::fprintf(stderr, "refit: %s\n", error.what());
    return 1;
}
