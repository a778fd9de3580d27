#include "calibration/profiles/trtexec.hpp"

#include <simdjson.h>

#include <algorithm>
#include <unordered_map>

#include "calibration/profiles/layer_kind.hpp"
#include "calibration/profiles/trtexec_paths.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/units.hpp"

namespace layersim {
namespace {

namespace dom = simdjson::dom;

constexpr std::size_t kMaxFileBytes = 64 * kMiB;
constexpr double kMaxTimeMs = 1e12;
constexpr double kMaxElements = 0x1p53;

template <class Value>
Value value_or(simdjson::simdjson_result<dom::element> element, Value fallback) {
    Value value;
    return element.get(value) == simdjson::SUCCESS ? value : fallback;
}

/// The type in a lower-case description: "half", or "channel major fp16 format where channel % 8 == 0".
std::optional<DataType> parse_tensor_type(std::string_view description) {
    using enum DataType;
    // A keyword precedes those that it contains. The models have no fp4, which is stored like int4.
    static constexpr auto kKeywords = std::to_array<std::pair<std::string_view, DataType>>({{"bf16", bf16},
                                                                                            {"bfloat", bf16},
                                                                                            {"fp16", fp16},
                                                                                            {"float16", fp16},
                                                                                            {"half", fp16},
                                                                                            {"fp8", fp8},
                                                                                            {"float8", fp8},
                                                                                            {"e8m0", fp8},
                                                                                            {"fp4", int4},
                                                                                            {"int4", int4},
                                                                                            {"int8", int8},
                                                                                            {"int32", int32},
                                                                                            {"int64", int64},
                                                                                            {"bool", boolean},
                                                                                            {"fp32", fp32},
                                                                                            {"float", fp32}});
    const auto* found =
        std::ranges::find_if(kKeywords, [&](const auto& entry) { return description.contains(entry.first); });
    return found == kKeywords.end() ? std::nullopt : std::optional(found->second);
}

struct Tensor {
    AxisSizes shape;
    DataType type = DataType::fp32;
    Layout layout = Layout::nchw;
    double elements = 1;
    bool has_type = false;

    [[nodiscard]] double size(std::size_t axis) const {
        return axis < shape.size() ? static_cast<double>(shape[axis]) : 1;
    }
    [[nodiscard]] double bytes() const { return elements * get_element_bytes(type); }
};

/// Up to TensorRT 10, one field describes the format and the type. TensorRT 11 has a field for each.
void read_tensor_format(dom::element json, Tensor& tensor) {
    const std::string_view combined = value_or<std::string_view>(json["Format/Datatype"], "");
    const std::string format = to_lower(value_or(json["Format"], combined));
    const std::string datatype =
        to_lower(value_or(json["Datatype"], value_or<std::string_view>(json["DataType"], format)));
    const std::optional<DataType> type = parse_tensor_type(datatype);
    tensor.has_type = type.has_value();
    tensor.type = type.value_or(DataType::fp32);
    tensor.layout = format.contains("linear") ? Layout::nchw : Layout::nhwc;
}

/// One entry of the layer file, at detailed verbosity.
class EngineLayer {
public:
    EngineLayer(dom::element json, std::optional<std::int64_t> batch)
        : json_(json), inputs_(read_tensors("Inputs", batch)), outputs_(read_tensors("Outputs", batch)) {}

    void describe(ProfileRow& row) const {
        row.type = get_text("ParameterType").empty() || get_text("LayerType") == "NoOp" ? get_text("LayerType")
                                                                                        : get_text("ParameterType");
        if (!inputs_.empty()) row.input_shape = inputs_.front().shape;
        const std::string type = to_lower(row.type);
        const auto is_known = [](const Tensor& tensor) {
            return tensor.has_type && tensor.elements >= 1 && tensor.elements < kMaxElements;
        };
        if (type == "noop" || type == "constant" || type == "shape_call" || type == "signal" || type == "wait") {
            row.operators.emplace();
        } else if (!inputs_.empty() && !outputs_.empty() && std::ranges::all_of(inputs_, is_known) &&
                   std::ranges::all_of(outputs_, is_known) && !type.contains("myelin") && !type.contains("plugin")) {
            row.operators = {make_operator(type)};
        }
    }

private:
    [[nodiscard]] std::string_view get_text(const std::string& key) const {
        return value_or<std::string_view>(json_[key], "");
    }

    /// A positive whole number of a list such as "Stride", or the fallback.
    [[nodiscard]] double get_list_entry(const std::string& key, std::size_t axis, double fallback) const {
        constexpr std::int64_t kMaxValue = 1 << 20;
        const auto value = value_or<std::int64_t>(json_[key].at(axis), 0);
        return value > 0 && value < kMaxValue ? static_cast<double>(value) : fallback;
    }

