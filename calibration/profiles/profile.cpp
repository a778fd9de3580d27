#include "calibration/profiles/profile.hpp"

#include <algorithm>

namespace layersim {

Names get_names(ProfileFormat /*format*/) {
    static constexpr auto kNames =
        std::to_array<std::string_view>({"MLModelScope table", "Caffe table", "PyTorch trace", "trtexec profile",
                                         "Nsight Systems table", "Nsight Compute table", "table of layer times"});
    return kNames;
}

std::optional<double> Counters::arithmetic_intensity() const {
    if (flops.value_or(0) <= 0 || dram_bytes.value_or(0) <= 0) return std::nullopt;
    return flops.value_or(0) / dram_bytes.value_or(1);
}

void CounterSum::add(const Counters& counters, double time_us) {
    accumulate_optional(sum_.flops, counters.flops);
    accumulate_optional(sum_.dram_bytes, counters.dram_bytes);
    accumulate_optional(sum_.dram_read_bytes, counters.dram_read_bytes);
    accumulate_optional(sum_.dram_write_bytes, counters.dram_write_bytes);
    if (time_us <= 0 || !counters.occupancy) return;
    accumulate_optional(sum_.occupancy, *counters.occupancy * time_us);
    occupancy_weight_ += time_us;
}

Counters CounterSum::total() const {
    Counters total = sum_;
    if (total.occupancy) *total.occupancy /= occupancy_weight_;
    return total;
}

bool Profile::has_gpu_times() const {
    return std::ranges::any_of(rows, [](const ProfileRow& row) { return row.gpu_us > 0; });
}

bool Profile::has_host_times() const {
    return std::ranges::any_of(rows, [](const ProfileRow& row) { return row.host_us > 0; });
}

}  // namespace layersim
