#include "sim/scenario/keys.hpp"

#include <algorithm>

#include "sim/scenario/quantity.hpp"
#include "sim/support/error.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

using Kind = ScenarioKey::Kind;
using Values = std::vector<std::string>;

constexpr std::int64_t kMaxGpus = 1 << 16;
constexpr std::int64_t kMaxStreams = 128;
constexpr std::int64_t kMaxChannelMultiple = 1024;
constexpr std::size_t kMaxInputAxes = 5;

/// Other names of a choice, as PyTorch, transformers, Lightning and vLLM print them.
constexpr auto kAliases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"float32", "fp32"},
    {"float", "fp32"},
    {"tfloat32", "tf32"},
    {"float16", "fp16"},
    {"half", "fp16"},
    {"bfloat16", "bf16"},
    {"float8", "fp8"},
    {"float8_e4m3fn", "fp8"},
    {"float8_e4m3fnuz", "fp8"},
    {"float8_e5m2", "fp8"},
    {"float8_e5m2fnuz", "fp8"},
    {"fp8_e4m3", "fp8"},
    {"fp8_e5m2", "fp8"},
    {"uint8", "int8"},
    {"qint8", "int8"},
    {"quint8", "int8"},
    {"uint4", "int4"},
    {"quint4x2", "int4"},
    {"amp-float16", "amp-fp16"},
    {"16-mixed", "amp-fp16"},
    {"amp-bfloat16", "amp-bf16"},
    {"bf16-mixed", "amp-bf16"},
    {"channels_last", "nhwc"},
    {"channels_last_3d", "nhwc"},
    {"contiguous_format", "nchw"},
    {"channels_first", "nchw"},
    {"flash_attention_2", "flash"},
    {"flash_attention_3", "flash"},
    {"flash_attention_4", "flash"},
    {"train", "training"},
    {"eval", "inference"},
});

/// The choice that `value` names, with or without PyTorch's module path: "torch.bfloat16" gives "bf16".
std::string_view resolve_choice(std::string_view key, std::string_view value, Names choices) {
    std::string_view name = value.starts_with("torch.") ? value.substr(value.rfind('.') + 1) : value;
    const auto* alias =
        std::ranges::find_if(kAliases, [&](const auto& each) { return is_same_name(each.first, name); });
    if (alias != kAliases.end()) name = alias->second;
    return choices[parse_choice(key, find_name(name, choices) ? name : value, choices)];
}

template <class Enum>
Names get_enum_names() {
    return get_names(Enum{});
}

Names get_precision_names() {
    static constexpr auto kNames =
        std::to_array<std::string_view>({"fp32", "tf32", "fp16", "bf16", "amp-fp16", "amp-bf16", "fp8", "int8"});
    return kNames;
}

Names get_weight_type_names() {
    static constexpr auto kNames = std::to_array<std::string_view>({"fp16", "bf16", "fp8", "int8", "int4"});
    return kNames;
}

Names get_cache_type_names() { return get_weight_type_names().first(get_weight_type_names().size() - 1); }

/// Without "framework", which is what no rule means.
Names get_algorithm_names() { return get_enum_names<ConvAlgorithm>().subspan(1); }

Names get_toggle_names() {
    static constexpr auto kNames = std::to_array<std::string_view>({"off", "on"});
    return kNames;
}

bool parse_toggle(std::string_view key, std::string_view value) {
    static constexpr auto kFalseTruePairs =
        std::to_array<std::string_view>({"false", "true", "no", "yes", "0", "1", "off", "on"});
    const auto index = find_name(value, kFalseTruePairs);
    if (!index) throw UsageError("{} must be on or off, not '{}'", key, make_excerpt(value));
    return *index % 2 == 1;
}

std::string format_field(const std::string& text) { return text; }
std::string format_field(std::int64_t count) { return std::to_string(count); }
std::string format_field(double number) { return format_text("{}", number); }
std::string format_field(bool on) { return on ? "on" : "off"; }
std::string format_field(Precision precision) { return format_precision(precision); }
std::string format_field(const AxisSize& axis) { return format_text("{}={}", axis.name, axis.size); }

std::string format_field(const AlgorithmRule& rule) {
    return format_text("{}{}{}", rule.pattern, rule.pattern.empty() ? "" : ":", get_name(rule.algorithm));
}

template <class Enum>
    requires std::is_enum_v<Enum>
std::string format_field(Enum value) {
    return std::string(get_name(value));
}

template <class Inner>
std::string format_field(const std::optional<Inner>& value) {
    return format_field(*value);
}

template <auto Field>
Values get_value(const Scenario& scenario) {
    if (scenario.*Field == Scenario{}.*Field) return {};
    return {format_field(scenario.*Field)};
}

template <auto Field>
Values get_values(const Scenario& scenario) {
    Values values;
    for (const auto& item : scenario.*Field) values.push_back(format_field(item));
    return values;
}

