#include "calibration/measurements/operator_row.hpp"

#include <algorithm>
#include <cmath>

#include "models/op_cost.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

constexpr double kMaxDimension = 0x1p40;

constexpr auto kOperatorColumnAliases = std::to_array<ColumnAliases>({
    {"gpu", "device gpu_name"},
    {"dtype", "precision data_type datatype"},
    {"layout", "memory_format data_format"},
    {"pass", "direction"},
    {"algorithm", "algo"},
    {"batch", "batch_size batchsize bs"},
    {"c", "channels in_channels input_channels c_in cin"},
    {"out_channels", "output_channels filters num_filters c_out cout"},
    {"d", "depth"},
    {"h", "height in_h input_h input_height"},
    {"w", "width in_w input_w input_width"},
    {"kernel_size", "kernel_shape filter_size ksize"},
    {"r", "kernel_h kernel_height filter_h filter_height kh"},
    {"s", "kernel_w kernel_width filter_w filter_width kw"},
    {"stride", "strides"},
    {"pad", "padding"},
    {"pad_d", "padding_d"},
    {"pad_h", "padding_h"},
    {"pad_w", "padding_w"},
    {"dilation", "dilations"},
    {"groups", "group num_groups group_count"},
    {"trans_a", "transa transpose_a"},
    {"trans_b", "transb transpose_b"},
    {"q_len", "seq_len seqlen seq_length sequence_length"},
    {"heads", "num_heads n_heads num_attention_heads"},
    {"kv_heads", "num_kv_heads n_kv_heads num_key_value_heads"},
    {"head_dim", "head_size"},
    {"causal", "is_causal"},
    {"cols", "columns"},
    {"gpus", "num_gpus world_size"},
});

/// Other spellings of an operator, a pass or a layout, as PyTorch and cuDNN have them.
std::string_view resolve_value_alias(std::string_view cell) {
    static constexpr auto kAliases = std::to_array<std::pair<std::string_view, std::string_view>>({
        {"conv1d", "conv"},
        {"conv2d", "conv"},
        {"conv3d", "conv"},
        {"convolution", "conv"},
        {"mm", "matmul"},
        {"bmm", "matmul"},
        {"gemm", "matmul"},
        {"max_pool2d", "max_pool"},
        {"avg_pool2d", "avg_pool"},
        {"fwd", "forward"},
        {"fprop", "forward"},
        {"dgrad", "backward_data"},
        {"wgrad", "backward_filter"},
        {"channels_last", "nhwc"},
        {"channels_last_3d", "nhwc"},
        {"channels_first", "nchw"},
        {"contiguous_format", "nchw"},
    });
    if (cell.starts_with("torch.") || cell.starts_with("aten::")) cell.remove_prefix(cell.find_last_of(".:") + 1);
    const auto* found =
        std::ranges::find_if(kAliases, [&](const auto& each) { return is_same_name(each.first, cell); });
    return found == kAliases.end() ? cell : found->second;
}

/// The columns of one spatial axis.
struct AxisColumns {
    std::string_view input;
    std::string_view filter;
    std::string_view stride;
    std::string_view pad;
    std::string_view dilation;
    std::size_t index_from_end;  ///< In a tuple of all axes.
};
constexpr AxisColumns kDepthColumns{"d", "t", "stride_d", "pad_d", "dilation_d", 2};
constexpr AxisColumns kHeightColumns{"h", "r", "stride_h", "pad_h", "dilation_h", 1};
constexpr AxisColumns kWidthColumns{"w", "s", "stride_w", "pad_w", "dilation_w", 0};

double require_size(std::string_view column, double value, double minimum) {
    if (value >= minimum && value <= kMaxDimension && value == std::floor(value)) return value;
    throw InputError("{} is {:g}, but must be a whole number from {:g} to 2^40", column, value, minimum);
}

class OperatorRow {
public:
    OperatorRow(BenchmarkTable& table, DataType type) : table_(table), element_bytes_(get_element_bytes(type)) {}

    [[nodiscard]] double to_bytes(double elements) const { return elements * element_bytes_; }

