#include "sim/importers/onnx/onnx.hpp"

#include <protozero/exception.hpp>

#include <algorithm>
#include <expected>
#include <fstream>

#include "sim/importers/onnx/batch.hpp"
#include "sim/importers/onnx/export_recovery.hpp"
#include "sim/importers/onnx/interpreter.hpp"
#include "sim/importers/onnx/strip_weights.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

using namespace onnx;

constexpr std::int64_t kMinOpset = 7;

ImportedGraph import_graph(const Model& model, DimensionBindings& bindings) {
    Interpreter interpreter(model, bindings);
    interpreter.run_model();
    bindings.check_overrides_used();
    if (interpreter.builder().layers.empty()) throw InputError("all graph inputs have zero elements");
    ImportedGraph graph = finalize_graph(std::move(interpreter.builder()));
    graph.info.seq_len = bindings.seq_len();
    return graph;
}

/// Whether each size in `graph`, which was imported at `kSentinelBatch`, scales to that in `reference` at `batch`.
bool scales_to_batch(const ImportedGraph& graph, const ImportedGraph& reference, std::int64_t batch) {
    const auto is_scaled_size = [&](std::int64_t size, std::int64_t expected) {
        return size % kSentinelBatch == 0 ? expected % batch == 0 && size / kSentinelBatch == expected / batch
                                          : size == expected;
    };
    return std::ranges::equal(graph.shapes, reference.shapes, [&](const Shape& shape, const Shape& expected) {
        return std::ranges::equal(shape, expected, is_scaled_size);
    });
}

/// Whether a computed size could be a fraction of the sentinel, as after a strided slice of the batch axis.
bool may_have_batch_fraction(const ImportedGraph& graph) {
    constexpr std::int64_t kMaxDivisor = 64;
    const auto may_be_fraction = [](const Extent& extent) {
        return extent.fixed >= kSentinelBatch / kMaxDivisor && extent.fixed % kSentinelBatch != 0;
    };
    return std::ranges::any_of(graph.layers, [&](const Layer& layer) {
        return layer.shape && !is_source(layer.operation) && std::ranges::any_of(*layer.shape, may_be_fraction);
    });
}

enum class SymbolicBatchFailure : std::uint8_t { import_failed, not_proportional };

/// Succeeds if every size is proportional to the symbolic batch size or independent of it.
std::expected<Network, SymbolicBatchFailure> import_with_symbolic_batch(const Model& model, const NetworkSizes& sizes,
                                                                        DimensionBindings bindings) {
    constexpr std::int64_t kSecondSentinelBatch = 500'009;
    try {
        ImportedGraph graph = import_graph(model, bindings);
        const std::int64_t requested_batch = bindings.requested_batch().value_or(1);
        if (requested_batch > 1 || may_have_batch_fraction(graph)) {
            const std::int64_t batch = requested_batch > 1 ? requested_batch : kSecondSentinelBatch;
            DimensionBindings reference_bindings(model.graph, sizes, batch);
            if (!scales_to_batch(graph, import_graph(model, reference_bindings), batch)) {
                return std::unexpected(SymbolicBatchFailure::not_proportional);
            }
        }
        return generalize_symbolic_batch(std::move(graph));
    } catch (const InputError&) {  // An error in the model recurs in the caller, with readable dimensions.
        return std::unexpected(SymbolicBatchFailure::import_failed);
    }
}

/// A symbolic batch axis that nothing sets has size 1, which the graph need not accept.
ImportedGraph import_with_static_batch(const Model& model, DimensionBindings& bindings) {
    try {
        return import_graph(model, bindings);
    } catch (const InputError& error) {
        if (!bindings.is_batch_symbolic() || bindings.requested_batch()) throw;
        throw InputError("{} (axis '{}' has size 1; --dim '{}=N' sets another)", error.what(),
                         make_excerpt(bindings.batch_name()), make_excerpt(bindings.batch_name()));
    }
}

Network import_with_fixed_batch(const Model& model, DimensionBindings& bindings, std::string_view reason) {
    Network network = build_fixed_batch_network(import_with_static_batch(model, bindings), bindings.batch());
    network.info().notes.push_back(format_text(
        "--batch cannot change{}: {}", bindings.is_batch_symbolic() ? ", though --dim can set its axis" : "", reason));
    return network;
}

/// Makes the batch size variable: by a symbolic batch, else by propagating a static one. If both fail, it stays fixed.
Network import_model(const Model& model, const NetworkSizes& sizes, DimensionBindings bindings) {
    if (bindings.is_batch_symbolic()) {
        auto network = import_with_symbolic_batch(model, sizes, bindings);
        if (network) return std::move(*network);
        bindings = DimensionBindings(model.graph, sizes, bindings.requested_batch().value_or(1));
        if (network.error() == SymbolicBatchFailure::not_proportional) {
            return import_with_fixed_batch(model, bindings, "a tensor's size is not proportional to the batch size");
        }
    }
    ImportedGraph graph = import_with_static_batch(model, bindings);
    try {
        return generalize_static_batch(std::move(graph), bindings.batch());
    } catch (const InputError& error) {
        return import_with_fixed_batch(model, bindings, error.what());
    }
}

}  // namespace

bool is_onnx(std::string_view header) { return header.starts_with('\x08'); }  // The key of the first field, ir_version.

Network read_onnx(const std::string& path, const NetworkSizes& sizes) {
    std::filebuf file;
    file.open(path, std::ios::in | std::ios::binary);
    return read_onnx(file, sizes);
}

Network read_onnx(std::streambuf& file, const NetworkSizes& sizes) {
    try {
        const std::string bytes = strip_weights(file);
        Model model = decode_model(bytes);
        if (model.graph.outputs.empty() || !model.opset) {
            throw InputError(
                "the file has no graph or no opset, so it is truncated or is not ONNX; copy or export it again");
        }
        if (*model.opset < kMinOpset) {
            throw InputError("opset {} is older than the minimum, {}; convert the model with onnx.version_converter",
                             *model.opset, kMinOpset);
        }
        const std::size_t parameter_input_count = restore_parameter_initializers(model.graph);
        mark_folded_batch_norms(model.graph);
        const DimensionBindings bindings(model.graph, sizes, kSentinelBatch);
        Network network = import_model(model, sizes, bindings);
        if (parameter_input_count > 0) {
            network.info().notes.push_back(format_text(
                "The file has no weights, as after export_params=False, so {} of its inputs count as parameters.",
                parameter_input_count));
        }
        network.set_batch(bindings.requested_batch().value_or(network.batch()));
        return network;
    } catch (const protozero::end_of_buffer_exception&) {
        throw InputError("the file is truncated or is not ONNX; copy or export it again");
    } catch (const protozero::exception&) {
        throw InputError("the file is corrupt or is not ONNX; copy or export it again");
    }
}

}  // namespace layersim
