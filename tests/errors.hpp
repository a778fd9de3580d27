#pragma once

#include <doctest/doctest.h>

#include <functional>

#include "sim/support/error.hpp"
#include "sim/support/text.hpp"

namespace layersim {

inline std::string capture_error(const std::function<void()>& action) {
    try {
        action();
    } catch (const InputError& error) {
        return error.what();
    }
    return "no error";
}

inline void check_rejected(const std::function<void()>& action, std::string_view cause) {
    const std::string message = capture_error(action);
    CHECK_MESSAGE(message.contains(cause), message);
}

}  // namespace layersim
