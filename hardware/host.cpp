#include "hardware/host.hpp"

#include <optional>
#include <ranges>

#include "sim/support/data_files.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

constexpr std::string_view kHostDirectory = "hardware/hosts/";
constexpr double kMinSpeed = 0.01;
constexpr double kMaxSpeed = 1000;

Host parse_host(std::string_view toml, const std::string& path) {
    DataTable table(toml, path);
    Host host{.id = get_file_stem(path), .name = get_file_stem(path)};
    table.read("name", host.name);
    table.read("speed", host.speed, kMinSpeed, kMaxSpeed);
    table.reject_unknown_keys();
    if (!table.contains("speed")) table.fail("speed", "speed is missing; give it relative to the reference host");
    return host;
}

Host parse_built_in_host(const EmbeddedFile& file) { return parse_host(file.text, std::string(file.path)); }

/// 2 for "2x", and nothing for text of another form.
std::optional<double> parse_speed_factor(std::string_view text) {
    return text.ends_with('x') ? parse_number<double>(text.substr(0, text.size() - 1)) : std::nullopt;
}

}  // namespace

Host load_host(const std::string& id_factor_or_path) {
    const std::string& text = id_factor_or_path;
    if (const auto speed = parse_speed_factor(text)) {
        const bool is_in_range = *speed >= kMinSpeed && *speed <= kMaxSpeed;
        if (!is_in_range) throw InputError("host is {}, but must be from {}x to {}x", text, kMinSpeed, kMaxSpeed);
        return {.id = text, .name = format_text("{:g} times the reference host", *speed), .speed = *speed};
    }
    const auto files = list_data_files(kHostDirectory);
    const auto ids = files | std::views::transform(&EmbeddedFile::get_stem) | std::ranges::to<std::vector>();
    if (const auto index = find_name(text, ids)) return parse_built_in_host(files[*index]);
    if (file_exists(text) || text.ends_with(".toml")) return parse_host(read_text(text, kMiB), text);
    throw InputError("{} (a TOML file or a speed factor such as 2x works too)", format_unknown_name("host", text, ids));
}

std::vector<Host> load_built_in_hosts() {
    return list_data_files(kHostDirectory) | std::views::transform(parse_built_in_host) |
           std::ranges::to<std::vector>();
}

}  // namespace layersim
