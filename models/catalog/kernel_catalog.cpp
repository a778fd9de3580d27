#include "models/catalog/kernel_catalog.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "sim/support/data_files.hpp"
#include "sim/support/data_table.hpp"
#include "sim/support/error.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

using Condition = KernelCatalog::Condition;
using CatalogKeys = std::span<const CatalogKey>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kMaxBound = 1e18;
constexpr double kMaxParameter = 1e6;
constexpr int kMaxTileSize = 4096;
constexpr int kMaxPriority = 1000;

/// The variables that every catalog has.
enum class DeviceVariable : std::uint8_t { vendor, matrix_instruction, compute_capability, cudnn, cublas, attention };
constexpr std::size_t kDeviceVariableCount = std::to_underlying(DeviceVariable::attention) + 1;

/// A number that orders versions.
double to_number(const Version& version) { return version.major * 0x1p16 + version.minor; }

double get_device_value(const Device& device, DeviceVariable variable) {
    const LibraryVersions& libraries = device.software->libraries;
    switch (variable) {
        case DeviceVariable::vendor: return std::to_underlying(device.gpu.vendor);
        case DeviceVariable::matrix_instruction: return std::to_underlying(device.gpu.features->matrix_instruction);
        case DeviceVariable::compute_capability:  // NaN is in no range.
            return device.gpu.vendor == Vendor::nvidia ? device.gpu.compute_capability : std::nan("");
        case DeviceVariable::cudnn: return to_number(libraries.cudnn);
        case DeviceVariable::cublas: return to_number(libraries.cublas);
        case DeviceVariable::attention: return to_number(libraries.flash_attention);
    }
    std::unreachable();
}

std::optional<double> read_bound(DataTable& range, std::string_view key, bool is_version) {
    double number = 0;
    Version version;
    if (is_version) {
        range.read(key, version);
    } else {
        range.read(key, number, 0, kMaxBound);
    }
    return range.contains(key) ? std::optional(is_version ? to_number(version) : number) : std::nullopt;
}

/// `min` and `max` include their bound; `above` and `below` exclude it.
Condition read_range(DataTable& range, std::size_t variable, bool is_version) {
    const auto bound = [&](std::string_view key, double absent) {
        return read_bound(range, key, is_version).value_or(absent);
    };
    const Condition condition{
        .variable = variable,
        .min = std::max(bound("min", -kInfinity), std::nextafter(bound("above", -kInfinity), kInfinity)),
        .max = std::min(bound("max", kInfinity), std::nextafter(bound("below", kInfinity), -kInfinity))};
    range.reject_unknown_keys();
    return condition;
}

std::optional<Condition> read_condition(DataTable& when, const CatalogKey& key, std::size_t variable) {
    if (key.is_flag) {
        bool flag = false;
        when.read(key.name, flag);
        const double value = flag ? 1 : 0;
        return when.contains(key.name) ? std::optional(Condition{variable, value, value}) : std::nullopt;
    }
    if (!key.choices.empty()) {
        Condition condition{.variable = variable};
        for (const std::size_t index : when.read_choices(key.name, key.choices)) condition.choice_mask |= 1ULL << index;
        if (!when.contains(key.name)) return std::nullopt;
        if (condition.choice_mask == 0) when.fail(key.name, format_text("{} lists no value; add one", key.name));
        return condition;
    }
    const bool is_version = variable >= std::to_underlying(DeviceVariable::cudnn) && variable < kDeviceVariableCount;
    return when.read_table(key.name).transform(
        [&](DataTable range) { return read_range(range, variable, is_version); });
}

/// Appends the conditions in the `when` of a family or a rule.
void read_conditions(DataTable& table, CatalogKeys variables, std::vector<Condition>& conditions) {
    std::optional<DataTable> when = table.read_table("when");
    if (!when) return;
    for (std::size_t variable = 0; variable < variables.size(); ++variable) {
        if (const auto condition = read_condition(*when, variables[variable], variable))
            conditions.push_back(*condition);
    }
    when->reject_unknown_keys();
}

void read_parameters(DataTable& table, CatalogKeys keys, std::vector<double>& values) {
    for (std::size_t index = 0; index < keys.size(); ++index) {
        const CatalogKey& key = keys[index];
        if (key.is_flag) {
            bool flag = values[index] != 0;
            table.read(key.name, flag);
            values[index] = flag ? 1 : 0;
        } else if (key.choices.empty()) {
            table.read(key.name, values[index], key.min, kMaxParameter);
        } else if (const auto choice = table.read_choice(key.name, key.choices)) {
            values[index] = static_cast<double>(*choice);
        }
    }
}

