#pragma once

#include <memory>
#include <memory_resource>
#include <optional>
#include <unordered_map>

#include "models/host/launch.hpp"

namespace layersim {

/// The part of an operator's plan that a walk needs.
struct OperatorTime {
    LaunchTime launch;
    double workspace_bytes = 0;
    /// Why its forced algorithm does not apply. The other fields are then those of the framework's own choice.
    std::optional<std::string_view> unsupported_reason;
};

/// The operator as it runs where its forced algorithm does not apply.
Operator clear_forced_algorithm(Operator op);

/// Times each distinct operator once on a device.
class OperatorTimeCache {
public:
    /// The cache is emptied when it is this large: enough for the distinct operators of most steps, and few enough to
    /// stay in the CPU's cache.
    static constexpr std::size_t kMaxEntries = 512;

    /// Discards the times of any other device.
    void set_device(const std::shared_ptr<const Device>& device);
    /// Throws an InputError for an operator that no algorithm supports. The next call invalidates the result.
    const OperatorTime& get_time(const Operator& op);
    [[nodiscard]] std::size_t size() const { return times_->size(); }

private:
    using TimeMap = std::pmr::unordered_map<Operator, OperatorTime, OperatorHash>;

    /// For each entry: its value, and the pointers of its node and its bucket.
    static constexpr std::size_t kArenaBytes = kMaxEntries * (sizeof(TimeMap::value_type) + 4 * sizeof(void*));

    void clear();

    std::shared_ptr<const Device> device_;
    // A malloc for each entry costs as much as timing a simple operator. The buffer outlives `clear`, as pages that
    // return to the system fault again.
    std::unique_ptr<std::byte[]> buffer_ = std::make_unique_for_overwrite<std::byte[]>(kArenaBytes);
    std::pmr::monotonic_buffer_resource arena_{buffer_.get(), kArenaBytes};
    std::optional<TimeMap> times_{std::in_place, kMaxEntries, &arena_};
};

}  // namespace layersim
