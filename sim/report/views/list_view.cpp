#include "sim/report/views/list_view.hpp"

#include <algorithm>

#include "hardware/gpu_file.hpp"
#include "hardware/host.hpp"
#include "models/coefficient.hpp"
#include "models/software_stack.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

std::string_view describe_algorithm(ConvAlgorithm algorithm) {
    switch (algorithm) {
        case ConvAlgorithm::framework: break;
        case ConvAlgorithm::heuristic: return "cuDNN's heuristic choice, which is often not the fastest";
        case ConvAlgorithm::fastest: return "The best of those below for each layer, as with cudnn.benchmark";
        case ConvAlgorithm::implicit_gemm: return "A GEMM that gathers its input on the fly; no workspace";
        case ConvAlgorithm::implicit_precomp_gemm: return "The same with the offsets computed first; the usual choice";
        case ConvAlgorithm::gemm: return "Copies the input's patches into a matrix (im2col), then multiplies";
        case ConvAlgorithm::winograd:
            return "Fewer multiplications for 3x3 filters, with the transforms fused into the GEMM";
        case ConvAlgorithm::winograd_nonfused:
            return "Larger Winograd tiles, with separate transform kernels and a workspace";
        case ConvAlgorithm::fft: return "Multiplies whole images in the frequency domain; a large workspace";
        case ConvAlgorithm::fft_tiling: return "The same on tiles of the image, with less workspace";
    }
    return "";
}

}  // namespace

Table make_network_table(std::vector<NetworkSummary> networks) {
    return TableBuilder("nets", "Networks, for --net", std::move(networks))
        .add("name", "Name", Unit::text, &NetworkSummary::name)
        .add("kind", "Kind", Unit::text, &NetworkSummary::kind)
        .add("parameters", "Parameters", Unit::count, &NetworkSummary::parameters)
        .add("input", "One sample", Unit::text, &NetworkSummary::sample_shape)
        .build();
}

Table make_gpu_table() {
    const auto aliases = [](const Gpu& gpu) { return join_strings(make_name_views(gpu.aliases)); };
    const auto rate = [](double Gpu::* field) {
        return [field](const Gpu& gpu) { return gpu.*field > 0 ? Value(gpu.*field) : Value(); };
    };
    return TableBuilder("gpus", "GPUs, for --gpu; rates in TFLOP/s", load_built_in_gpus())
        .add("id", "Id", Unit::text, &Gpu::id)
        .add("aliases", "Alias", Unit::text, aliases)
        .add("name", "Name", Unit::text, &Gpu::name)
        .add("sm_count", "SMs", Unit::count, &Gpu::sm_count)
        .add("dram_gb", "GB", Unit::count, &Gpu::dram_gb)
        .add("dram_gb_per_s", "GB/s", Unit::count, &Gpu::dram_gb_per_s)
        .add("fp32_tflops", "fp32", Unit::number, &Gpu::fp32_tflops)
        .add("tf32_tflops", "tf32", Unit::number, rate(&Gpu::tf32_tflops))
        .add("fp16_fp32acc_tflops", "fp16", Unit::number, rate(&Gpu::fp16_fp32acc_tflops))
        .add("bf16_tflops", "bf16", Unit::number, rate(&Gpu::bf16_tflops))
        .mark_optional()
        .add("fp8_tflops", "fp8", Unit::number, rate(&Gpu::fp8_tflops))
        .mark_optional()
        .add("int8_tops", "int8", Unit::number, rate(&Gpu::int8_tops))
        .mark_optional()
        .add("architecture", "Architecture", Unit::text, &Gpu::architecture)
        .mark_optional()
        .add("l2_mib", "", Unit::number, &Gpu::l2_mib)
        .add("tdp_w", "", Unit::number, &Gpu::tdp_w)
        .build();
}

Table make_host_table() {
    return TableBuilder("hosts", "Hosts, for --host", load_built_in_hosts())
        .add("id", "Id", Unit::text, &Host::id)
        .add("name", "Name", Unit::text, &Host::name)
        .add("speed", "Speed of one thread", Unit::factor, &Host::speed)
        .build();
}

Table make_framework_table() {
    const auto is_default = [](const SoftwareStack& each) {
        return find_software_stack(each.name).version == each.version;
    };
    return TableBuilder("frameworks", "Frameworks, for --framework NAME or NAME@VERSION",
                        std::vector(load_software_stacks().begin(), load_software_stacks().end()))
        .add("name", "Name", Unit::text, &SoftwareStack::name)
        .add("version", "Version", Unit::text, &SoftwareStack::version)
        .add("default_version", "Default version", Unit::text, is_default)
        .add("cudnn", "cuDNN", Unit::count, [](const SoftwareStack& each) { return each.libraries.cudnn.major; })
        .add("conv_algo", "Convolutions", Unit::text,
             [](const SoftwareStack& each) { return get_name(each.conv_policy); })
        .build();
}

Table make_algorithm_table() {
    const Names names = get_names(ConvAlgorithm{}).subspan(1);
    return TableBuilder("algorithms", "Convolution algorithms, for --conv-algo",
                        std::vector(names.begin(), names.end()))
        .add("name", "Name", Unit::text, std::identity{})
        .add("method", "Method", Unit::text,
             [](std::string_view name) { return describe_algorithm(parse_enum<ConvAlgorithm>("algorithm", name)); })
        .build();
}

Table make_coefficient_table(const Device* device) {
    struct CoefficientRow : CoefficientSpec {
        std::optional<double> value;
    };
    std::vector<CoefficientRow> rows;
    for (const CoefficientSpec& spec : get_coefficient_specs()) {
        rows.push_back({spec, device != nullptr ? std::optional(device->values[rows.size()]) : std::nullopt});
    }
    std::ranges::sort(rows, {}, &CoefficientRow::name);
    const std::string heading =
        device != nullptr ? format_text("Coefficients on {} under {}", device->gpu.name, device->software->release())
                          : "Coefficients; --gpu adds their fitted values";
    return TableBuilder("coefficients", heading, std::move(rows))
        .add("name", "Name", Unit::text, &CoefficientRow::name)
        .add("prior", "Prior", Unit::number, &CoefficientRow::prior)
        .add("value", "Fitted", Unit::number, &CoefficientRow::value)
        .add("unit", "Unit", Unit::text, &CoefficientRow::unit)
        .add("low", "", Unit::number, &CoefficientRow::low)
        .add("high", "", Unit::number, &CoefficientRow::high)
        .add("meaning", "Description", Unit::text, &CoefficientRow::description)
        .build();
}

}  // namespace layersim
