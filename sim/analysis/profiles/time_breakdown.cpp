#include "sim/analysis/profiles/time_breakdown.hpp"

#include <boost/core/demangle.hpp>

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "calibration/profiles/layer_kind.hpp"
#include "sim/support/units.hpp"

namespace layersim {
namespace {

class BreakdownAccumulator {
public:
    void add(const TimeBreakdown& breakdown) {
        accumulate_optional(sum_.count, breakdown.count);
        accumulate_optional(sum_.gpu_us, breakdown.gpu_us);
        accumulate_optional(sum_.host_us, breakdown.host_us);
        counters_.add(breakdown.counters, breakdown.gpu_us.value_or(0));
    }

    [[nodiscard]] TimeBreakdown total(std::string name) const {
        TimeBreakdown total = sum_;
        total.name = std::move(name);
        total.counters = counters_.total();
        return total;
    }

private:
    TimeBreakdown sum_;
    CounterSum counters_;
};

/// Sums by name.
class BreakdownGroups {
public:
    void add(const std::string& name, const TimeBreakdown& breakdown) { sums_[name].add(breakdown); }

    [[nodiscard]] std::vector<TimeBreakdown> sort_by_time() const {
        std::vector<TimeBreakdown> groups;
        groups.reserve(sums_.size());
        for (const auto& [name, sum] : sums_) groups.push_back(sum.total(name));
        std::ranges::sort(groups, {}, [](const TimeBreakdown& group) {
            return std::tuple(-group.time_us().value_or(0), -group.count.value_or(0), std::string_view(group.name));
        });
        return groups;
    }

private:
    std::unordered_map<std::string, BreakdownAccumulator> sums_;
};

std::string get_row_type(const ProfileRow& row) {
    return row.type.empty() ? std::string(get_name(classify_layer(split_fused_name(row.name).front()))) : row.type;
}

void add_layers(const Profile& profile, ProfileAnalysis& analysis) {
    for (const ProfileRow& row : profile.rows) {
        analysis.layers.push_back({.name = row.name,
                                   .type = get_row_type(row),
                                   .backward = row.backward,
                                   .input_shape = row.input_shape,
                                   .gpu_us = row.gpu_us,
                                   .host_us = row.host_us,
                                   .counters = row.counters});
    }
    BreakdownGroups types;
    BreakdownAccumulator total;
    for (const TimeBreakdown& layer : analysis.layers) {
        total.add(layer);
        const TimeBreakdown single_layer{
            .count = 1, .gpu_us = layer.gpu_us, .host_us = layer.host_us, .counters = layer.counters};
        types.add(layer.backward ? layer.type + " backward" : layer.type, single_layer);
    }
    analysis.types = types.sort_by_time();
    analysis.total = total.total("");
}

void add_kernels(const Profile& profile, ProfileAnalysis& analysis) {
    BreakdownGroups names;
    BreakdownAccumulator total;
    for (const MeasuredKernel& kernel : profile.kernels) {
        if (kernel.is_transfer) {
            accumulate_optional(analysis.transfer_us, kernel.time_us.value_or(0));
            continue;
        }
        const TimeBreakdown breakdown{.count = kernel.launches, .gpu_us = kernel.time_us, .counters = kernel.counters};
        names.add(kernel.name, breakdown);
        total.add(breakdown);
        if (kernel.row < 0) continue;
        std::optional<double>& launches = analysis.layers[kernel.row].count;
        accumulate_optional(launches, kernel.launches);
    }
    analysis.kernels = names.sort_by_time();
    if (analysis.kernels.empty()) return;
    const std::optional<double> host_us = analysis.total.host_us;
    analysis.total = total.total("");
    analysis.total.host_us = host_us;
}

/// Drops the bracketed list that ends the text.
std::string_view strip_parameter_list(std::string_view name) {
    int depth = 0;
    for (std::size_t end = name.size(); end > 1 && name.back() == ')'; --end) {
        depth += name[end - 1] == ')' ? 1 : name[end - 1] == '(' ? -1 : 0;
        if (depth == 0) return name.substr(0, end - 1);
    }
    return name;
}

/// A back-reference (S0_, T_) or a pack (Dp) repeats earlier text, so that 300 characters can demangle to terabytes.
bool is_safe_to_demangle(std::string_view name) {
    constexpr std::size_t kMaxNameLength = 2000;
    constexpr int kMaxSubstitutions = 28;
    constexpr int kSubstitutionsPerPack = 10;
    if (!name.starts_with("_Z") || name.size() > kMaxNameLength) return false;
    int substitution_count = 0;
    bool in_reference = false;
    for (std::size_t index = 0; index < name.size(); ++index) {
        const auto character = static_cast<unsigned char>(name[index]);
        if (character == '_' && in_reference) ++substitution_count;
        if (name.substr(index, 2) == "Dp") substitution_count += kSubstitutionsPerPack;
        const bool continues = std::isdigit(character) != 0 || std::isupper(character) != 0;
        in_reference = character == 'S' || character == 'T' || (in_reference && continues);
    }
    return substitution_count <= kMaxSubstitutions;
}

}  // namespace

std::optional<double> TimeBreakdown::flops_per_second() const {
    if (counters.flops.value_or(0) <= 0 || gpu_us.value_or(0) <= 0) return std::nullopt;
    return counters.flops.value_or(0) / gpu_us.value_or(1) * kUsPerSecond;
}

ProfileAnalysis analyze_profile(const Profile& profile, std::optional<double> ridge_flops_per_byte) {
    ProfileAnalysis analysis;
    add_layers(profile, analysis);
    add_kernels(profile, analysis);
    const TimeBreakdown& total = analysis.total;
    const auto add_derived_values = [&](TimeBreakdown& breakdown) {
        const auto time_us = total.gpu_us ? breakdown.gpu_us : breakdown.host_us;
        if (time_us && total.time_us() > 0) breakdown.time_fraction = *time_us / total.time_us().value_or(1);
        const Counters& counters = breakdown.counters;
        if (ridge_flops_per_byte && counters.flops && counters.dram_bytes > 0) {
            breakdown.memory_bound = *counters.flops < *ridge_flops_per_byte * counters.dram_bytes.value_or(0);
        }
    };
    add_derived_values(analysis.total);
    for (auto* breakdowns : {&analysis.layers, &analysis.types, &analysis.kernels})
        std::ranges::for_each(*breakdowns, add_derived_values);
    return analysis;
}

std::string shorten_kernel_name(const std::string& name) {
    const std::string full = is_safe_to_demangle(name) ? boost::core::demangle(name.c_str()) : name;
    std::string_view remaining = strip_parameter_list(full);
    if (remaining.starts_with("void ")) remaining.remove_prefix(remaining.find(' ') + 1);
    std::string shortened;
    for (std::size_t scope = 0; (scope = remaining.find("::")) != std::string_view::npos;
         remaining.remove_prefix(scope + 2)) {
        shortened += remaining.substr(0, scope);
        for (const std::string_view unnamed : {"(anonymous namespace)", "<unnamed>"}) {
            if (shortened.ends_with(unnamed)) shortened.resize(shortened.size() - unnamed.size());
        }
        while (!shortened.empty() &&
               (std::isalnum(static_cast<unsigned char>(shortened.back())) != 0 || shortened.back() == '_'))
            shortened.pop_back();
    }
    return shortened += remaining;
}

}  // namespace layersim