    [[nodiscard]] std::vector<Tensor> read_tensors(const std::string& key, std::optional<std::int64_t> batch) const {
        std::vector<Tensor> found;
        if (!json_[key].is_array()) return found;
        for (const dom::element item : json_[key].get_array()) {
            Tensor& tensor = found.emplace_back();
            read_tensor_format(item, tensor);
            for (const dom::element written : item["Dimensions"].get_array()) {
                const std::int64_t size = written.get_int64();
                tensor.shape.push_back(size < 0 && tensor.shape.empty() ? batch.value_or(size) : size);
                tensor.elements *= std::max(0.0, static_cast<double>(tensor.shape.back()));
            }
        }
        return found;
    }

    /// The keys of a layer that fuses two operations have a prefix.
    [[nodiscard]] Window read_window(const std::string& prefix, const std::string& size_key) const {
        const auto axis = [&](std::size_t index) {
            const double filter = get_list_entry(prefix + size_key, index, 1);
            const double pad =
                (get_list_entry(prefix + "PrePadding", index, 0) + get_list_entry(prefix + "PostPadding", index, 0)) /
                2;
            const double input = inputs_[0].size(2 + index);
            const double dilation = get_list_entry(prefix + "Dilation", index, 1);
            // A SAME padding mode lists no padding, and the cost models need a window that fits the padded input.
            const double min_pad = (dilation * (filter - 1) + 1 - input) / 2;
            return make_window_axis(input, filter, get_list_entry(prefix + "Stride", index, 1), std::max(pad, min_pad),
                                    dilation);
        };
        if (inputs_[0].shape.size() > 4) return {axis(0), axis(1), axis(2)};
        return {.height = axis(0), .width = axis(1)};
    }

    [[nodiscard]] Operator make_convolution(Operator op, const std::string& prefix) const {
        const Tensor& input = inputs_[0];
        const std::string_view tactic = get_text("TacticName");
        const double groups = std::clamp(value_or(json_[prefix + "Groups"], 1.0), 1.0, input.size(1));
        Convolution conv{.batch = input.size(0),
                         .channels = input.size(1),
                         .filters = std::max(groups, outputs_[0].size(1)),
                         .groups = groups,
                         .window = read_window(prefix, "Kernel")};
        if (infer_conv_algorithm(tactic) == ConvAlgorithm::winograd) conv.algorithm = ConvAlgorithm::winograd;
        op.descriptor = conv;
        if (conv.window.input_pixels() == 1 && groups == 1) {
            op.descriptor =
                Matmul{.m = conv.batch, .n = conv.filters, .k = conv.channels, .trans_b = true, .b_is_weight = true};
        }
        if (op.type == DataType::fp32 && tactic.contains("tf32")) op.type = DataType::tf32;
        op.epilogue.flops = outputs_[0].elements * static_cast<double>(inputs_.size());
        if (inputs_.size() > 1) op.epilogue.read_bytes = inputs_[1].bytes();
        return op;
    }

    [[nodiscard]] Matmul make_matmul() const {
        const Tensor& output = outputs_[0];
        const double n = output.shape.size() == 4 && output.size(2) * output.size(3) == 1
                             ? output.size(1)
                             : output.size(output.shape.size() - 1);
        const double rows = output.elements / n;
        return {
            .m = rows, .n = n, .k = std::max(1.0, inputs_[0].elements / rows), .trans_b = true, .b_is_weight = true};
    }

    [[nodiscard]] Elementwise make_elementwise(bool is_copy) const {
        Elementwise elementwise{.elements = outputs_[0].elements};
        if (is_copy) {
            elementwise.kind = Elementwise::Kind::copy;
            elementwise.flops_per_element = 0;
            const bool transposes = inputs_[0].layout != outputs_[0].layout || get_text("ParameterType") == "Shuffle";
            if (transposes) elementwise.access = Elementwise::Access::strided;
        }
        for (const Tensor& input : inputs_) elementwise.read_bytes += input.bytes();
        for (const Tensor& output : outputs_) elementwise.write_bytes += output.bytes();
        return elementwise;
    }

    [[nodiscard]] Operator make_operator(std::string_view type) const {
        const Tensor& input = inputs_[0];
        Operator op{.type = input.type, .layout = input.layout, .cache = CacheState::produced};
        if (type == "convolution" || type == "convactpool")
            return make_convolution(op, type == "convolution" ? "" : "Conv");
        if (type == "pooling") {
            const auto kind = get_text("PoolingType") == "MAX" ? Pooling::Kind::max : Pooling::Kind::average;
            op.descriptor = Pooling{kind, input.size(0), input.size(1), read_window("", "WindowSize")};
        } else if (type == "softmax") {
            const double extent =
                input.size(input.shape.size() - 1) > 1 ? input.size(input.shape.size() - 1) : input.size(1);
            op.descriptor = Normalization{Normalization::Kind::softmax, input.elements / extent, extent};
        } else if (type == "matrixmultiply" || classify_layer(type) == LayerKind::linear) {
            op.descriptor = make_matmul();
        } else {
            op.descriptor =
                make_elementwise(type == "reformat" || type == "shuffle" || type == "slice" || type == "padding");
        }
        return op;
    }

