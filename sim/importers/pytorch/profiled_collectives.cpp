#include "sim/importers/pytorch/profiled_collectives.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "sim/importers/pytorch/call.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

constexpr std::int64_t kMaxGroupSize = 1 << 20;
/// Bounds the search among the events inside a collective, of which the first few hold its sizes.
constexpr std::size_t kMaxNestedEvents = 64;

/// A collective without a cost model of its own takes the model that moves the same bytes over each link.
enum class Pattern : std::uint8_t { all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, point_to_point };

struct PatternKeyword {
    std::string_view keyword;
    Pattern pattern;
};

/// A keyword precedes those that it contains. The first four identify a collective in any communication namespace.
constexpr auto kPatternKeywords = std::to_array<PatternKeyword>({{"allreduce", Pattern::all_reduce},
                                                                 {"allgather", Pattern::all_gather},
                                                                 {"reducescatter", Pattern::reduce_scatter},
                                                                 {"alltoall", Pattern::all_to_all},
                                                                 {"broadcast", Pattern::broadcast},
                                                                 {"reduce", Pattern::broadcast},
                                                                 {"gather", Pattern::all_gather},
                                                                 {"scatter", Pattern::all_gather},
                                                                 {"send", Pattern::point_to_point},
                                                                 {"recv", Pattern::point_to_point}});
constexpr std::size_t kGeneralKeywordCount = 4;

constexpr auto kCommunicationNamespaces =
    std::to_array<std::string_view>({"c10d", "c10d_functional", "_c10d_functional", "_c10d_functional_autograd",
                                     "_dtensor", "symm_mem", "vllm", "_C_custom_ar", "sglang", "sgl_kernel", "trtllm"});

bool is_nccl_annotation(std::string_view name) { return name.starts_with("nccl:") || name.starts_with("rccl:"); }

std::optional<Pattern> find_pattern(std::string_view name) {
    const bool is_nccl = is_nccl_annotation(name);
    if (!is_nccl && !std::ranges::contains(kCommunicationNamespaces, name.substr(0, name.find(':'))))
        return std::nullopt;
    std::string normalized = to_lower(name);
    std::erase(normalized, '_');
    if (normalized.contains("matmul")) return std::nullopt;  // A fused operator, whose parts are replayed instead.
    const bool only_communicates = is_nccl || normalized.starts_with("c10d");
    const auto keywords =
        std::span(kPatternKeywords).first(only_communicates ? kPatternKeywords.size() : kGeneralKeywordCount);
    const auto found =
        std::ranges::find_if(keywords, [&](const PatternKeyword& entry) { return normalized.contains(entry.keyword); });
    return found == keywords.end() ? std::nullopt : std::optional(found->pattern);
}

/// The elements of each argument that holds tensors. A list counts as one argument.
std::vector<double> count_argument_elements(const TraceCall& call) {
    std::vector<double> counts;
    for (const TraceArgument& argument : call.arguments) {
        double elements = 0;
        for (const AxisSizes& sizes : argument.dims) {
            elements += std::ranges::fold_left(sizes, 1.0, [](double product, std::int64_t size) {
                return product * static_cast<double>(std::max<std::int64_t>(size, 0));
            });
        }
        if (elements > 0) counts.push_back(elements);
    }
    return counts;
}

/// What the events of one collective record. Each field comes from the outermost event that has it.
struct RecordedSizes {
    std::vector<double> argument_elements;
    double size_ratio = 0;  ///< Of the largest argument to the smallest.
    std::int64_t group_size = 0;
    std::optional<DataType> type;
    bool is_flat = false;

    void add(const TraceCall& call) {
        if (group_size <= 0) group_size = call.group_size;
        const std::vector<double> counts = count_argument_elements(call);
        if (size_ratio == 0 && counts.size() > 1) size_ratio = std::ranges::max(counts) / std::ranges::min(counts);
        if (argument_elements.empty()) argument_elements = counts;
        for (const TraceArgument& argument : call.arguments) {
            if (type || argument.dims.empty()) continue;
            type = parse_torch_dtype(argument.type);
            is_flat = argument.dims.front().size() == 1;
        }
    }
};

RecordedSizes collect_sizes(std::span<const TraceEvent> events, std::size_t index) {
    RecordedSizes sizes;
    sizes.add(*events[index].call);
    // Events of other threads can lie between the nested ones.
    std::vector<int> enclosing{static_cast<int>(index)};
    for (std::size_t next = index + 1; next < std::min(events.size(), index + kMaxNestedEvents); ++next) {
        if (!std::ranges::contains(enclosing, events[next].parent)) continue;
        enclosing.push_back(static_cast<int>(next));
        if (!events[next].call->name.starts_with("aten::")) sizes.add(*events[next].call);
    }
    if (const int parent = events[index].parent; sizes.group_size <= 0 && parent >= 0 && std::cmp_less(parent, index)) {
        sizes.group_size = events[static_cast<std::size_t>(parent)].call->group_size;
    }
    return sizes;
}

std::int64_t infer_group_size(Pattern pattern, const RecordedSizes& sizes, std::int64_t world_size) {
    if (pattern == Pattern::point_to_point) return 2;
    if (sizes.group_size > 0) return sizes.group_size;
    const bool is_sharded = pattern == Pattern::all_gather || pattern == Pattern::reduce_scatter;
    const bool has_ratio =
        sizes.size_ratio > 1 && sizes.size_ratio <= kMaxGroupSize && std::fmod(sizes.size_ratio, 1) == 0;
    return is_sharded && has_ratio ? static_cast<std::int64_t>(sizes.size_ratio) : world_size;
}

}  // namespace

bool is_collective_event(std::string_view name) { return is_nccl_annotation(name) || find_pattern(name).has_value(); }

std::optional<ProfiledCollective> read_collective(std::span<const TraceEvent> events, std::size_t index,
                                                  std::int64_t world_size) {
    const std::optional<Pattern> pattern = find_pattern(events[index].call->name);
    const RecordedSizes sizes = collect_sizes(events, index);
    if (!pattern || sizes.argument_elements.empty()) return std::nullopt;
    const std::int64_t gpus = infer_group_size(*pattern, sizes, world_size);
    if (gpus < 1 || gpus > kMaxGroupSize) return std::nullopt;

    auto kind = Collective::Kind::all_gather;
    double input = std::ranges::max(sizes.argument_elements);
    double output = input;
    switch (*pattern) {
        case Pattern::all_reduce:
            kind = Collective::Kind::all_reduce;
            input = output = sizes.argument_elements.front();  // Later arguments can be staging buffers.
            break;
        case Pattern::all_gather:
        case Pattern::point_to_point:
            input = std::ranges::min(sizes.argument_elements);
            output = input * static_cast<double>(gpus);
            break;
        case Pattern::reduce_scatter:
            kind = Collective::Kind::reduce_scatter;
            output = std::ceil(input / static_cast<double>(gpus));
            break;
        case Pattern::all_to_all: kind = Collective::Kind::all_to_all; break;
        case Pattern::broadcast: break;
    }
    if (std::max(input, output) > static_cast<double>(kMaxElements)) return std::nullopt;
    const bool is_bucket = sizes.is_flat && pattern != Pattern::all_to_all;
    const auto make_shape = [&](double elements) {
        const auto size = static_cast<std::int64_t>(elements);
        return is_bucket ? Shape{size} : Shape{size, 1};
    };
    return ProfiledCollective{{.kind = kind, .gpus = gpus}, make_shape(input), make_shape(output), sizes.type};
}

}  // namespace layersim
