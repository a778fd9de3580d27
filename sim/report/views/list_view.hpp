#pragma once

#include <string_view>
#include <vector>

#include "models/device.hpp"
#include "sim/report/report.hpp"

namespace layersim {

struct NetworkSummary {
    std::string_view name;
    std::string_view kind;
    double parameters = 0;
    Value::Dimensions sample_shape;
};

Table make_network_table(std::vector<NetworkSummary> networks);
Table make_gpu_table();
Table make_host_table();
Table make_framework_table();
Table make_algorithm_table();
/// With a device, the table has the coefficients' fitted values on it.
Table make_coefficient_table(const Device* device);

}  // namespace layersim