    [[nodiscard]] double read_size(std::string_view column, std::optional<double> default_value = {},
                                   double minimum = 1) const {
        const std::optional<double> value = table_.read_number(column);
        if (!value && !default_value) throw InputError("this operator needs a value in the column '{}'", column);
        return value ? require_size(column, *value, minimum) : *default_value;
    }

    /// From `column` or, where only that has a value, from `fallback_column`.
    [[nodiscard]] double read_size_or(std::string_view column, std::string_view fallback_column) const {
        return read_size(!table_.has_value(column) && table_.has_value(fallback_column) ? fallback_column : column);
    }

    [[nodiscard]] bool read_flag(std::string_view column) const {
        static constexpr auto kFalseAndTrue =
            std::to_array<std::string_view>({"0", "1", "false", "true", "no", "yes", "0.0", "1.0"});
        const std::string_view text = table_.read_text(column);
        return !text.empty() && require_name(column, text, kFalseAndTrue) % 2 == 1;
    }

    template <class Enum>
    [[nodiscard]] Enum read_enum(std::string_view column, Enum default_value) const {
        const std::string_view text = table_.read_text(column);
        if (text.empty()) return default_value;
        // An alias in one column may be a name in another: gemm is an operator and an algorithm.
        return parse_enum<Enum>(column, find_name(text, get_names(Enum{})) ? text : resolve_value_alias(text));
    }

    [[nodiscard]] double read_image_count() const { return read_size_or("n", "batch"); }
    [[nodiscard]] double read_pixel_count() const { return read_size("d", 1) * read_size("h") * read_size("w"); }
    [[nodiscard]] double read_element_count() const {
        if (!table_.has_value("c") || table_.has_value("rows")) return read_size("rows") * read_size("cols");
        return read_image_count() * read_size("c") * read_pixel_count();
    }

    [[nodiscard]] Window read_window() const {
        return {read_axis(kDepthColumns), read_axis(kHeightColumns), read_axis(kWidthColumns)};
    }

private:
    /// From the axis's own column, or else from the one for all axes, which holds a number or a tuple: "(2, 1)", "3x3".
    [[nodiscard]] double read_axis_size(const AxisColumns& axis, std::string_view column, std::string_view all_axes,
                                        std::optional<double> default_value = {}, double minimum = 1) const {
        if (table_.has_value(column) || !table_.has_value(all_axes)) return read_size(column, default_value, minimum);
        const std::string_view text = table_.read_text(all_axes);
        if (text.find_first_of("x([") == std::string_view::npos) return read_size(all_axes, default_value, minimum);
        std::vector<std::string_view> sizes = split_string(text, "x()[], ");
        std::erase(sizes, "");
        const std::size_t axis_count = table_.has_value("d") ? 3 : table_.has_value("h") ? 2 : 1;
        if (sizes.size() == 1) sizes.resize(axis_count, std::string_view(sizes.front()));
        const bool has_axis = sizes.size() == axis_count && axis.index_from_end < axis_count;
        const auto size = has_axis ? parse_number<double>(sizes[axis_count - 1 - axis.index_from_end]) : std::nullopt;
        if (size) return require_size(all_axes, *size, minimum);
        throw InputError("{} is '{}', but must be one number, or one for each of the {} axes", all_axes,
                         make_excerpt(text), axis_count);
    }

    /// The padding of each side. "same" gives an output of the input's size over the stride, rounded up.
    [[nodiscard]] double read_padding(const AxisColumns& axis, double dilated_filter) const {
        const std::string_view text = table_.has_value(axis.pad) ? "" : table_.read_text("pad");
        if (is_same_name(text, "same")) return (dilated_filter - 1) / 2;
        return is_same_name(text, "valid") ? 0 : read_axis_size(axis, axis.pad, "pad", 0, 0);
    }

