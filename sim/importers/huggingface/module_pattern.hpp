#pragma once

#include <expected>
#include <memory>
#include <string>

namespace layersim {

/// A name in a quantization config's list of modules. It matches the module and all those inside it, and is one of:
/// - whole components of a name: "lm_head", "self_attn", "model.layers.3" (but not "model.layers.30");
/// - a glob, as ModelOpt writes them: "model.layers.*.self_attn";
/// - a regular expression that matches from the start, with compressed-tensors' prefix "re:" or without.
class ModulePattern {
public:
    /// The error says why a regular expression is invalid.
    static std::expected<ModulePattern, std::string> parse(std::string text);

    [[nodiscard]] bool matches(const std::string& module_name) const;

private:
    struct Regex;

    std::string text_;
    std::shared_ptr<const Regex> regex_;
};

}  // namespace layersim
