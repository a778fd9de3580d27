#include "models/gemm/quantization.hpp"

#include "models/cache.hpp"
#include "models/rates.hpp"

namespace layersim {
namespace {

const KernelFamily kQuantize("quantize", {.fixed_us = 1.1, .step_cycles = 800});
const Coefficient kRowUs("quantize.row_us", "us", 0.0055, 1e-4, 0.1,
                         "Time of one row's atomic update of the tensor's largest value");

constexpr Block kBlock{.threads = 256};
constexpr double kValuesPerLoad = 8;

}  // namespace

void add_quantization_kernels(Plan& plan, double rows, double columns, const Operator& op, const Device& device) {
    const double values = rows * columns;
    const KernelRates rates = kQuantize.compute_rates(device, get_sustained_vector_flops_per_us(device));
    const auto make_kernel = [&](std::string_view name, const OpCost& cost) {
        return Kernel{.name = name,
                      .blocks = rows,
                      .block = kBlock,
                      .flops = values,
                      .dram = compute_dram_traffic(cost, op.cache, device),
                      .l2_bytes = cost.bytes(),
                      .serial_steps = ceil_div(columns, kBlock.threads * kValuesPerLoad)};
    };
    const double input_bytes = values * get_element_bytes(DataType::bf16);
    const double output_bytes = values * get_element_bytes(op.type);

    // FP4 has a scale for each small block, which the quantizing kernel computes itself.
    if (op.type != DataType::int4) {
        const Kernel find_scale = make_kernel("find_scale", {.input_bytes = input_bytes});
        KernelTime time = time_kernel(find_scale, rates, device.gpu);
        const double queue_us = rows * device[kRowUs];
        time.latency_us += queue_us;
        time.time_us += queue_us;
        plan.add(find_scale, time);
    }
    plan.add(make_kernel("quantize", {.input_bytes = input_bytes, .output_bytes = output_bytes}), rates, device.gpu);
    plan.workspace_bytes += output_bytes;
}

}  // namespace layersim
