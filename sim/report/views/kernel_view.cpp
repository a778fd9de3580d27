#include "sim/report/views/kernel_view.hpp"

namespace layersim {
namespace {

template <class Member>
auto make_kernel_getter(Member member) {
    return [member](const TimedKernel& row) { return std::invoke(member, row.kernel); };
}

template <class Member>
auto make_time_getter(Member member) {
    return [member](const TimedKernel& row) { return std::invoke(member, row.time); };
}

Value get_tile(const TimedKernel& row) {
    const auto [m, n, k] = row.kernel.tile;
    return m == 0 ? Value() : Value::Dimensions{m, n, k};
}

TableBuilder<TimedKernel> make_kernel_builder(std::vector<TimedKernel> kernels, std::string heading) {
    TableBuilder<TimedKernel> table("", std::move(heading), std::move(kernels));
    table.add("name", "Kernel", Unit::text, make_kernel_getter(&Kernel::name));
    return table;
}

TableBuilder<TimedKernel>& add_launch_columns(TableBuilder<TimedKernel>& table) {
    return table.add("launches", "Launches", Unit::count, make_kernel_getter(&Kernel::launches))
        .add("blocks", "Blocks", Unit::count, make_kernel_getter(&Kernel::blocks))
        .add("threads", "Threads", Unit::count, [](const TimedKernel& row) { return row.kernel.block.threads; })
        .add("tile", "Tile", Unit::text, get_tile)
        .add("k_splits", "K splits", Unit::count, make_kernel_getter(&Kernel::k_splits))
        .add("waves", "Waves", Unit::number, make_time_getter(&KernelTime::waves))
        .add("occupancy", "Occupancy", Unit::percent, make_time_getter(&KernelTime::achieved_occupancy))
        .add("resident_blocks", "Per SM", Unit::count,
             [](const TimedKernel& row) { return row.time.occupancy.resident_blocks; })
        .add("resident_limit", "Limited by", Unit::text,
             [](const TimedKernel& row) { return get_name(row.time.occupancy.limit); });
}

TableBuilder<TimedKernel>& add_bound_columns(TableBuilder<TimedKernel>& table) {
    return table.add("time_us", "Time", Unit::time_us, make_time_getter(&KernelTime::time_us))
        .add("limiter", "Limiter", Unit::category, [](const TimedKernel& row) { return get_name(row.time.limiter()); })
        .add("fixed_us", "Launch", Unit::time_us, make_time_getter(&KernelTime::fixed_us))
        .add("compute_us", "Compute", Unit::time_us, make_time_getter(&KernelTime::compute_us))
        .add("dram_us", "DRAM", Unit::time_us, make_time_getter(&KernelTime::dram_us))
        .add("l2_us", "L2", Unit::time_us, make_time_getter(&KernelTime::l2_us))
        .add("latency_us", "Latency", Unit::time_us, make_time_getter(&KernelTime::latency_us))
        .add("executed_flops", "Executed", Unit::flops, make_kernel_getter(&Kernel::flops));
}

}  // namespace

Table make_launch_table(std::vector<TimedKernel> kernels, std::string heading) {
    auto table = make_kernel_builder(std::move(kernels), std::move(heading));
    return add_launch_columns(table).build();
}

Table make_bounds_table(std::vector<TimedKernel> kernels, std::string heading) {
    auto table = make_kernel_builder(std::move(kernels), std::move(heading));
    return add_bound_columns(table).build();
}

Table make_kernel_table(const std::vector<TimedKernel>& kernels) {
    auto table = make_kernel_builder(kernels, "");
    return add_bound_columns(add_launch_columns(table)).build();
}

}  // namespace layersim
