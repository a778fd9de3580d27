#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace layersim {

/// Splits the chunks of a Chrome trace into JSON arrays of whole events, so that only one chunk of a large file is in
/// memory. It tracks only brackets and strings; a JSON parser validates the rest.
class EventBatcher {
public:
    /// Receives an array of events, and may modify its text.
    using Consumer = std::function<void(std::string& batch)>;

    explicit EventBatcher(Consumer consume) : consume_(std::move(consume)) {}

    /// Throws an InputError past the limits on nesting and on the size of one event.
    void feed(std::string_view chunk);
    /// The document with its list of events emptied. Throws an InputError if the trace is truncated.
    std::string finish();

private:
    /// Each returns the number of bytes that it consumed.
    std::size_t scan_frame(std::string_view chunk);
    std::size_t scan_events(std::string_view chunk);
    /// The position of the next bracket outside strings, with `depth_` updated, or the end of the chunk.
    std::size_t find_next_bracket(std::string_view chunk, std::size_t position);
    std::size_t skip_string(std::string_view chunk, std::size_t position);

    Consumer consume_;
    std::string frame_;
    std::string batch_;
    int depth_ = 0;
    int events_depth_ = 0;  ///< Inside the list of events, its depth; 0 elsewhere.
    bool in_string_ = false;
    bool escaped_ = false;
};

}  // namespace layersim