template <auto Field>
constexpr ScenarioKey make_text_key(std::string_view name, Kind kind, std::string_view placeholder,
                                    std::string_view help) {
    const auto set = [](Scenario& scenario, std::string_view, std::string_view value) { scenario.*Field = value; };
    return {name, kind, placeholder, help, set, get_value<Field>};
}

template <auto Field, std::int64_t Max>
constexpr ScenarioKey make_count_key(std::string_view name, std::string_view help) {
    const auto set = [](Scenario& scenario, std::string_view key, std::string_view value) {
        scenario.*Field = parse_count(key, value, Max);
    };
    return {name, Kind::count, "N", help, set, get_value<Field>};
}

template <auto Field, class Enum, Names (*Choices)() = get_enum_names<Enum>>
constexpr ScenarioKey make_choice_key(std::string_view name, std::string_view placeholder, std::string_view help) {
    const auto set = [](Scenario& scenario, std::string_view key, std::string_view value) {
        scenario.*Field = parse_enum<Enum>(key, resolve_choice(key, value, Choices()));
    };
    return {name, Kind::word, placeholder, help, set, get_value<Field>, Choices};
}

template <auto Field>
constexpr ScenarioKey make_toggle_key(std::string_view name, std::string_view help) {
    const auto set = [](Scenario& scenario, std::string_view key, std::string_view value) {
        scenario.*Field = parse_toggle(key, value);
    };
    return {name, Kind::toggle, "on|off", help, set, get_value<Field>, get_toggle_names};
}

void set_net(Scenario& scenario, std::string_view /*key*/, std::string_view value) {
    if (value != scenario.net) scenario.loaded_net.reset();
    scenario.net = value;
}

void set_input(Scenario& scenario, std::string_view key, std::string_view value) {
    // Python prints a shape as torch.Size([3, 224, 224]), (3, 224, 224) or (128,).
    if (const auto open = value.find_last_of("(["); open != std::string_view::npos) {
        value = value.substr(open + 1, value.find_last_not_of(")], ") - open);
    }
    const auto sizes = split_string(value, "xX,");
    if (sizes.size() > kMaxInputAxes) throw UsageError("{} has more than {} axes", key, kMaxInputAxes);
    scenario.input.clear();
    for (const auto size : sizes) {
        scenario.input.push_back(parse_count("each size of input (such as 3x224x224)", size, kMaxCount));
    }
}

Values get_input(const Scenario& scenario) {
    if (scenario.input.empty()) return {};
    return {join_dimensions(scenario.input)};
}

void add_dims(Scenario& scenario, std::string_view key, std::string_view value) {
    for (const auto binding : split_string(value, ",")) {
        const auto equals = binding.rfind('=');
        if (equals == 0 || equals == std::string_view::npos) {
            throw UsageError("{} must be NAME=VALUE, such as height=480, not '{}'", key, make_excerpt(binding));
        }
        const std::string name(trim_whitespace(binding.substr(0, equals)));
        const auto size_text = trim_whitespace(binding.substr(equals + 1));
        std::erase_if(scenario.dims, [&](const AxisSize& axis) { return axis.name == name; });
        // An axis may be empty, as a cache is before the first token.
        const auto size = size_text == "0" ? 0 : parse_count("dim " + make_excerpt(name), size_text, kMaxCount);
        scenario.dims.push_back({name, size});
    }
}

void set_precision(Scenario& scenario, std::string_view key, std::string_view value) {
    constexpr std::string_view kMixedPrefix = "amp-";
    const std::string_view name = resolve_choice(key, value, get_precision_names());
    const bool mixed = name.starts_with(kMixedPrefix);
    scenario.dtype = {parse_enum<DataType>(key, name.substr(mixed ? kMixedPrefix.size() : 0)), mixed};
}

void add_algorithm_rules(Scenario& scenario, std::string_view key, std::string_view value) {
    for (const auto rule : split_string(value, ",")) {
        const auto colon = rule.rfind(':');
        const std::string pattern(colon == std::string_view::npos ? "" : rule.substr(0, colon));
        const auto name = get_algorithm_names()[parse_choice(key, rule.substr(colon + 1), get_algorithm_names())];
        std::erase_if(scenario.conv_algo,
                      [&](const AlgorithmRule& existing) { return pattern.empty() || existing.pattern == pattern; });
        scenario.conv_algo.push_back({pattern, parse_enum<ConvAlgorithm>(key, name)});
    }
}

void set_workspace_limit(Scenario& scenario, std::string_view key, std::string_view value) {
    scenario.workspace_limit_bytes = parse_bytes(key, value);
}

void set_gpu_memory_utilization(Scenario& scenario, std::string_view key, std::string_view value) {
    const std::optional<double> fraction = parse_number<double>(value);
    if (!(fraction > 0 && fraction <= 1)) {
        throw UsageError("{} must be a fraction above 0 and up to 1, such as 0.9, not '{}'", key, make_excerpt(value));
    }
    scenario.gpu_memory_utilization = fraction;
}

void set_network_bandwidth(Scenario& scenario, std::string_view key, std::string_view value) {
    scenario.network_gbit_per_s = parse_nonnegative_number(key, value);
}