    dom::element json_;
    std::vector<Tensor> inputs_;
    std::vector<Tensor> outputs_;
};

/// Calls `read` with the file's document, and names the file in any error.
template <class Read>
void with_json(const TextFile& file, const Read& read) {
    dom::parser parser;
    dom::element document;
    if (const auto error = parser.parse(file.text).get(document)) {
        throw InputError("{}: the file is truncated or is not valid JSON ({}); export it again", file.path,
                         simdjson::error_message(error));
    }
    try {
        read(document);
    } catch (const simdjson::simdjson_error& error) {
        throw InputError("{}: the JSON is not in trtexec's format ({}); export it again", file.path, error.what());
    }
}

std::vector<ProfileRow> read_times(const TextFile& file) {
    std::vector<ProfileRow> rows;
    with_json(file, [&](dom::element document) {
        for (const dom::element entry : document.get_array()) {
            if (entry["count"].error() == simdjson::SUCCESS) continue;
            const std::string_view name = entry["name"];
            const double time_ms = value_or(entry["medianMs"], entry["averageMs"].get_double().value());
            if (time_ms < 0 || time_ms > kMaxTimeMs) {
                throw InputError("{}: layer '{}' has the time {:g} ms, which is out of range; export the profile again",
                                 file.path, make_excerpt(name), time_ms);
            }
            rows.push_back({.name = std::string(name), .gpu_us = time_ms * kUsPerMs});
        }
    });
    return rows;
}

void describe_rows(const TextFile& file, std::optional<std::int64_t> batch, Profile& profile) {
    with_json(file, [&](dom::element document) {
        std::unordered_map<std::string_view, dom::element> layers;
        for (const dom::element layer : document["Layers"].get_array()) {
            if (layer.is_object()) layers.emplace(layer["Name"].get_string().value(), layer);
        }
        std::size_t described_count = 0;
        for (ProfileRow& row : profile.rows) {
            const auto layer = layers.find(row.name);
            if (layer == layers.end()) continue;
            EngineLayer(layer->second, batch).describe(row);
            ++described_count;
        }
        if (!layers.empty() && 2 * described_count < profile.rows.size()) {
            throw InputError(
                "{}: the file describes only {} of the profile's {} layers; give the layer file of the same engine",
                file.path, described_count, profile.rows.size());
        }
    });
}

void read_meta(const TextFile& file, Profile& profile) {
    with_json(file, [&](dom::element document) {
        profile.gpu = value_or<std::string_view>(document["device_information"]["Selected Device"], "");
        constexpr std::size_t kMean = 2;  // After the minimum and the maximum.
        const double wall_ms = value_or(document["performance_summary"]["GPU Compute Time"].at(kMean), 0.0);
        if (wall_ms > 0 && wall_ms < kMaxTimeMs) profile.wall_us = wall_ms * kUsPerMs;
    });
}

}  // namespace

std::optional<TrtexecFile> detect_trtexec_file_kind(std::string_view text) {
    const std::string_view head = trim_whitespace(text.substr(0, 4 * kKiB));
    if (head.starts_with('[') && (head.contains("\"averageMs\"") || head.contains("\"count\""))) {
        return TrtexecFile::profile;
    }
    if (!head.starts_with('{')) return std::nullopt;
    if (head.contains("\"Layers\"") || head.contains("\"Bindings\"") || head.contains("\"I/O Tensors\""))
        return TrtexecFile::layers;
    return head.contains("\"device_information\"") ? std::optional(TrtexecFile::meta) : std::nullopt;
}

TrtexecFiles find_companion_files(TextFile profile) {
    const auto find_companion = [&](Names words) -> std::optional<TextFile> {
        for (const std::string_view word : words) {
            const auto path = make_companion_path(profile.path, word);
            if (path && file_exists(*path)) return TextFile{*path, read_text(*path, kMaxFileBytes)};
        }
        return std::nullopt;
    };
    TrtexecFiles files{.layers = find_companion(kLayerFileWords), .meta = find_companion(kMetaFileWords)};
    files.profile = std::move(profile);
    return files;
}

Profile read_trtexec(const TrtexecFiles& files, std::optional<std::int64_t> batch) {
    Profile profile{.format = ProfileFormat::trtexec,
                    .framework = "tensorrt",
                    .rows = read_times(files.profile),
                    .resolution_us = 1};
    if (files.layers) describe_rows(*files.layers, batch, profile);
    if (files.meta) read_meta(*files.meta, profile);
    return profile;
}

}  // namespace layersim
