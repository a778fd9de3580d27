#include <unordered_map>

#include "sim/importers/network_fields.hpp"
#include "sim/importers/network_file.hpp"
#include "sim/support/format.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

std::string format_json_array(const auto& values, auto&& format_item) {
    std::string text = "[";
    for (const auto& value : values) text += (text.size() > 1 ? ", " : "") + format_item(value);
    return text + "]";
}

std::string to_json(bool value) { return value ? "true" : "false"; }
std::string to_json(std::int32_t value) { return std::to_string(value); }
std::string to_json(std::int64_t value) { return std::to_string(value); }
std::string to_json(double value) { return format_text("{}", value); }
std::string to_json(const std::string& text) { return quote_json_string(text); }

template <class Enum>
    requires std::is_enum_v<Enum>
std::string to_json(Enum value) {
    return quote_json_string(get_name(value));
}

template <std::size_t Capacity>
std::string to_json(const StaticVector<std::int32_t, Capacity>& values) {
    if (values.size() == 1) return to_json(values[0]);
    return format_json_array(values, [](std::int32_t value) { return to_json(value); });
}

std::string to_json(const Extent& extent) {
    if (extent.per_sample == 0) return to_json(extent.fixed);
    return quote_json_string((extent.per_sample == 1 ? "batch" : format_text("{}*batch", extent.per_sample)) +
                             (extent.fixed == 0 ? "" : format_text("+{}", extent.fixed)));
}

std::string to_json(const Extents& extents) {
    return format_json_array(extents, [](const Extent& extent) { return to_json(extent); });
}

std::string to_json(const LayoutSet& set) {
    std::vector<Layout> layouts;
    for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
        if (set[layout]) layouts.push_back(layout);
    }
    return format_json_array(layouts, [](Layout layout) { return to_json(layout); });
}

template <class Value>
std::string to_json(const std::optional<Value>& value) {
    return value ? to_json(*value) : "null";
}

struct SerializedField {
    std::string_view key;
    std::string json;
    FieldPresence presence;
};

/// `object` is a layer or a `NetworkInfo`.
std::vector<SerializedField> serialize_fields(auto object) {
    std::vector<SerializedField> fields;
    visit_fields(object,
                 [&](std::string_view key, const auto& value, FieldPresence presence = FieldPresence::optional) {
                     fields.push_back({key, to_json(value), presence});
                 });
    return fields;
}

/// The fields that are required or differ from those of `defaults`, each after a separator.
template <class Object>
std::string format_fields(const Object& object, const Object& defaults, std::string_view separator) {
    const std::vector<SerializedField> default_fields = serialize_fields(defaults);
    std::string text;
    for (std::size_t index = 0; const SerializedField& field : serialize_fields(object)) {
        const bool is_default = field.json == default_fields[index++].json;
        if (field.presence == FieldPresence::required || !is_default) {
            text += format_text(R"({}"{}": {})", separator, field.key, field.json);
        }
    }
    return text;
}

class LayerWriter {
public:
    explicit LayerWriter(const Network& network) : network_(network) {}

    /// Must be called in execution order.
    std::string format_layer(LayerId id) {
        const Layer& layer = network_[id];
        const std::string_view type = get_type_name(layer.operation);
        std::string text = format_text(R"({{"name": {}, "type": "{}")", to_json(layer.name), type);
        if (layer.inputs != make_default_inputs(layer.operation, id)) {
            text += R"(, "inputs": )" +
                    format_json_array(layer.inputs, [&](LayerId input) { return format_reference(input); });
        }
        latest_by_name_[layer.name] = id;
        return text + format_fields(layer, {.operation = make_operation(type)}, ", ") + "}";
    }

private:
    /// A name refers to the latest layer that has it, so an earlier one needs its index.
    [[nodiscard]] std::string format_reference(LayerId id) const {
        const std::string& name = network_[id].name;
        return latest_by_name_.at(name) == id ? to_json(name) : std::to_string(id);
    }

    const Network& network_;
    std::unordered_map<std::string_view, LayerId> latest_by_name_;
};

}  // namespace

std::string serialize_network(const Network& network) {
    std::string text = format_text("{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"name\": {},\n  \"batch\": {}",
                                   kNetworkFormat, kNetworkVersion, to_json(network.info().name), network.batch());
    text += format_fields(network.info(), {}, ",\n  ") + ",\n  \"layers\": [";
    LayerWriter writer(network);
    for (LayerId id = 0; id < network.size(); ++id) text += (id == 0 ? "\n    " : ",\n    ") + writer.format_layer(id);
    return text + "\n  ]\n}\n";
}

}  // namespace layersim
