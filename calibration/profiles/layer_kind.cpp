#include "calibration/profiles/layer_kind.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "sim/support/text.hpp"

namespace layersim {
namespace {

template <class Value>
struct Keyword {
    std::string_view text;
    Value value;
};

template <class Value, std::size_t Count>
std::optional<Value> find_first_keyword(const std::array<Keyword<Value>, Count>& keywords, std::string_view text) {
    for (const auto& keyword : keywords) {
        if (text.contains(keyword.text)) return keyword.value;
    }
    return std::nullopt;
}

using enum LayerKind;

// Earlier keywords take precedence, so that "addmm" is not an addition. A space matches a word boundary.
constexpr auto kKindKeywords = std::to_array<Keyword<LayerKind>>({
    {"quantize", other},      {"quantlinear", other},   {" pad ", other},
    {"softmax", softmax},     {" prob ", softmax},      {"pool", pool},
    {"conv", conv},           {"norm", norm},           {" bn ", norm},
    {" lrn ", norm},          {" scale ", scale},       {"relu", activation},
    {"gelu", activation},     {"silu", activation},     {"swish", activation},
    {"sigmoid", activation},  {"tanh", activation},     {"activation", activation},
    {" clip ", activation},   {" act ", activation},    {"fullyconnected", linear},
    {"innerproduct", linear}, {" dense ", linear},      {"linear", linear},
    {"gemm", linear},         {"matmul", linear},       {"mm ", linear},
    {" fc ", linear},         {"attention", attention}, {"concat", concat},
    {" cat ", concat},        {" add ", add},           {" addv ", add},
    {" plus ", add},          {"eltwise", add},         {" mul ", mul},
    {" drop", dropout},       {"flatten", view},        {"reshape", view},
    {"squeeze ", view},       {" split ", view},        {" view ", view},
    {" identity ", view},     {" input ", view},        {" data ", view},
});
// clang-format on

}  // namespace

Names get_names(LayerKind /*kind*/) {
    static constexpr auto kNames =
        std::to_array<std::string_view>({"other", "conv", "linear", "attention", "norm", "scale", "activation", "add",
                                         "mul", "pool", "concat", "softmax", "dropout", "view"});
    return kNames;
}

LayerKind classify_layer(std::string_view text) {
    const auto is_alphabetic = [](char character) { return std::isalpha(static_cast<unsigned char>(character)) != 0; };
    for (auto end = text.rbegin(); end != text.rend();) {
        const auto last = std::find_if(end, text.rend(), is_alphabetic);
        end = std::find_if_not(last, text.rend(), is_alphabetic);
        const std::string word = ' ' + to_lower({end.base(), last.base()}) + ' ';
        if (const auto kind = find_first_keyword(kKindKeywords, word)) return *kind;
    }
    return other;
}

std::vector<std::string_view> split_fused_name(std::string_view name) {
    std::vector<std::string_view> parts;
    while (true) {
        const std::size_t end = std::min(name.find(" + "), name.find(" || "));
        parts.push_back(name.substr(0, end));
        if (end == std::string_view::npos) return parts;
        name.remove_prefix(name.find(' ', end + 1) + 1);
    }
}

std::optional<ConvAlgorithm> infer_conv_algorithm(std::string_view kernel_name) {
    using enum ConvAlgorithm;
    static constexpr auto kKeywords = std::to_array<Keyword<ConvAlgorithm>>({
        {"winograd_nonfused", winograd_nonfused},
        {"winograd", winograd},
        {"fft2d_r2c_32x32", fft_tiling},
        {"fft", fft},
        {"explicit_convolve", gemm},
        {"implicit_convolve", implicit_gemm},
        {"grouped_direct", implicit_gemm},
        {"dgrad_engine", implicit_gemm},
        {"wgrad_alg0", implicit_gemm},
        {"computeOffsets", implicit_precomp_gemm},
        {"_scudnn_", implicit_precomp_gemm},
    });
    return find_first_keyword(kKeywords, kernel_name);
}

std::optional<Pass> infer_backward_pass(std::string_view kernel_name) {
    static constexpr auto kKeywords = std::to_array<Keyword<Pass>>({
        {"wgrad", Pass::backward_filter},
        {"wrw", Pass::backward_filter},
        {"bwd_weight", Pass::backward_filter},
        {"grad_weight", Pass::backward_filter},
        {"dgrad", Pass::backward_data},
        {"bwd_data", Pass::backward_data},
        {"igemm_bwd", Pass::backward_data},
        {"winogradforward", Pass::backward_data},
        {"cudnn_winograd", Pass::backward_data},
    });
    return find_first_keyword(kKeywords, to_lower(kernel_name));
}

}  // namespace layersim
