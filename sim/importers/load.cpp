#include "sim/importers/load.hpp"

#include <algorithm>
#include <array>

#include "calibration/profiles/read.hpp"
#include "sim/graph/resize.hpp"
#include "sim/importers/huggingface/builder.hpp"
#include "sim/importers/network_file.hpp"
#include "sim/importers/onnx/onnx.hpp"
#include "sim/importers/pytorch/replay.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/text.hpp"
#include "sim/zoo/built_in.hpp"

namespace layersim {
namespace {

constexpr std::size_t kMaxJsonBytes = 32 * kMiB;
constexpr std::size_t kPrefixBytes = 64 * kKiB;

struct ModelFile {
    std::string path;
    std::string prefix;

    [[nodiscard]] bool is_json() const {
        const std::string_view text = trim_whitespace(strip_byte_order_mark(prefix));
        return text.starts_with('{') || text.starts_with('[') || to_lower(path).ends_with(".json");
    }

    [[nodiscard]] std::string read_json() const { return read_text(path, kMaxJsonBytes); }
};

struct ModelFormat {
    bool (*recognizes)(const ModelFile& file);
    Network (*read)(const ModelFile& file, const NetworkSizes& sizes);
};

/// The first format that recognizes a file reads it.
constexpr std::array kModelFormats{
    ModelFormat{[](const ModelFile& file) { return is_onnx(file.prefix) || to_lower(file.path).ends_with(".onnx"); },
                [](const ModelFile& file, const NetworkSizes& sizes) { return read_onnx(file.path, sizes); }},
    ModelFormat{[](const ModelFile& file) { return is_pytorch_trace(file.prefix); },
                [](const ModelFile& file, const NetworkSizes& sizes) { return read_pytorch_trace(file.path, sizes); }},
    ModelFormat{[](const ModelFile& file) { return file.is_json() && is_transformer_config(file.read_json()); },
                [](const ModelFile& file, const NetworkSizes& sizes) {
                    return import_transformer(parse_transformer_config(file.read_json(), file.path), sizes);
                }},
    ModelFormat{
        [](const ModelFile& file) { return file.is_json(); },
        [](const ModelFile& file, const NetworkSizes& sizes) { return parse_network(file.read_json(), sizes); }},
};

Network read_model_file(const std::string& path, const NetworkSizes& sizes) {
    const ModelFile file{path, read_file_prefix(path, kPrefixBytes)};
    if (file.prefix.empty()) throw InputError("the file is empty");
    const auto* format =
        std::ranges::find_if(kModelFormats, [&](const ModelFormat& candidate) { return candidate.recognizes(file); });
    if (format == kModelFormats.end()) {
        throw InputError(
            "not an ONNX file, a network file, a Hugging Face config or a PyTorch trace; "
            "export the model to ONNX, or save it with layersim.from_torch");
    }
    Network network = format->read(file, sizes);
    if (network.info().name.empty()) network.info().name = get_file_stem(path);
    return network;
}

std::optional<Network> find_built_in_network(const std::string& name, const NetworkSizes& sizes) {
    if (std::optional<Network> network = make_built_in_network(name, sizes.input)) {
        NetworkSizes remaining_sizes = sizes;
        remaining_sizes.input.reset();
        return resize_network(std::move(*network), remaining_sizes);
    }
    if (auto config = find_built_in_transformer(name)) return import_transformer(std::move(*config), sizes);
    return std::nullopt;
}

bool looks_like_path(const std::string& net) {
    const std::string lowercase_name = to_lower(net);
    return net.contains('/') || lowercase_name.ends_with(".json") || lowercase_name.ends_with(".onnx") ||
           lowercase_name.ends_with(".gz") || lowercase_name.ends_with(".zst");
}

std::optional<Network> find_network(const std::string& net, const NetworkSizes& sizes) {
    if (std::optional<Network> network = find_built_in_network(net, sizes)) return network;
    if (is_directory(net)) return read_model_file(net + "/config.json", sizes);
    if (file_exists(net) || looks_like_path(net)) return read_model_file(net, sizes);
    return std::nullopt;
}

}  // namespace

Network load_network(const std::string& net, const NetworkSizes& sizes) {
    try {
        if (std::optional<Network> network = find_network(net, sizes)) return std::move(*network);
    } catch (const InputError& error) {
        if (std::string_view(error.what()).starts_with(net)) throw;
        throw InputError("{}: {}", net, error.what());
    }
    std::vector<std::string_view> names(get_built_in_network_names().begin(), get_built_in_network_names().end());
    names.insert(names.end(), get_built_in_transformer_names().begin(), get_built_in_transformer_names().end());
    throw InputError("{}", format_unknown_name("network", net, names));
}

}  // namespace layersim
