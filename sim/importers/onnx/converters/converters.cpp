#include "sim/importers/onnx/converters/converters.hpp"

#include <unordered_map>

namespace layersim::onnx {
namespace {

using ConverterIndex = std::unordered_map<std::string_view, Converter>;

ConverterIndex make_index(std::initializer_list<ConverterTable> tables) {
    ConverterIndex index;
    for (const ConverterTable table : tables) {
        for (const ConverterEntry& entry : table) index.emplace(entry.op_type, entry.convert);
    }
    return index;
}

}  // namespace

Converter find_converter(std::string_view domain, std::string_view op_type) {
    static const ConverterIndex standard = make_index(
        {get_attention_converters(), get_control_flow_converters(), get_einsum_converters(), get_unmodeled_converters(),
         get_image_converters(), get_indexing_converters(), get_matmul_converters(), get_norm_converters(),
         get_pointwise_converters(), get_shape_converters()});
    static const ConverterIndex contrib = make_index({get_contrib_converters()});
    const bool is_standard = is_standard_domain(domain);
    if (!is_standard && domain != "com.microsoft") return nullptr;
    // ONNX Runtime duplicates standard operators in its own domain, and registers a few of its own in the standard one.
    for (const ConverterIndex* index : {is_standard ? &standard : &contrib, is_standard ? &contrib : &standard}) {
        if (const auto found = index->find(op_type); found != index->end()) return found->second;
    }
    return nullptr;
}

}  // namespace layersim::onnx