Tiling read_kernel(DataTable& table) {
    const std::vector<int> sizes = table.read_integers("tile", 1, kMaxTileSize);
    if (sizes.size() != 3) table.fail("tile", format_text("tile has {} sizes, but must be [m, n, k]", sizes.size()));
    Tiling kernel{.tile = {sizes[0], sizes[1], sizes[2]}, .block = {.threads = 0}};
    table.read("threads", kernel.block.threads, 1, 2048);
    table.read("registers", kernel.block.registers_per_thread, 1, 512);
    table.read("shared_bytes", kernel.block.shared_bytes, 0, 1 << 22);
    table.reject_unknown_keys();
    if (!table.contains("threads") && (table.contains("registers") || table.contains("shared_bytes"))) {
        table.fail("tile", "registers and shared_bytes describe a block; add its threads");
    }
    return kernel;
}

/// Replaces `kernels` where the table lists any.
void read_kernels(DataTable& table, std::vector<Tiling>& kernels) {
    std::vector<DataTable> listed = table.read_tables("kernels");
    if (!table.contains("kernels")) return;
    if (listed.empty() || listed.size() > KernelCatalog::kMaxKernels) {
        table.fail("kernels", format_text("kernels has {} elements, but must have from 1 to {}", listed.size(),
                                          KernelCatalog::kMaxKernels));
    }
    kernels.clear();
    for (DataTable& kernel : listed) kernels.push_back(read_kernel(kernel));
}

}  // namespace

KernelCatalog::KernelCatalog(std::string_view directory, std::initializer_list<CatalogKey> variables,
                             std::initializer_list<CatalogKey> parameters)
    : directory_(format_text("models/catalog/{}/", directory)) {
    std::vector<CatalogKey> all_variables{{"vendor", get_names(Vendor{})},
                                          {"matrix_instruction", get_names(MatrixInstruction{})},
                                          {"compute_capability"},
                                          {"cudnn"},
                                          {"cublas"},
                                          {"flash_attention"}};
    all_variables.append_range(variables);

    // A rule starts as a copy of its family, and both have the same keys.
    const auto read_entry = [&](DataTable& table, Entry& entry) {
        read_conditions(table, all_variables, entry.conditions);
        read_parameters(table, parameters, entry.rule.parameters);
        read_kernels(table, entry.rule.kernels);
        table.reject_unknown_keys();
    };
    for (const EmbeddedFile& file : list_data_files(directory_)) {
        DataTable table(file.text, std::string(file.path));
        Entry family;
        for (const CatalogKey& key : parameters) family.rule.parameters.push_back(key.min);
        table.read("priority", family.priority, -kMaxPriority, kMaxPriority);
        std::vector<DataTable> rules = table.read_tables("rules");
        read_entry(table, family);
        for (DataTable& rule : rules) read_entry(rule, entries_.emplace_back(family));
        if (rules.empty()) entries_.push_back(std::move(family));
    }
    std::ranges::stable_sort(entries_, std::greater{}, &Entry::priority);
}

const CatalogRule* KernelCatalog::find_rule(const Device& device, std::initializer_list<CatalogValue> values) const {
    const auto holds = [&](const Condition& condition) {
        const double value = condition.variable < kDeviceVariableCount
                                 ? get_device_value(device, static_cast<DeviceVariable>(condition.variable))
                                 : values.begin()[condition.variable - kDeviceVariableCount].number;
        if (condition.choice_mask != 0) return (condition.choice_mask >> static_cast<unsigned>(value) & 1U) != 0;
        return value >= condition.min && value <= condition.max;
    };
    const auto found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return std::ranges::all_of(entry.conditions, holds); });
    return found == entries_.end() ? nullptr : &found->rule;
}

const CatalogRule& KernelCatalog::get_parameters(const Device& device,
                                                 std::initializer_list<CatalogValue> values) const {
    if (const CatalogRule* rule = find_rule(device, values)) return *rule;
    throw InputError("no rule in {} holds for {} under {}; add one", directory_, device.gpu.id,
                     device.software->release());
}

const CatalogRule& KernelCatalog::get_rule(const Device& device, std::initializer_list<CatalogValue> values) const {
    const CatalogRule* rule = find_rule(device, values);
    if (rule == nullptr || rule->kernels.empty()) {
        throw InputError("{} lists no kernels for {} under {}; add a rule with kernels", directory_, device.gpu.id,
                         device.software->release());
    }
    return *rule;
}

}  // namespace layersim
