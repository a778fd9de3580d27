#include "calibration/fit/fitted_sources.hpp"

#include "sim/support/csv.hpp"
#include "sim/support/embedded.hpp"
#include "sim/support/format.hpp"

namespace layersim {

std::string compute_fingerprint(std::span<const Sample> samples) {
    double total_us = 0;
    for (const Sample& sample : samples) total_us += sample.measured_us;
    return format_text("{} rows in {:.6g} us", samples.size(), total_us);
}

std::optional<FittedSource> find_fitted_source(std::span<const Sample> samples) {
    const std::string path = "calibration/fitted/sources.csv";
    const std::string fingerprint = compute_fingerprint(samples);
    auto table = CsvReader::open(get_embedded_text(path), path, [](CsvReader::Columns columns) {
        return CsvReader::find(columns, "fingerprint").has_value();
    });
    while (table && table->next()) {
        if (table->cell(1) == fingerprint) return {{std::string(table->cell(0)), fingerprint, table->number(2)}};
    }
    return std::nullopt;
}

std::string format_fitted_sources(std::span<const FittedSource> sources) {
    std::string text = "name,fingerprint,held_out_error\n";
    for (const auto& [name, fingerprint, error] : sources) {
        text += format_text("{},{},{}\n", name, fingerprint, error ? format_text("{:.4f}", *error) : "");
    }
    return text;
}

}  // namespace layersim