// clang-format off
constexpr auto kKeys = std::to_array<ScenarioKey>({
    {"net", Kind::path, "NAME|FILE",
     "A built-in network, a network file, an .onnx file, a Hugging Face config.json or its "
     "directory, or a PyTorch trace",
     set_net, get_value<&Scenario::net>},
    make_text_key<&Scenario::gpu>("gpu", Kind::path, "NAME|FILE", "A built-in GPU, a GPU's TOML file, or cpu"),
    make_count_key<&Scenario::batch, kMaxCount>("batch", "Samples in a step (default: the model's own, or 1)"),
    {"input", Kind::word, "CxHxW", "The shape of one sample, such as 3x224x224", set_input, get_input},
    make_count_key<&Scenario::seq_len, kMaxCount>("seq-len", "Tokens in a sequence, or in the prompt"),
    {"dim", Kind::repeated, "NAME=N", "The size of another symbolic axis of an ONNX graph",
     add_dims, get_values<&Scenario::dims>},
    make_count_key<&Scenario::generate, kMaxCount>("generate",
        "Tokens generated after the prompt (default: one forward pass)"),
    make_choice_key<&Scenario::mode, Mode>("mode", "MODE", "What a step does (default: inference)"),
    make_choice_key<&Scenario::optimizer, Optimizer>("optimizer", "NAME",
        "The update in training (default: sgd for CNNs, adam for transformers)"),
    {"dtype", Kind::word, "TYPE", "The precision (default: what the framework does with that model)",
     set_precision, get_value<&Scenario::dtype>, get_precision_names},
    make_choice_key<&Scenario::weight_dtype, DataType, get_weight_type_names>("weight-dtype", "TYPE",
        "How linear layers and convolutions store their weights, for weight-only quantization"),
    make_choice_key<&Scenario::cache_dtype, DataType, get_cache_type_names>("cache-dtype", "TYPE",
        "The type of the KV cache"),
    make_text_key<&Scenario::framework>("framework", Kind::word, "NAME[@VERSION]",
        "What launches the kernels (default: pytorch; vllm with --generate)"),
    make_toggle_key<&Scenario::compile>("compile",
        "Compile the model with torch.compile (default: the framework's own)"),
    make_text_key<&Scenario::activation_checkpointing>("activation-checkpointing", Kind::word, "MODE|PATTERN",
        "What the backward pass recomputes: none, selective, full, or the modules whose names match PATTERN"),
    {"gpu-memory-utilization", Kind::word, "FRACTION",
     "The fraction of GPU memory that a serving engine may use (default: the engine's own)",
     set_gpu_memory_utilization, get_value<&Scenario::gpu_memory_utilization>},
    make_choice_key<&Scenario::layout, Layout>("layout",
        "LAYOUT", "The order of an image's axes in memory (default: nchw)"),
    {"conv-algo", Kind::repeated, "[PATTERN:]ALGO",
     "The algorithm of all convolutions, or of those whose names match PATTERN (default: the framework's own)",
     add_algorithm_rules, get_values<&Scenario::conv_algo>, get_algorithm_names},
    {"workspace-limit", Kind::word, "SIZE", "The largest workspace that a convolution may use, such as 512MiB",
     set_workspace_limit, get_value<&Scenario::workspace_limit_bytes>},
    make_choice_key<&Scenario::attention, AttentionImplementation>("attention", "KIND",
        "Separate kernels or a fused one (default: the framework's own)"),
    make_toggle_key<&Scenario::fuse>("fuse", "Fuse each convolution with the norm and activation after it"),
    make_toggle_key<&Scenario::cuda_graphs>("cuda-graphs",
        "Replay the step as a CUDA graph, without kernel launch overhead"),
    make_count_key<&Scenario::pad_channels, kMaxChannelMultiple>("pad-channels",
        "Round the channels of convolutions up to a multiple of N"),
    make_count_key<&Scenario::streams, kMaxStreams>("streams", "Run independent branches on up to N streams"),
    make_text_key<&Scenario::host>("host", Kind::path, "NAME|FILE|FACTOR",
        "The CPU that launches the kernels: a built-in host, a TOML file, or a speed such as 2x (default: reference)"),
    make_count_key<&Scenario::gpus_per_node, kMaxGpus>("gpus-per-node", "GPUs in one node (default: the GPU file's)"),
    {"network-gbit-per-s", Kind::word, "RATE", "The bandwidth between nodes, for each GPU (default: the GPU file's)",
     set_network_bandwidth, get_value<&Scenario::network_gbit_per_s>},
    make_count_key<&Scenario::data_parallel, kMaxGpus>("data-parallel", "GPUs that each run a replica of the network"),
    make_count_key<&Scenario::tensor_parallel, kMaxGpus>("tensor-parallel",
        "GPUs that shard each attention and MLP layer"),
    make_text_key<&Scenario::calibration>("calibration", Kind::path, "FILE", "A file that sim calibrate wrote"),
});
// clang-format on

}  // namespace

std::span<const ScenarioKey> get_scenario_keys() { return kKeys; }

}  // namespace layersim
