#include "sim/importers/onnx/strip_weights.hpp"

#include <protozero/buffer_string.hpp>
#include <protozero/types.hpp>
#include <protozero/varint.hpp>

#include <array>
#include <ios>
#include <streambuf>

#include "sim/support/error.hpp"
#include "sim/support/units.hpp"

namespace layersim::onnx {
namespace {

using Wire = protozero::pbf_wire_type;

/// Larger than any foldable constant.
constexpr std::uint64_t kLargeFieldBytes = 8 * kKiB;
constexpr std::uint64_t kMaxStrippedBytes = 128 * kMiB;
constexpr int kMaxMessageDepth = 128;

/// The messages that can contain weights.
enum class Message : std::uint8_t { model, function, graph, node, attribute, sparse_tensor, tensor, other };

struct Nesting {
    Message outer;
    std::uint64_t field;
    Message inner;
};

constexpr auto kNestings = std::to_array<Nesting>({
    {Message::model, 7, Message::graph},
    {Message::model, 25, Message::function},
    {Message::function, 7, Message::node},
    {Message::graph, 1, Message::node},
    {Message::graph, 5, Message::tensor},
    {Message::graph, 15, Message::sparse_tensor},
    {Message::node, 5, Message::attribute},
    {Message::attribute, 5, Message::tensor},
    {Message::attribute, 6, Message::graph},
    {Message::attribute, 22, Message::sparse_tensor},
    {Message::sparse_tensor, 1, Message::tensor},
    {Message::sparse_tensor, 2, Message::tensor},
});

Message get_nested_message(Message outer, std::uint64_t field) {
    for (const Nesting& nesting : kNestings) {
        if (nesting.outer == outer && nesting.field == field) return nesting.inner;
    }
    return Message::other;
}

class WeightStripper {
public:
    explicit WeightStripper(std::streambuf& source) : source_(source) {}

    /// Strips the message between the current offset and `end`.
    std::string strip_message(Message message, std::uint64_t end, int depth = 0) {
        if (depth == kMaxMessageDepth) {
            throw InputError("protobuf messages are nested too deep: the limit is {} levels", kMaxDepth);
        }
        std::string output;
        while (offset_ < end) {
            const std::uint64_t key = read_varint();
            const auto wire = static_cast<Wire>(key & 7U);
            const std::uint64_t number = wire == Wire::varint || wire == Wire::length_delimited ? read_varint() : 0;
            const std::uint64_t bytes = get_payload_bytes(wire, number);
            if (offset_ > end || bytes > end - offset_) throw protozero::end_of_buffer_exception();

            const bool is_large = bytes > kLargeFieldBytes;
            if (is_large && message == Message::tensor) {
                offset_ += bytes;
                source_.pubseekpos(static_cast<std::streamoff>(offset_), std::ios::in);
                continue;
            }
            protozero::add_varint_to_buffer(&output, key);
            if (const Message inner = is_large ? get_nested_message(message, key >> 3U) : Message::other;
                inner != Message::other) {
                const std::string stripped = strip_message(inner, offset_ + bytes, depth + 1);
                protozero::add_varint_to_buffer(&output, stripped.size());
                output += stripped;
                continue;
            }
            if (wire == Wire::varint || wire == Wire::length_delimited) {
                protozero::add_varint_to_buffer(&output, number);
            }
            copy_bytes(bytes, output);
        }
        return output;
    }

private:
    static std::uint64_t get_payload_bytes(Wire wire, std::uint64_t length) {
        switch (wire) {
            case Wire::varint: return 0;
            case Wire::fixed32: return sizeof(std::uint32_t);
            case Wire::fixed64: return sizeof(std::uint64_t);
            case Wire::length_delimited: return length;
            default: throw protozero::unknown_pbf_wire_type_exception();
        }
    }

    std::uint64_t read_varint() {
        constexpr int kContinuationBit = 0x80;
        std::array<char, protozero::max_varint_length> bytes{};
        std::size_t size = 0;
        for (int byte = kContinuationBit; byte >= kContinuationBit && size < bytes.size();
             bytes[size++] = static_cast<char>(byte)) {
            byte = source_.sbumpc();
            if (byte == std::streambuf::traits_type::eof()) throw protozero::end_of_buffer_exception();
        }
        count_bytes(size);
        const char* start = bytes.data();
        return protozero::decode_varint(&start, start + size);
    }

    void copy_bytes(std::uint64_t bytes, std::string& output) {
        count_bytes(bytes);
        output.resize(output.size() + bytes);
        const auto size = static_cast<std::streamsize>(bytes);
        if (source_.sgetn(output.data() + output.size() - bytes, size) != size) {
            throw protozero::end_of_buffer_exception();
        }
    }

    void count_bytes(std::uint64_t bytes) {
        offset_ += bytes;
        bytes_read_ += bytes;
        if (bytes_read_ > kMaxStrippedBytes) {
            throw InputError("the model without its weights exceeds the limit of {} MiB", kMaxStrippedBytes / kMiB);
        }
    }

    std::streambuf& source_;
    std::uint64_t offset_ = 0;
    std::uint64_t bytes_read_ = 0;
};

}  // namespace

std::string strip_weights(std::streambuf& model) {
    const std::streamoff size = model.pubseekoff(0, std::ios::end, std::ios::in);
    if (size < 0) throw InputError("the file cannot be opened or is not seekable");
    model.pubseekpos(0, std::ios::in);
    return WeightStripper(model).strip_message(Message::model, static_cast<std::uint64_t>(size));
}

}  // namespace layersim::onnx
