// Most byte mutations break the syntax and stop at the parser. So half of the mutations keep the syntax, and replace
// one number by an extreme value.

#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>

#include <array>
#include <cstdint>
#include <random>
#include <string>

#include "sim/importers/onnx/onnx.hpp"

namespace {

using Random = std::minstd_rand;
using Wire = protozero::pbf_wire_type;

std::int64_t draw_extreme_integer(Random& random) {
    constexpr std::array kShifts{0, 1, 2, 3, 8, 16, 20, 24, 30, 31, 32, 40, 53, 62, 63};
    const std::uint64_t size = (std::uint64_t{1} << kShifts.at(random() % kShifts.size())) - (random() % 2);
    return static_cast<std::int64_t>(random() % 6 == 0 ? -size : size);
}

void mutate_number(std::string& text, Random& random) {
    constexpr std::array kReals{"0.5", "1e-320", "1e-9", "1e17", "1e29", "1e308", "nan", "inf"};
    const std::size_t start = text.find_first_of("0123456789", random() % text.size());
    if (start == std::string::npos) return;
    text.replace(
        start, text.find_first_not_of("0123456789.", start) - start,
        random() % 5 == 0 ? kReals.at(random() % kReals.size()) : std::to_string(draw_extreme_integer(random)));
}

/// Changes the first integer after `offset` in the innermost protobuf message there. False where there is none.
// NOLINTNEXTLINE(misc-no-recursion)
bool mutate_varint(std::string& message, std::size_t offset, Random& random) try {
    for (protozero::pbf_reader reader(message); reader.next();) {
        const std::size_t start = message.size() - reader.length();
        const Wire wire = reader.wire_type();
        std::string inner;
        if (wire == Wire::length_delimited) {
            inner = reader.get_string();
        } else {
            reader.skip();
        }
        const std::size_t end = message.size() - reader.length();
        if (end <= offset) continue;

        std::string field;
        if (wire == Wire::varint) {
            protozero::add_varint_to_buffer(&field, static_cast<std::uint64_t>(draw_extreme_integer(random)));
        } else if (mutate_varint(inner, offset - std::min(offset, end - inner.size()), random)) {
            protozero::add_varint_to_buffer(&field, inner.size());
            field += inner;
        } else {
            continue;
        }
        message.replace(start, end - start, field);
        return true;
    }
    return false;
} catch (const protozero::exception&) {
    return false;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t capacity,
                                               unsigned seed) {
    Random random(seed);
    if (size == 0 || random() % 2 == 0) return LLVMFuzzerMutate(data, size, capacity);
    std::string input(data, data + size);
    if (layersim::is_onnx(input)) {
        mutate_varint(input, random() % size, random);
    } else {
        mutate_number(input, random);
    }
    return input.copy(reinterpret_cast<char*>(data), capacity);
}
// NOLINTEND(readability-identifier-naming)
