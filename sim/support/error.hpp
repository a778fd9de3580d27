#pragma once

#include <stdexcept>

#include "sim/support/format.hpp"

namespace layersim {

/// Input that cannot be used. The message is one line: the file, the location and the remedy. Exit status 1.
class InputError : public std::runtime_error {
public:
    template <class... Args>
    explicit InputError(std::format_string<const Args&...> message, const Args&... args)
        : std::runtime_error(format_text(message, args...)) {}
};

/// A request that is wrong whatever the files hold, such as an unknown flag. Exit status 2.
class UsageError : public InputError {
public:
    using InputError::InputError;
};

}  // namespace layersim
