#include <cmath>
#include <limits>
#include <unordered_map>

#include "sim/graph/resize.hpp"
#include "sim/importers/extent_parser.hpp"
#include "sim/importers/network_fields.hpp"
#include "sim/importers/network_file.hpp"
#include "sim/support/error.hpp"
#include "sim/support/json.hpp"

namespace layersim {
namespace {

namespace dom = simdjson::dom;

/// The symbols that a size may use.
struct SymbolTable {
    std::optional<std::int64_t> seq_len;
    bool batch_used = false;
    bool seq_len_used = false;

    Extent operator()(std::string_view name) {
        if (is_same_name(name, "batch")) {
            batch_used = true;
            return kBatchExtent;
        }
        if (!is_same_name(name, "seq_len")) {
            throw InputError("'{}' is not an integer, batch or seq_len", make_excerpt(name));
        }
        if (!seq_len) throw InputError(R"(seq_len has no value; give --seq-len, or a top-level "seq_len")");
        seq_len_used = true;
        return {.fixed = *seq_len};
    }
};

[[noreturn]] void throw_invalid_value(dom::element element, std::string_view expected) {
    throw InputError("{} is not {}", make_excerpt(simdjson::minify(element)), expected);
}

template <class Value>
Value read_as(dom::element element, std::string_view expected) {
    Value value{};
    if (element.get(value) != simdjson::SUCCESS) throw_invalid_value(element, expected);
    return value;
}

std::int64_t read_integer(dom::element element, std::int64_t limit) {
    const auto value = read_as<double>(element, "an integer");
    if (std::abs(value) > static_cast<double>(limit))
        throw_invalid_value(element, format_text("in the range -{0} to {0}", limit));
    if (value != std::floor(value)) throw_invalid_value(element, "an integer");
    return static_cast<std::int64_t>(value);
}

/// Wherever a list is expected, a single value is a list of one.
void for_each_item(dom::element element, auto&& visit) {
    dom::array items;
    if (element.get(items) != simdjson::SUCCESS) return visit(element);
    for (const dom::element item : items) visit(item);
}

/// Reads the members of one JSON object by key, and then rejects the unknown keys.
class ObjectReader {
public:
    ObjectReader(dom::object object, SymbolTable& symbols) : object_(object), symbols_(symbols) {}

    std::optional<dom::element> find(std::string_view key, FieldPresence presence = FieldPresence::optional) {
        known_keys_.push_back(key);
        std::optional<dom::element> found;
        for (const dom::key_value_pair member : object_) {
            if (!is_same_name(member.key, key)) continue;
            if (found) throw InputError("\"{}\" is given twice", key);
            found = member.value;
        }
        if (found && !found->is_null()) return found;
        if (presence == FieldPresence::required) missing_key_ = key;
        return std::nullopt;
    }

    template <class Value>
    void operator()(std::string_view key, Value& value, FieldPresence presence = FieldPresence::optional) {
        const std::optional<dom::element> element = find(key, presence);
        try {
            if (element) read(*element, value);
        } catch (const InputError& error) {
            throw InputError("\"{}\": {}", key, error.what());
        }
    }

    /// Reports a misspelled key before the required key that is missing because of it.
    void finish() {
        known_keys_.emplace_back("comment");
        for (const dom::key_value_pair member : object_) require_name("key", member.key, known_keys_);
        if (missing_key_) throw InputError("\"{}\" is missing", *missing_key_);
    }

private:
    static void read(dom::element element, bool& value) { value = read_as<bool>(element, "true or false"); }
    static void read(dom::element element, double& value) {
        constexpr std::string_view kExpected = "a positive number up to 2^53";
        value = read_as<double>(element, kExpected);
        if (value <= 0 || value > static_cast<double>(kMaxElements)) throw_invalid_value(element, kExpected);
    }
    static void read(dom::element element, std::int64_t& value) { value = read_integer(element, kMaxElements); }
    static void read(dom::element element, std::int32_t& value) {
        value = static_cast<std::int32_t>(read_integer(element, std::numeric_limits<std::int32_t>::max()));
    }
    static void read(dom::element element, std::string& value) {
        value = read_as<std::string_view>(element, "a string");
    }

    template <class Enum>
        requires std::is_enum_v<Enum>
    static void read(dom::element element, Enum& value) {
        value = parse_enum<Enum>("value", read_as<std::string_view>(element, "a string"));
    }

    template <std::size_t Capacity>
    static void read(dom::element element, StaticVector<std::int32_t, Capacity>& values) {
        for_each_item(element, [&](dom::element item) {
            if (values.size() == Capacity) throw_invalid_value(element, format_text("a list of at most {}", Capacity));
            read(item, values.emplace_back());
        });
    }

    static void read(dom::element element, LayoutSet& layouts) {
        for_each_item(element, [&](dom::element item) {
            Layout layout{};
            read(item, layout);
            (layout == Layout::nchw ? layouts.nchw : layouts.nhwc) = true;
        });
    }