    /// An axis whose columns are absent has size 1, like the depth of a 2-D convolution.
    [[nodiscard]] WindowAxis read_axis(const AxisColumns& axis) const {
        if (axis.index_from_end > 0 && !table_.has_value(axis.input) && !table_.has_value(axis.filter)) return {};
        const double input = read_size(axis.input);
        const double filter = read_axis_size(axis, axis.filter, "kernel_size");
        const double dilation = read_axis_size(axis, axis.dilation, "dilation", 1);
        const WindowAxis window = make_window_axis(input, filter, read_axis_size(axis, axis.stride, "stride", 1),
                                                   read_padding(axis, dilation * (filter - 1) + 1), dilation);
        if (window.output < 1) throw InputError("{} is larger than the padded input {}", axis.filter, axis.input);
        return window;
    }

    BenchmarkTable& table_;
    double element_bytes_;
};

OpDescriptor read_convolution(const OperatorRow& row) {
    const Convolution conv{.batch = row.read_image_count(),
                           .channels = row.read_size("c"),
                           .filters = row.read_size_or("k", "out_channels"),
                           .groups = row.read_size("groups", 1),
                           .window = row.read_window(),
                           .algorithm = row.read_enum("algorithm", ConvAlgorithm::framework)};
    if (std::fmod(conv.channels, conv.groups) != 0 || std::fmod(conv.filters, conv.groups) != 0) {
        throw InputError("groups is {:g}, but must divide both c and k", conv.groups);
    }
    return conv;
}

OpDescriptor read_matmul(const OperatorRow& row) {
    const double batch = row.read_size("batch", 1);
    return Matmul{.batch = batch,
                  .m = row.read_size("m"),
                  .n = row.read_size("n"),
                  .k = row.read_size("k"),
                  .trans_a = row.read_flag("trans_a"),
                  .trans_b = row.read_flag("trans_b"),
                  .bias = row.read_flag("bias"),
                  .b_is_weight = batch == 1};
}

OpDescriptor read_attention(const OperatorRow& row) {
    const bool causal = row.read_flag("causal");
    const Attention attention{.batch = row.read_size("batch", 1),
                              .q_len = row.read_size("q_len"),
                              .kv_len = row.read_size("kv_len", row.read_size("q_len")),
                              .heads = row.read_size("heads"),
                              .kv_heads = row.read_size("kv_heads", row.read_size("heads")),
                              .head_dim = row.read_size("head_dim"),
                              .value_dim = row.read_size("head_dim"),
                              .window = row.read_size("window", 0, 0),
                              .causal = causal,
                              .writes_cache = causal};
    if (std::fmod(attention.heads, attention.kv_heads) != 0) throw InputError("kv_heads must divide heads");
    return attention;
}

template <Elementwise::Kind Kind, int Operands, int FlopsPerElement>
OpDescriptor read_elementwise(const OperatorRow& row) {
    const double elements = row.read_element_count();
    const bool is_row_wise = Kind == Elementwise::Kind::rope || Kind == Elementwise::Kind::gated_activation;
    return Elementwise{.kind = Kind,
                       .elements = elements,
                       .flops_per_element = FlopsPerElement,
                       .read_bytes = Operands * row.to_bytes(elements),
                       .write_bytes = row.to_bytes(elements),
                       .row_elements = is_row_wise ? row.read_size("cols") : 0,
                       .in_place = Kind == Elementwise::Kind::rope};
}

template <Normalization::Kind Kind>
OpDescriptor read_channel_norm(const OperatorRow& row) {
    return Normalization{
        .kind = Kind, .outer = row.read_image_count(), .extent = row.read_size("c"), .inner = row.read_pixel_count()};
}

template <Normalization::Kind Kind>
OpDescriptor read_row_norm(const OperatorRow& row) {
    return Normalization{.kind = Kind, .outer = row.read_size("rows"), .extent = row.read_size("cols")};
}

OpDescriptor read_row_sum(const OperatorRow& row) {
    return Reduction{.outer = row.read_size("rows"), .extent = row.read_size("cols")};
}

template <Pooling::Kind Kind>
OpDescriptor read_pooling(const OperatorRow& row) {
    return Pooling{
        .kind = Kind, .batch = row.read_image_count(), .channels = row.read_size("c"), .window = row.read_window()};
}

