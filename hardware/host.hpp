#pragma once

#include <string>
#include <vector>

namespace layersim {

/// The CPU that runs the framework and launches the kernels. The fields are the keys of a file in hardware/hosts/.
/// The defaults are the reference host, for which the host coefficients are fitted.
struct Host {
    std::string id = "reference";
    std::string name = "Cloud server, 2019";
    double speed = 1;  ///< Of one thread, relative to the reference host. Every host time is divided by it.

    bool operator==(const Host&) const = default;
};

/// A built-in host by its id, a speed factor such as "2x", or the TOML file at that path.
Host load_host(const std::string& id_factor_or_path);

std::vector<Host> load_built_in_hosts();

}  // namespace layersim
