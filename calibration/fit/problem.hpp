#pragma once

#include <cstdint>
#include <memory>

#include "calibration/fit/fit.hpp"

namespace layersim {

/// The least-squares problem of a set of samples: Levenberg-Marquardt over iteratively reweighted relative errors.
class FitProblem {
public:
    static constexpr std::size_t kAllRows = SIZE_MAX;
    enum class FreeVariables : std::uint8_t { all, host_overheads };

    /// A device with more than `max_rows` samples is represented by an evenly spaced subsample.
    FitProblem(const SampleRefs& samples, const ScopeHierarchy& hierarchy, const ScopeFactors& initial_factors,
               std::size_t max_rows);
    ~FitProblem();
    FitProblem(const FitProblem&) = delete;
    FitProblem& operator=(const FitProblem&) = delete;

    /// Tries one step. Returns false once the fit has converged or stalled.
    bool take_step(FreeVariables free_variables);
    [[nodiscard]] ScopeFactors get_factors() const;
    /// The minimum of the quadratic model at the current point, without one GPU's samples.
    [[nodiscard]] ScopeFactors refit_without_gpu(const std::string& gpu_id) const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace layersim
