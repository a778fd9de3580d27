#include "sim/importers/onnx/proto.hpp"

#include <protozero/pbf_reader.hpp>

#include <bit>
#include <limits>

#include "sim/graph/network.hpp"
#include "sim/support/error.hpp"

namespace layersim::onnx {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr std::size_t kMaxListLength = kMaxLayers;
constexpr std::size_t kTypicalInputCount = 3;

// Protobuf keys: a field number of onnx.proto with its required wire type.
constexpr std::uint32_t make_varint_key(std::uint32_t field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr std::uint32_t make_fixed32_key(std::uint32_t field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr std::uint32_t make_fixed64_key(std::uint32_t field) { return protozero::tag_and_type(field, Wire::fixed64); }
constexpr std::uint32_t make_bytes_key(std::uint32_t field) {
    return protozero::tag_and_type(field, Wire::length_delimited);
}

/// TensorProto.DataType.
enum TypeCode : std::uint8_t {
    float32 = 1,
    uint8,
    int8,
    uint16,
    int16,
    int32,
    int64,
    string,
    boolean,
    float16,
    float64,
    uint32,
    uint64,
    complex64,
    complex128,
    bfloat16,
    first_float8,
    last_float8 = 20,
    uint4,
    int4,
    float4,
    uint2 = 25,
    int2,
};

pbf_reader make_reader(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

std::string_view read_bytes(pbf_reader& reader) {
    const protozero::data_view bytes = reader.get_view();
    return {bytes.data(), bytes.size()};
}

template <class Item>
void append_checked(std::vector<Item>& list, std::type_identity_t<Item> item) {
    if (list.size() == kMaxListLength) throw InputError("a repeated field has more than {} elements", kMaxListLength);
    list.push_back(std::move(item));
}

/// A repeated numeric field may be packed or unpacked.
void read_integers(pbf_reader& reader, auto&& consume) {
    if (reader.wire_type() == Wire::varint) return consume(reader.get_int64());
    for (const std::int64_t value : reader.get_packed_int64()) consume(value);
}

void read_floats(pbf_reader& reader, auto&& consume) {
    if (reader.wire_type() == Wire::fixed32) return consume(reader.get_float());
    for (const float value : reader.get_packed_float()) consume(value);
}

/// The last length-delimited field with number `field`; empty if there is none.
std::string_view find_field(std::string_view bytes, std::uint32_t field) {
    std::string_view found;
    for (pbf_reader reader = make_reader(bytes); reader.next(field, Wire::length_delimited);) {
        found = read_bytes(reader);
    }
    return found;
}

template <class Element>
void read_raw(std::string_view raw, std::vector<double>& numbers) {
    static_assert(std::endian::native == std::endian::little);
    for (; raw.size() >= sizeof(Element) && numbers.size() <= kMaxFoldedIntegers; raw.remove_prefix(sizeof(Element))) {
        Element element{};
        raw.copy(reinterpret_cast<char*>(&element), sizeof(Element));
        numbers.push_back(static_cast<double>(element));
    }
}

/// Decodes the bits of an fp16 or bf16 value.
double decode_half(double stored, std::int64_t code) {
    const auto bits = static_cast<std::uint32_t>(std::clamp(stored, 0.0, 65535.0));
    if (code == bfloat16) return std::bit_cast<float>(bits << 16U);
    constexpr double kExponentShift = 0x1p112;  // 2^(127 - 15), from the exponent biases of fp32 and fp16.
    return std::bit_cast<float>((bits & 0x8000U) << 16U | (bits & 0x7FFFU) << 13U) * kExponentShift;
}

void read_raw(std::string_view raw, std::int64_t code, std::vector<double>& numbers) {
    switch (code) {
        case float32: return read_raw<float>(raw, numbers);
        case float64: return read_raw<double>(raw, numbers);
        case float16:
        case bfloat16: return read_raw<std::uint16_t>(raw, numbers);
        case int32: return read_raw<std::int32_t>(raw, numbers);
        case int64: return read_raw<std::int64_t>(raw, numbers);
        default: return read_raw<std::uint8_t>(raw, numbers);
    }
}

/// The elements of a foldable tensor, unless they are external data or have a type that shape computations do not use.
std::optional<std::vector<double>> read_numbers(std::string_view bytes, std::int64_t code, double elements) {
    const bool is_16_bit = code == float16 || code == bfloat16;
    const bool is_float = is_16_bit || code == float32 || code == float64;
    if (!is_float && code != int32 && code != int64 && code != boolean) return std::nullopt;
    if (elements > (is_float ? kMaxFoldedFloats : kMaxFoldedIntegers)) return std::nullopt;
    std::vector<double> numbers;
    const auto consume = [&](auto value) { append_checked(numbers, static_cast<double>(value)); };
    for (pbf_reader reader = make_reader(bytes); reader.next();) {
        switch (reader.tag_and_type()) {
            case make_fixed32_key(4):
            case make_bytes_key(4): read_floats(reader, consume); break;  // float_data
            case make_varint_key(5):
            case make_bytes_key(5):  // int32_data
            case make_varint_key(7):
            case make_bytes_key(7): read_integers(reader, consume); break;               // int64_data
            case make_bytes_key(9): read_raw(read_bytes(reader), code, numbers); break;  // raw_data
            case make_fixed64_key(10): consume(reader.get_double()); break;
            case make_bytes_key(10): read_raw<double>(read_bytes(reader), numbers); break;  // double_data
            default: reader.skip();
        }
    }
    if (static_cast<double>(numbers.size()) != elements) return std::nullopt;
    if (is_16_bit) {
        std::ranges::transform(numbers, numbers.begin(), [&](double bits) { return decode_half(bits, code); });
    }
    return numbers;
}

EncodedMessage wrap_attribute(std::string_view bytes) { return {find_field(bytes, 1), bytes}; }
EncodedMessage wrap_value_info(std::string_view bytes) { return {find_field(bytes, 1), find_field(bytes, 2)}; }

/// The value of a StringStringEntryProto, if it has that key.
std::optional<std::string_view> decode_metadata_value(std::string_view bytes, std::string_view key) {
    pbf_reader reader = make_reader(bytes);
    if (!reader.next(1, Wire::length_delimited) || read_bytes(reader) != key) return std::nullopt;
    return reader.next(2, Wire::length_delimited) ? std::optional(read_bytes(reader)) : std::nullopt;
}

Node decode_node(std::string_view bytes) {
    Node node;
    node.inputs.reserve(kTypicalInputCount);
    for (pbf_reader reader = make_reader(bytes); reader.next();) {
        switch (reader.tag_and_type()) {
            case make_bytes_key(1): append_checked(node.inputs, read_bytes(reader)); break;
            case make_bytes_key(2): append_checked(node.outputs, read_bytes(reader)); break;
            case make_bytes_key(3): node.name = read_bytes(reader); break;
            case make_bytes_key(4): node.op_type = read_bytes(reader); break;
            case make_bytes_key(5): append_checked(node.attributes, wrap_attribute(read_bytes(reader))); break;
            case make_bytes_key(7): node.domain = read_bytes(reader); break;
            case make_bytes_key(8): node.overload = read_bytes(reader); break;
            case make_bytes_key(9):
                node.rewrite_rules = decode_metadata_value(read_bytes(reader), "pkg.onnxscript.rewriter.rule_name")
                                         .value_or(node.rewrite_rules);
                break;
            default: reader.skip();
        }
    }
    return node;
}

LocalFunction decode_function(std::string_view bytes) {
    LocalFunction function;
    for (pbf_reader reader = make_reader(bytes); reader.next();) {
        switch (reader.tag_and_type()) {
            case make_bytes_key(1): function.name = read_bytes(reader); break;
            case make_bytes_key(4): append_checked(function.body.inputs, {read_bytes(reader)}); break;
            case make_bytes_key(5): append_checked(function.body.outputs, {read_bytes(reader)}); break;
            case make_bytes_key(7): append_checked(function.body.nodes, decode_node(read_bytes(reader))); break;
            case make_bytes_key(10): function.domain = read_bytes(reader); break;
            case make_bytes_key(11):
                append_checked(function.default_attributes, wrap_attribute(read_bytes(reader)));
                break;
            case make_bytes_key(12):
                append_checked(function.body.value_infos, wrap_value_info(read_bytes(reader)));
                break;
            case make_bytes_key(13): function.overload = read_bytes(reader); break;
            default: reader.skip();
        }
    }
    return function;
}

void read_opset(std::string_view bytes, Model& model) {
    if (!model.opset) model.opset = std::numeric_limits<std::int64_t>::max();
    if (!is_standard_domain(find_field(bytes, 1))) return;
    for (pbf_reader reader = make_reader(bytes); reader.next(2, Wire::varint);) model.opset = reader.get_int64();
}

Dimension decode_dimension(std::string_view bytes) {
    Dimension dimension{.name = find_field(bytes, 2)};
    for (pbf_reader reader = make_reader(bytes); reader.next(1, Wire::varint);) dimension.size = reader.get_int64();
    if (dimension.size == -1) dimension.size.reset();  // Some exporters write -1 for an unknown size.
    return dimension;
}

Tensor check_tensor(Tensor tensor) {
    try {
        check_shape_size(tensor.shape);
    } catch (const InputError& error) {
        throw InputError("tensor '{}': {}", make_excerpt(tensor.name), error.what());
    }
    return tensor;
}

}  // namespace

DataType decode_data_type(std::int64_t code) {
    if (code >= first_float8 && code <= last_float8) return DataType::fp8;
    switch (code) {
        case uint8:
        case int8: return DataType::int8;
        case uint16:
        case int16:
        case uint32:
        case int32: return DataType::int32;
        case uint64:
        case int64: return DataType::int64;
        case boolean: return DataType::boolean;
        case float16: return DataType::fp16;
        case bfloat16: return DataType::bf16;
        case float64:
        case complex64:
        case complex128: return DataType::fp64;
        case uint4:
        case int4:
        case float4:
        case uint2:
        case int2: return DataType::int4;
        default: return DataType::fp32;
    }
}

bool is_standard_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

Tensor decode_tensor(std::string_view bytes) {
    Tensor tensor;
    std::int64_t code = float32;
    for (pbf_reader reader = make_reader(bytes); reader.next();) {
        switch (reader.tag_and_type()) {
            case make_varint_key(1):
            case make_bytes_key(1):
                read_integers(reader, [&](std::int64_t size) { tensor.shape.push_back(size); });
                break;
            case make_varint_key(2): code = reader.get_int64(); break;
            case make_bytes_key(8): tensor.name = read_bytes(reader); break;
            default: reader.skip();
        }
    }
    tensor.type = decode_data_type(code);
    tensor.numbers = read_numbers(bytes, code, tensor.shape.elements());
    return check_tensor(std::move(tensor));
}

Tensor decode_sparse_tensor(std::string_view bytes) {
    const Tensor values = decode_tensor(find_field(bytes, 1));
    Tensor tensor{.name = values.name, .type = values.type};
    for (pbf_reader reader = make_reader(bytes); reader.next();) {
        if (reader.tag_and_type() == make_varint_key(3) || reader.tag_and_type() == make_bytes_key(3)) {
            read_integers(reader, [&](std::int64_t size) { tensor.shape.push_back(size); });
        } else {
            reader.skip();
        }
    }
    return check_tensor(std::move(tensor));
}

Attribute decode_attribute(std::string_view bytes) {
    Attribute attribute;
    for (pbf_reader reader = make_reader(bytes); reader.next();) {
        switch (reader.tag_and_type()) {
            case make_fixed32_key(2):
            case make_fixed32_key(7):
            case make_bytes_key(7):
                read_floats(reader, [&](float value) { append_checked(attribute.floats, value); });
                break;
            case make_varint_key(3):
            case make_varint_key(8):
            case make_bytes_key(8):
                read_integers(reader, [&](std::int64_t value) { append_checked(attribute.integers, value); });
                break;
            case make_bytes_key(4): attribute.text = read_bytes(reader); break;
            case make_bytes_key(5): attribute.tensor = read_bytes(reader); break;
            case make_bytes_key(6): attribute.graph = read_bytes(reader); break;
            case make_bytes_key(21): attribute.reference = read_bytes(reader); break;
            case make_bytes_key(22): attribute.sparse_tensor = read_bytes(reader); break;
            default: reader.skip();
        }
    }
    return attribute;
}

TensorType decode_type(std::string_view bytes) {
    const std::string_view optional = find_field(bytes, 9);
    TensorType tensor;
    for (pbf_reader reader = make_reader(find_field(optional.empty() ? bytes : find_field(optional, 1), 1));
         reader.next();) {
        switch (reader.tag_and_type()) {
            case make_varint_key(1): tensor.type = decode_data_type(reader.get_int64()); break;
            case make_bytes_key(2):
                tensor.dimensions.emplace();
                for (pbf_reader shape = reader.get_message(); shape.next(1, Wire::length_delimited);) {
                    append_checked(*tensor.dimensions, decode_dimension(read_bytes(shape)));
                }
                break;
            default: reader.skip();
        }
    }
    return tensor;
}

Graph decode_graph(std::string_view bytes) {
    Graph graph;
    for (pbf_reader reader = make_reader(bytes); reader.next();) {
        switch (reader.tag_and_type()) {
            case make_bytes_key(1): append_checked(graph.nodes, decode_node(read_bytes(reader))); break;
            case make_bytes_key(5): append_checked(graph.initializers, decode_tensor(read_bytes(reader))); break;
            case make_bytes_key(11): append_checked(graph.inputs, wrap_value_info(read_bytes(reader))); break;
            case make_bytes_key(12): append_checked(graph.outputs, wrap_value_info(read_bytes(reader))); break;
            case make_bytes_key(13): append_checked(graph.value_infos, wrap_value_info(read_bytes(reader))); break;
            case make_bytes_key(15):
                append_checked(graph.initializers, decode_sparse_tensor(read_bytes(reader)));
                break;
            default: reader.skip();
        }
    }
    return graph;
}

Model decode_model(std::string_view bytes) {
    Model model;
    std::size_t function_nodes = 0;
    for (pbf_reader reader = make_reader(bytes); reader.next();) {
        switch (reader.tag_and_type()) {
            case make_bytes_key(7): model.graph = decode_graph(read_bytes(reader)); break;
            case make_bytes_key(8): read_opset(read_bytes(reader), model); break;
            case make_bytes_key(25):
                append_checked(model.functions, decode_function(read_bytes(reader)));
                function_nodes += model.functions.back().body.nodes.size();
                if (function_nodes > kMaxListLength) {
                    throw InputError("the model's functions have more than {} nodes", kMaxListLength);
                }
                break;
            default: reader.skip();
        }
    }
    return model;
}

}  // namespace layersim::onnx
