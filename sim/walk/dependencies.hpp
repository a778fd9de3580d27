#pragma once

#include <memory>

#include "sim/ir/program.hpp"

namespace layersim {

/// The data dependencies between a program's instructions, whose ids are the vertices.
/// Null for a program that runs on one stream, where launch order implies them all.
std::shared_ptr<const DependencyGraph> build_dependency_graph(const Program& program, int compute_stream_count);

}  // namespace layersim