template <Collective::Kind Kind>
OpDescriptor read_collective(const OperatorRow& row) {
    return Collective{.kind = Kind, .gpus = row.read_size("gpus"), .bytes = row.read_size("bytes")};
}

struct RowReader {
    std::string_view op;
    OpDescriptor (*read)(const OperatorRow&);
};

constexpr auto kRowReaders = std::to_array<RowReader>({
    {"conv", read_convolution},
    {"matmul", read_matmul},
    {"attention", read_attention},
    {"add", read_elementwise<Elementwise::Kind::arithmetic, 2, 1>},
    {"mul", read_elementwise<Elementwise::Kind::arithmetic, 2, 1>},
    {"div", read_elementwise<Elementwise::Kind::arithmetic, 2, kDivisionFlops>},
    {"copy", read_elementwise<Elementwise::Kind::copy, 1, 0>},
    {"relu", read_elementwise<Elementwise::Kind::activation, 1, 1>},
    {"tanh", read_elementwise<Elementwise::Kind::arithmetic, 1, kTanhFlops>},
    {"gelu", read_elementwise<Elementwise::Kind::activation, 1, kGeluFlops>},
    {"rope", read_elementwise<Elementwise::Kind::rope, 1, kRopeFlops>},
    {"silu_and_mul", read_elementwise<Elementwise::Kind::gated_activation, 2, kGatedActivationFlops>},
    {"batch_norm", read_channel_norm<Normalization::Kind::batch_inference>},
    {"batch_norm_training", read_channel_norm<Normalization::Kind::batch_training>},
    {"layer_norm", read_row_norm<Normalization::Kind::layer>},
    {"rms_norm", read_row_norm<Normalization::Kind::rms>},
    {"softmax", read_row_norm<Normalization::Kind::softmax>},
    {"sum", read_row_sum},
    {"max_pool", read_pooling<Pooling::Kind::max>},
    {"avg_pool", read_pooling<Pooling::Kind::average>},
    {"all_reduce", read_collective<Collective::Kind::all_reduce>},
    {"all_gather", read_collective<Collective::Kind::all_gather>},
    {"reduce_scatter", read_collective<Collective::Kind::reduce_scatter>},
    {"all_to_all", read_collective<Collective::Kind::all_to_all>},
});

constexpr auto kOperatorNames = collect_names(kRowReaders, &RowReader::op);

/// Also as PyTorch prints it, such as "torch.bfloat16". Under mixed precision the operator runs in the narrow type.
DataType parse_operator_type(std::string_view cell) {
    std::string name = to_lower(cell);
    for (const auto& [prefix, replacement] : std::to_array<std::pair<std::string_view, std::string_view>>(
             {{"amp-", ""}, {"amp_", ""}, {"torch.", ""}, {"bfloat", "bf"}, {"float", "fp"}, {"half", "fp16"}})) {
        if (name.starts_with(prefix)) name.replace(0, prefix.size(), replacement);
    }
    if (name == "fp") return DataType::fp32;
    if (name == "tfloat32") return DataType::tf32;
    if (name == "16-mixed") return DataType::fp16;
    if (name == "bf16-mixed") return DataType::bf16;
    if (name == "qint8" || name == "quint8" || name == "uint8") return DataType::int8;
    if (name.starts_with("fp8_e")) return DataType::fp8;
    const Names names = get_names(DataType{});
    return parse_enum<DataType>("dtype", find_name(name, names) ? std::string_view(name) : cell);
}

}  // namespace

std::span<const ColumnAliases> get_operator_column_aliases() { return kOperatorColumnAliases; }

Operator read_operator(BenchmarkTable& table, DataType default_type, Layout default_layout) {
    const RowReader& reader =
        kRowReaders[require_name("op", resolve_value_alias(table.read_text("op")), kOperatorNames)];
    const DataType type = table.has_value("dtype") ? parse_operator_type(table.read_text("dtype")) : default_type;
    const OperatorRow row(table, type);
    return {.descriptor = reader.read(row),
            .type = type,
            .pass = row.read_enum("pass", Pass::forward),
            .layout = row.read_enum("layout", default_layout)};
}

}  // namespace layersim
