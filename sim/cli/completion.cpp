#include "sim/cli/completion.hpp"

#include <algorithm>
#include <set>

#include "hardware/gpu_file.hpp"
#include "hardware/host.hpp"
#include "models/software_stack.hpp"
#include "sim/cli/command.hpp"
#include "sim/importers/huggingface/config.hpp"
#include "sim/scenario/quantity.hpp"
#include "sim/support/error.hpp"
#include "sim/zoo/built_in.hpp"

namespace layersim {
namespace {

using Candidates = std::set<std::string>;

constexpr auto kShells = std::to_array<std::string_view>({"bash", "zsh", "fish"});

constexpr auto kScripts = std::to_array<std::string_view>({
    R"(_sim() {
    local line=${COMP_LINE:0:COMP_POINT}
    local word=${line##* }
    mapfile -t COMPREPLY < <("$1" completion --line "$line")
    COMPREPLY=("${COMPREPLY[@]#"${word%"$2"}"}")  # bash completes only what follows the last = or @
    [[ ${COMPREPLY[*]} == *= ]] && compopt -o nospace
}
complete -o default -F _sim sim
)",
    R"sh(_sim() {
    local -a found=(${(f)"$($words[1] completion --line "${words[1,CURRENT]}")"})
    if (( $#found )); then compadd -- ${found:#*=}; compadd -S '' -- ${(M)found:#*=}; else _files; fi
}
compdef _sim sim
)sh",
    R"(complete -c sim -a '(sim completion --line (commandline -cp))'
)",
});

constexpr std::string_view kHelp = R"(Print the completion script for bash, zsh or fish

Examples
  source <(sim completion bash)    # in ~/.bashrc
  source <(sim completion zsh)     # in ~/.zshrc, after compinit
  sim completion fish | source     # in ~/.config/fish/config.fish
)";

void insert_names(Candidates& words, Names names) {
    for (const std::string_view name : names) words.emplace(name);
}

Candidates list_values(const Flag& flag) {
    Candidates values;
    if (flag.choices != nullptr) insert_names(values, flag.choices());
    if (flag.name == "net") {
        insert_names(values, get_built_in_network_names());
        insert_names(values, get_built_in_transformer_names());
    } else if (flag.name == "gpu") {
        for (const Gpu& gpu : load_built_in_gpus()) {
            values.insert(gpu.id);
            values.insert(gpu.aliases.begin(), gpu.aliases.end());
        }
    } else if (flag.name == "host") {
        for (const Host& host : load_built_in_hosts()) values.insert(host.id);
    } else if (flag.name == "host") {
        for (const Host& host : load_built_in_hosts()) values.insert(host.id);
    } else if (flag.name == "framework") {
        for (const SoftwareStack& framework : load_software_stacks()) values.emplace(framework.name);
    }
    return values;
}

Candidates add_prefix(std::string_view prefix, const Candidates& words) {
    Candidates prefixed;
    for (const std::string& word : words) prefixed.insert(std::string(prefix) + word);
    return prefixed;
}

/// KEY= or KEY=VALUE, for the last item of a --change.
Candidates complete_change(std::string_view typed) {
    Candidates matches;
    for (const Flag& flag : get_scenario_flags()) {
        const std::string start = flag.name + "=";
        matches.merge(typed.starts_with(start) ? add_prefix(start, list_values(flag)) : Candidates{start});
    }
    return matches;
}

Candidates complete_argument(const Command& command, std::string_view previous, std::string_view word) {
    const std::string_view list_prefix = word.substr(0, word.rfind(',') + 1);  // The earlier items of a list.
    if (previous == "--change") return add_prefix(list_prefix, complete_change(word.substr(list_prefix.size())));
    Candidates matches;
    for (const Flag& flag : get_all_flags(command)) {
        const std::string name = "--" + flag.name;
        const bool is_previous = previous == name || previous == std::string{'-', flag.short_name};
        if (is_previous && flag.form == Flag::Form::value) return add_prefix(list_prefix, list_values(flag));
        if (flag.form == Flag::Form::positional) {
            matches.merge(list_values(flag));
        } else if (word.starts_with('-') && (!flag.help.empty() || word.starts_with("--gpu."))) {
            matches.insert(name);
        }
    }
    return matches;
}

Candidates list_candidates(const std::vector<std::string_view>& words) {
    Candidates matches;
    if (words.size() < 2) return matches;
    if (words.size() == 2) {
        for (const Command& command : get_commands()) matches.emplace(command.name);
        matches.insert({"completion", "--help", "--version"});
    } else if (words[1] == "completion") {
        insert_names(matches, kShells);
    } else if (const auto command = std::ranges::find(get_commands(), words[1], &Command::name);
               command != get_commands().end()) {
        matches = complete_argument(*command, words[words.size() - 2], words.back());
    }
    return matches;
}

}  // namespace

std::string run_completion(std::span<const std::string> words) {
    if (words.size() == 2 && words[0] == "--line") {
        auto typed = split_string(words[1], " ");
        typed.erase(std::remove(typed.begin(), typed.end() - 1, ""), typed.end() - 1);
        std::string lines;
        for (const std::string& candidate : list_candidates(typed)) {
            if (candidate.starts_with(typed.back())) lines += candidate + '\n';
        }
        return lines;
    }
    if (words.size() != 1) throw UsageError("completion takes one of: {}", join_strings(kShells));
    return std::string(
        words[0] == "--help" || words[0] == "-h" ? kHelp : kScripts.at(parse_choice("shell", words[0], kShells)));
}

}  // namespace layersim
