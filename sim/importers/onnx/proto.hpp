#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "hardware/data_type.hpp"
#include "sim/graph/shape.hpp"

// The messages of onnx.proto that shape inference needs. They point into the model's bytes, and nested messages are
// decoded lazily. A decoder throws an InputError or a protozero::exception for malformed bytes.

namespace layersim::onnx {

/// Tensors with more elements are weights or data, not shapes or attributes, and their values are never decoded.
constexpr double kMaxFoldedIntegers = 512;
constexpr double kMaxFoldedFloats = 16;

/// The nearest DataType to a TensorProto.DataType.
DataType decode_data_type(std::int64_t code);

struct Tensor {
    std::string_view name;
    Shape shape;
    DataType type = DataType::fp32;
    std::optional<std::vector<double>> numbers;
};

/// Only the fields of the attribute's type are set. A scalar is a list of one element.
struct Attribute {
    std::vector<std::int64_t> integers;
    std::vector<double> floats;
    std::string_view text;
    std::string_view tensor;
    std::string_view sparse_tensor;
    std::string_view graph;
    std::string_view reference;  ///< In a function body: the caller's attribute that supplies the value.
};

/// A message that is still encoded.
struct EncodedMessage {
    std::string_view name;
    std::string_view bytes;
};

struct Node {
    std::string_view name;
    std::string_view op_type;
    std::string_view domain;
    std::string_view overload;
    std::vector<std::string_view> inputs;  ///< An omitted input has an empty name.
    std::vector<std::string_view> outputs;
    std::vector<EncodedMessage> attributes;
    std::string_view rewrite_rules;      ///< From its metadata: the onnxscript rules that produced it.
    bool has_folded_batch_norm = false;  ///< Set by `mark_folded_batch_norms`.
};

/// A static size, a symbol, or neither.
struct Dimension {
    std::optional<std::int64_t> size;
    std::string_view name;
};

struct TensorType {
    DataType type = DataType::fp32;
    std::optional<std::vector<Dimension>> dimensions;
};

/// A graph or a function body. The bytes of inputs, outputs and value_infos are TypeProto messages.
struct Graph {
    std::vector<Node> nodes;
    std::vector<Tensor> initializers;
    std::vector<EncodedMessage> inputs;
    std::vector<EncodedMessage> outputs;
    std::vector<EncodedMessage> value_infos;
};

struct LocalFunction {
    std::string_view name;
    std::string_view domain;
    std::string_view overload;
    std::vector<EncodedMessage> default_attributes;
    Graph body;
};

struct Model {
    /// The standard domain's version. A model that imports only other domains gets the maximum.
    std::optional<std::int64_t> opset;
    Graph graph;
    std::vector<LocalFunction> functions;
};

Model decode_model(std::string_view bytes);
Graph decode_graph(std::string_view bytes);
Attribute decode_attribute(std::string_view bytes);
Tensor decode_tensor(std::string_view bytes);
Tensor decode_sparse_tensor(std::string_view bytes);
TensorType decode_type(std::string_view bytes);

bool is_standard_domain(std::string_view domain);

}  // namespace layersim::onnx
