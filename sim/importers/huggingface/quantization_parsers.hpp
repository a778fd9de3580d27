#pragma once

#include "sim/importers/huggingface/quantization.hpp"

// What the parsers of the quantization methods share.

namespace layersim {

/// The type that holds a weight of that many bits, or an InputError that names the key.
DataType get_storage_type(const ConfigFields& fields, KeyAliases bits_key, std::int64_t bits, bool is_float);

/// The value of `group_size`, where -1 means a scale for each output channel.
std::int64_t read_group_size(const ConfigFields& fields, std::int64_t default_size);

/// The weights in a block that shares a scale, from a list such as [128, 128].
std::optional<std::int64_t> read_block_size(const ConfigFields& fields, std::string_view key);

void add_rule(const ConfigFields& fields, std::string_view key, std::string pattern,
              const std::optional<WeightFormat>& format, QuantizationConfig& config);

/// Throws an InputError for a key that is in none of the space-separated lists.
void check_known_keys(const ConfigFields& fields, std::initializer_list<std::string_view> known_keys);

/// Throws an InputError where the key, which changes the weights in a way that is not modeled, is set.
void check_unset(const ConfigFields& fields, std::string_view key);

void parse_compressed_tensors(const ConfigFields& fields, QuantizationConfig& config);
void parse_modelopt(const ConfigFields& fields, QuantizationConfig& config);

/// `kv_cache_scheme` or `kv_cache_quant_algo`.
std::optional<DataType> read_cache_type(const ConfigFields& fields);

constexpr WeightFormat kFp8PerTensor{.type = DataType::fp8, .activations = DataType::fp8};
constexpr WeightFormat kFp8PerChannel{.type = DataType::fp8, .scale_bytes = 4, .activations = DataType::fp8};
constexpr WeightFormat kMxfp8{DataType::fp8, 8, 32, 1, DataType::fp8};
constexpr WeightFormat kNvfp4{DataType::int4, 4, 16, 1, DataType::int4};

}  // namespace layersim
