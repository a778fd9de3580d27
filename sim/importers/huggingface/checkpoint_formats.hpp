#pragma once

#include <string>

#include "sim/importers/huggingface/config.hpp"
#include "sim/importers/huggingface/quantization.hpp"

namespace layersim {

/// The checkpoint's quantization: that of the `hf_quant_config.json` beside a `config.json`, or else the config's
/// own `quantization_config`. It has no rule where there is neither.
QuantizationConfig load_quantization_config(const ConfigFields& root, const std::string& path);

/// Looks up the modules of block `index` under the names that the model's checkpoints give them.
BlockFormats resolve_block_formats(const QuantizationConfig& quantization, const TransformerConfig& config,
                                   const ModuleNames& names, std::int64_t index, bool is_sparse);

/// Fills `config.quantization`, once the blocks have their formats.
void summarize_quantization(const QuantizationConfig& quantization, TransformerConfig& config);

}  // namespace layersim
