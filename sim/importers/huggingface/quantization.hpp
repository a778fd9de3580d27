#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/importers/huggingface/config_fields.hpp"
#include "sim/importers/huggingface/module_pattern.hpp"
#include "sim/importers/huggingface/weight_format.hpp"

namespace layersim {

/// What a checkpoint's `quantization_config` or `hf_quant_config.json` says, whichever tool wrote it.
struct QuantizationConfig {
    struct Rule {
        ModulePattern pattern;
        std::optional<WeightFormat> format;  ///< nullopt excludes the modules.
    };

    std::vector<Rule> rules;                     ///< The first that matches a module decides.
    std::optional<WeightFormat> default_format;  ///< Of the blocks' linear layers that no rule matches.
    std::optional<DataType> cache_type;

    /// The first rule that matches any of a module's names, or null.
    [[nodiscard]] const Rule* find_rule(std::span<const std::string> module_names) const;
};

/// Throws an InputError that names any method, key or value that is not known.
QuantizationConfig parse_quantization_config(const ConfigFields& fields);

/// The same for the whole of an `hf_quant_config.json`.
QuantizationConfig parse_modelopt_file(const ConfigFields& fields);

}  // namespace layersim
