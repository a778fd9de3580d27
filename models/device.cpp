#include "models/device.hpp"

#include <algorithm>

namespace layersim {

void Device::record_read(const Coefficient& coefficient) const {
    if (!std::ranges::contains(*reads, coefficient.index())) reads->push_back(coefficient.index());
}

Device make_unfitted_device(Gpu gpu, const SoftwareStack& software) {
    Device device{.gpu = std::move(gpu), .software = &software};
    device.cluster = make_default_cluster(device.gpu);
    for (const CoefficientSpec& spec : get_coefficient_specs()) device.values.push_back(spec.prior);
    return device;
}

}  // namespace layersim
