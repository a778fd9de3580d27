#include "calibration/profiles/layer_kind.hpp"
#include "sim/analysis/profiles/measurement_builder.hpp"

namespace layersim {

void add_described_rows(MeasurementBuilder& builder) {
    const Profile& profile = builder.profile();
    for (const ProfileRow& row : profile.rows) {
        if (!row.operators) {
            builder.add_unmatched(row,
                                  "the layer file does not say what it computes, or has a dynamic size (see --batch)");
            continue;
        }
        std::vector<OpLaunch> calls;
        for (const Operator& op : *row.operators) calls.push_back({.op = op});
        MatchedRow& added = builder.add(row, std::move(calls));
        added.type = classify_layer(row.type) == LayerKind::conv ? "conv" : to_lower(row.type);
    }
    if (profile.wall_us && builder.result.unmatched.empty()) builder.add_step_total(Timing::wall, *profile.wall_us);
}

}  // namespace layersim
