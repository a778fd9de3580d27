#include <utility>

#include "sim/passes/passes.hpp"

namespace layersim {
namespace {

/// The host's time for a view, as a fraction of that for an operator with a kernel.
constexpr double kViewDispatches = 0.4;

}  // namespace

void count_view_dispatches(Program& program, const PassContext& context) {
    // A compiler or an inference engine resolves views ahead of time.
    if (context.options.framework->fusion >= Fusion::epilogue) return;
    double view_count = 0;
    for (Instruction& instruction : program.instructions) {
        if (instruction.is_view) view_count += 1;
        if (view_count == 0 || !instruction.launches_kernel()) continue;
        instruction.launch.dispatches +=
            kViewDispatches * std::exchange(view_count, 0) / program.get_region(instruction.origin).iteration_count;
    }
}

}  // namespace layersim