    void read(dom::element element, Extent& extent) {
        extent = element.is_string() ? parse_extent(read_as<std::string_view>(element, "a string"), std::ref(symbols_))
                                     : Extent{.fixed = read_integer(element, kMaxElements)};
    }

    void read(dom::element element, Extents& extents) {
        for (const dom::element item : read_as<dom::array>(element, R"(a list such as ["batch", 3, 224, 224])")) {
            read(item, extents.emplace_back());
        }
    }

    template <class Value>
    void read(dom::element element, std::optional<Value>& value) {
        read(element, value.emplace());
    }

    dom::object object_;
    SymbolTable& symbols_;
    std::vector<std::string_view> known_keys_;
    std::optional<std::string_view> missing_key_;
};

class LayerReader {
public:
    LayerReader(Network& network, SymbolTable& symbols) : network_(network), symbols_(symbols) {}

    void add(dom::element element) {
        Layer layer;
        try {
            read(read_as<dom::object>(element, "a JSON object"), layer);
        } catch (const InputError& error) {
            if (layer.name.empty()) throw InputError("layer {}: {}", network_.size(), error.what());
            throw InputError("layer '{}': {}", make_excerpt(layer.name), error.what());
        }
        std::string name = layer.name;
        latest_by_name_[std::move(name)] = network_.add(std::move(layer));
    }

private:
    void read(dom::object object, Layer& layer) {
        ObjectReader fields(object, symbols_);
        std::optional<std::string> name;
        std::optional<std::string> type;
        fields("name", name);
        layer.name = name.value_or("");
        fields("type", type);
        if (!type) throw InputError("\"type\" is missing");
        layer.operation = make_operation(*type);
        if (!name) layer.name = format_text("{}{}", get_type_name(layer.operation), network_.size());

        if (const auto inputs = fields.find("inputs")) {
            for_each_item(*inputs, [&](dom::element item) { layer.inputs.push_back(resolve_input(item)); });
        } else {
            layer.inputs = make_default_inputs(layer.operation, network_.size());
        }
        visit_fields(layer, fields);
        fields.finish();
        std::visit(
            [](auto& op) {
                if constexpr (requires { op.apply_file_defaults(); }) op.apply_file_defaults();
            },
            layer.operation);
    }

    LayerId resolve_input(dom::element reference) const {
        if (reference.is_number()) {
            const std::int64_t index = read_integer(reference, kMaxElements);
            if (index < 0 || index >= network_.size()) throw_invalid_value(reference, "the index of an earlier layer");
            return static_cast<LayerId>(index);
        }
        const std::string name(read_as<std::string_view>(reference, "a layer's name"));
        const auto found = latest_by_name_.find(name);
        if (found == latest_by_name_.end()) {
            throw InputError("input '{}' is not an earlier layer; list each layer after its inputs, with no cycle",
                             make_excerpt(name));
        }
        return found->second;
    }

    Network& network_;
    SymbolTable& symbols_;
    std::unordered_map<std::string, LayerId> latest_by_name_;
};

void check_format(ObjectReader& fields) {
    std::string format(kNetworkFormat);
    std::int64_t version = kNetworkVersion;
    fields("format", format);
    fields("version", version, FieldPresence::required);
    if (!is_same_name(format, kNetworkFormat)) {
        throw InputError("format is '{}', but must be '{}'", make_excerpt(format), kNetworkFormat);
    }
    if (version != kNetworkVersion) {
        throw InputError("the file has version {}, but this Layersim reads version {}", version, kNetworkVersion);
    }
}

}  // namespace

Network parse_network(std::string_view text, const NetworkSizes& sizes) {
    dom::parser parser;
    SymbolTable symbols;
    ObjectReader fields(parse_json_object(parser, text), symbols);
    const std::optional<dom::element> layers = fields.find("layers");
    if (!layers)
        throw InputError(R"(expected "layers", as in a network file, or "model_type", as in a Hugging Face config)");
    check_format(fields);

    NetworkInfo info;
    std::optional<std::int64_t> batch;
    fields("name", info.name);
    fields("batch", batch);
    visit_fields(info, fields);
    fields.finish();
    symbols.seq_len = sizes.seq_len ? sizes.seq_len : info.seq_len;

    Network network(std::move(info), batch.value_or(1));
    LayerReader reader(network, symbols);
    const auto list = read_as<dom::array>(*layers, "a list of layers");
    if (list.size() == 0 || list.size() > kMaxLayers)
        throw InputError("\"layers\" has {} items, but must have 1 to {} layers", list.size(), kMaxLayers);
    for (const dom::element layer : list) reader.add(layer);
    if (!batch && !symbols.batch_used) {
        throw InputError(R"(no shape has a batch axis; write the input's as in ["batch", 3, 224, 224], )"
                         R"(or give a fixed top-level "batch")");
    }
    if (symbols.seq_len_used) network.info().seq_len = symbols.seq_len;
    return resize_network(std::move(network), sizes);
}

}  // namespace layersim
