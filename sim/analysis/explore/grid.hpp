#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/scenario/settings.hpp"

namespace layersim {

constexpr std::size_t kMaxSweepScenarios = 200'000;

/// One key of a sweep with its values.
struct SweepAxis {
    std::string key;
    std::vector<std::string> values;
    std::string column;       ///< Its name in a table: the key with underscores.
    bool is_numeric = false;  ///< Its values are numbers, so it takes ranges.
};

/// Every combination of the axes' values. The last axis changes fastest, and is the batch where that is swept.
class SweepGrid {
public:
    /// A value is a list (`v100,t4`) whose items may be ranges: `1..256`, `8..256:8` or `1..256:x2`.
    /// Throws a UsageError for a value that no scenario can have, or past `kMaxSweepScenarios`.
    SweepGrid(Scenario base, const std::vector<Setting>& settings);

    /// The keys that have several values. The others are part of every scenario.
    [[nodiscard]] const std::vector<SweepAxis>& axes() const { return axes_; }
    [[nodiscard]] std::size_t size() const { return size_; }
    /// Consecutive scenarios that differ in the last axis alone.
    [[nodiscard]] std::size_t series_size() const { return axes_.empty() ? 1 : axes_.back().values.size(); }
    [[nodiscard]] bool sweeps_batch() const { return !axes_.empty() && axes_.back().key == "batch"; }

    [[nodiscard]] const std::string& get_value(std::size_t index, std::size_t axis) const;
    [[nodiscard]] Scenario make_scenario(std::size_t index) const;
    /// "gpu=t4,batch=8", of the first `axis_count` axes.
    [[nodiscard]] std::string format_label(std::size_t index, std::size_t axis_count) const;
    [[nodiscard]] std::string format_label(std::size_t index) const { return format_label(index, axes_.size()); }

private:
    Scenario base_;
    std::vector<SweepAxis> axes_;
    std::size_t size_ = 1;
};

}  // namespace layersim
