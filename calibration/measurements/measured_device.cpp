#include "calibration/measurements/measured_device.hpp"

#include "calibration/measurements/timer_terms.hpp"

namespace layersim {

SetupKind get_setup_kind(const Sample& sample) {
    return sample.workload >= Workload::cnn ? SetupKind::end_to_end : SetupKind::benchmark;
}

Device make_unfitted_sample_device(const Sample& sample) {
    Device device = make_unfitted_device(*sample.gpu, *sample.software);
    device.host.speed = sample.host_speed;
    if (get_setup_kind(sample) == SetupKind::benchmark) device.timer = select_timer_terms(*sample.software);
    return device;
}

Device make_sample_device(const Sample& sample, const Calibration* calibration) {
    Device device = make_unfitted_sample_device(sample);
    apply_fitted_factors(get_setup_kind(sample), calibration, device);
    return device;
}

Device make_user_base_device(const Sample& sample) {
    Device device = make_unfitted_sample_device(sample);
    apply_user_base_factors(device);
    return device;
}

Device make_benchmark_device(Gpu gpu, const SoftwareStack& software, const Calibration* calibration) {
    return make_sample_device({.gpu = std::make_shared<const Gpu>(std::move(gpu)), .software = &software}, calibration);
}

}  // namespace layersim
