#include "calibration/fit/problem.hpp"

#include <Eigen/SparseCore>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "calibration/coefficients/names.hpp"
#include "calibration/fit/linearizer.hpp"

// There is one unknown for each coefficient in each scope: its log factor over its prior standard deviation there, so
// the prior's loss is half their sum of squares. A device's log factors are a linear map of the unknowns.

namespace layersim {
namespace {

using Eigen::Index;
using Vector = Eigen::VectorXd;
using Sparse = Eigen::SparseMatrix<double, Eigen::RowMajor>;

// The loss is quadratic within the noise, linear beyond it as the mean error is, and flattens for gross outliers.
constexpr double kNoiseFloor = 0.02;
constexpr double kTypicalError = 0.1;
constexpr double kOutlierScale = 5;
constexpr double kBoundPenalty = 3e3;

constexpr double kInitialDamping = 0.1;
constexpr double kMinDamping = 1e-4;
constexpr double kMaxDamping = 100;
/// Also damps the coefficients of unselected plans, which would otherwise jump to their priors and get selected.
constexpr double kUnknownDamping = 300;
/// Reweighting overstates the curvature of an absolute error, so its steps are too short.
constexpr double kOverRelaxation = 1.5;
constexpr double kMaxLogStep = 1.5;
constexpr double kConvergenceTolerance = 1e-4;
constexpr int kMaxStalledSteps = 3;
constexpr double kNegligibleLogFactor = 1e-3;

/// These two keep divisions finite.
constexpr double kMinResolutionUs = 1e-9;
constexpr double kMinLogDistance = 1e-3;

/// The coefficients that some scope may change, sorted by name. They are the rows of every device's model, so that no
/// sum depends on the link order.
struct FreeCoefficients {
    static constexpr Index kFixed = -1;

    std::vector<std::size_t> indices;
    std::vector<Index> rows;  ///< By coefficient index.
};

FreeCoefficients select_free_coefficients(const std::vector<std::vector<FitScope>>& scopes_by_device) {
    const auto specs = get_coefficient_specs();
    FreeCoefficients coefficients{.rows = std::vector(specs.size(), FreeCoefficients::kFixed)};
    for (const std::size_t index : list_coefficients_by_name()) {
        const auto has_prior = [&](const FitScope& scope) { return scope.get_prior_std_dev(specs[index]) > 0; };
        if (std::ranges::none_of(std::views::join(scopes_by_device), has_prior)) continue;
        coefficients.rows[index] = std::ssize(coefficients.indices);
        coefficients.indices.push_back(index);
    }
    return coefficients;
}

/// One device's loss near a point, by its log factors.
struct QuadraticModel {
    double loss = 0;
    Vector gradient;
    Sparse hessian;
};

struct DeviceProblem {
    Device base;
    Linearizer linearizer;
    double weight;
    Sparse map;  ///< From the unknowns to this device's log factors.
};

struct Residual {
    double error;
    double derivative_per_us;
};

Residual compute_residual(const Sample& sample, double predicted_us) {
    const double floor_us = std::max(sample.resolution_us, kMinResolutionUs);
    const double measured_us = sample.measured_us > 0 ? sample.measured_us : std::min(predicted_us, floor_us);
    if (measured_us == predicted_us && sample.measured_us <= 0) return {0, 0};
    const double ratio = (predicted_us + floor_us) / (measured_us + floor_us);
    // The relative error that is reported, continued by its logarithm where a prediction is far too low.
    constexpr double kLowRatio = 0.5;
    if (ratio > kLowRatio) return {ratio - 1, 1 / (measured_us + floor_us)};
    return {kLowRatio - 1 + kLowRatio * std::log(ratio / kLowRatio), kLowRatio / (predicted_us + floor_us)};
}

/// Keeps each coefficient within its physical range.
void add_bound_penalties(const Device& device, const FreeCoefficients& coefficients, QuadraticModel& model,
                         Eigen::MatrixXd& hessian) {
    for (Index row = 0; row < model.gradient.size(); ++row) {
        const CoefficientSpec& spec = get_coefficient_specs()[coefficients.indices[row]];
        const double value = device.values[coefficients.indices[row]];
        const double excess = std::log(value / std::clamp(value, spec.low, spec.high));
        if (excess == 0) {
            // Coleman and Li's scaling: a step toward a bound shrinks with the distance to it.
            const double bound_distance = std::abs(std::log(value / (model.gradient(row) > 0 ? spec.low : spec.high)));
            hessian(row, row) +=
                std::min(kBoundPenalty, std::abs(model.gradient(row)) / (bound_distance + kMinLogDistance));
            continue;
        }
        model.loss += kBoundPenalty * excess * excess / 2;
        model.gradient(row) += kBoundPenalty * excess;
        hessian(row, row) += kBoundPenalty;
    }
}

QuadraticModel compute_quadratic_model(DeviceProblem& problem, const FreeCoefficients& coefficients,
                                       const Vector& unknowns) {
    const Vector log_factors = problem.map * unknowns;
    const Index size = log_factors.size();
    Device device = problem.base;
    for (Index row = 0; row < size; ++row) device.values[coefficients.indices[row]] *= std::exp(log_factors(row));
    problem.linearizer.update_device(device);

    QuadraticModel model{.gradient = Vector::Zero(size)};
    Eigen::MatrixXd hessian = Eigen::MatrixXd::Zero(size, size);
    std::vector<LogDerivative> derivatives;
    for (std::size_t index = 0; index < problem.linearizer.samples().size(); ++index) {
        const Sample& sample = *problem.linearizer.samples()[index];
        const auto [error, derivative_per_us] =
            compute_residual(sample, problem.linearizer.predict_us(index, derivatives));
        std::erase_if(derivatives, [&](const LogDerivative& derivative) {
            return coefficients.rows[derivative.coefficient] == FreeCoefficients::kFixed;
        });
        const double scale = problem.weight * sample.weight / kTypicalError;
        const double distance = std::hypot(error, kNoiseFloor);
        model.loss += scale * kOutlierScale * std::log1p(distance / kOutlierScale);
        const double weight = scale / (distance * (1 + distance / kOutlierScale));
        for (const LogDerivative& derivative : derivatives) {
            const Index column = coefficients.rows[derivative.coefficient];
            const double weighted = weight * derivative.value * derivative_per_us;
            model.gradient(column) += weighted * error;
            for (const LogDerivative& other : derivatives) {
                hessian(coefficients.rows[other.coefficient], column) += weighted * other.value * derivative_per_us;
            }
        }
    }
    add_bound_penalties(device, coefficients, model, hessian);
    model.hessian = hessian.sparseView();
    return model;
}

struct SolverLimits {
    int max_iterations;
    double tolerance;
};
constexpr SolverLimits kApproximateSolve{150, 1e-2};
constexpr SolverLimits kExactSolve{3000, 1e-4};

/// Conjugate gradients with a diagonal preconditioner. The matrix is applied device by device and never formed, which
/// would repeat each device's curvature for every pair of its scopes.
template <class Multiply>
Vector solve_conjugate_gradients(const Multiply& multiply, const Vector& diagonal, Vector residual,
                                 const SolverLimits& limits) {
    Vector solution = Vector::Zero(residual.size());
    Vector direction = residual.cwiseQuotient(diagonal);
    double norm = residual.dot(direction);
    const double threshold = norm * limits.tolerance * limits.tolerance;
    for (int i = 0; i < limits.max_iterations && norm > threshold; ++i) {
        const Vector product = multiply(direction);
        const double length = norm / direction.dot(product);
        solution += length * direction;
        residual -= length * product;
        const Vector preconditioned = residual.cwiseQuotient(diagonal);
        const double next_norm = residual.dot(preconditioned);
        direction = preconditioned + next_norm / norm * direction;
        norm = next_norm;
    }
    return solution;
}

SampleRefs subsample_evenly(const SampleRefs& samples, const std::vector<std::size_t>& indices, std::size_t max_rows) {
    const std::size_t count = std::min(max_rows, indices.size());
    SampleRefs subsample;
    for (std::size_t i = 0; i < count; ++i) subsample.push_back(samples[indices[i * indices.size() / count]]);
    return subsample;
}

}  // namespace

struct FitProblem::State {
    struct Variable {
        std::string scope;
        std::size_t coefficient;
        double std_dev;
    };
    struct Point {
        Vector unknowns;
        std::vector<QuadraticModel> quadratics;
        double loss = 0;
    };

    ScopeFactors fixed_factors;  ///< The initial factors of scopes that contain no sample.
    FreeCoefficients coefficients;
    std::vector<Variable> variables;
    std::vector<DeviceProblem> devices;
    Point point;
    double damping = kInitialDamping;
    int stalled_steps = 0;

    Point evaluate(Vector unknowns) {
        Point evaluated{std::move(unknowns), std::vector<QuadraticModel>(devices.size())};
        parallel_for(devices.size(), [&](std::size_t i, std::size_t) {
            evaluated.quadratics[i] = compute_quadratic_model(devices[i], coefficients, evaluated.unknowns);
        });
        evaluated.loss = evaluated.unknowns.squaredNorm() / 2;
        for (const QuadraticModel& quadratic : evaluated.quadratics) evaluated.loss += quadratic.loss;
        return evaluated;
    }

    /// The damped Newton step. Most damping acts on each device's own factors, not on their split among scopes.
    [[nodiscard]] Vector compute_step(double step_damping, const SolverLimits& limits, FreeVariables free_variables,
                                      std::string_view excluded_gpu = {}) const {
        const auto is_free = [&](std::size_t coefficient) {
            return free_variables == FreeVariables::all ||
                   get_coefficient_specs()[coefficient].role == CoefficientRole::host;
        };
        std::vector<std::pair<Sparse, Sparse>> maps_and_hessians;
        Vector gradient = point.unknowns;
        for (Index i = 0; i < gradient.size(); ++i) {
            if (!is_free(variables[i].coefficient)) gradient(i) = 0;
        }
        const double diagonal_damping = 1 + kUnknownDamping * step_damping;
        Vector diagonal = Vector::Constant(gradient.size(), diagonal_damping);
        for (std::size_t i = 0; i < devices.size(); ++i) {
            if (devices[i].base.gpu.id == excluded_gpu) continue;
            Sparse hessian = point.quadratics[i].hessian;
            const Vector hessian_diagonal = hessian.diagonal();
            for (Index j = 0; j < hessian_diagonal.size(); ++j) {
                if (hessian_diagonal(j) > 0) {
                    hessian.coeffRef(j, j) +=
                        step_damping * (hessian_diagonal(j) + 1 / (kTypicalError * kTypicalError));
                }
            }
            Sparse map = devices[i].map;
            map.prune([&](Index row, Index, double) {
                return hessian_diagonal(row) > 0 && is_free(coefficients.indices[row]);
            });
            gradient += map.transpose() * point.quadratics[i].gradient;
            diagonal += map.cwiseAbs2().transpose() * Vector(hessian.diagonal());
            maps_and_hessians.emplace_back(std::move(map), std::move(hessian));
        }
        const auto multiply = [&](const Vector& direction) {
            Vector product = diagonal_damping * direction;
            for (const auto& [map, hessian] : maps_and_hessians) {
                product.noalias() += map.transpose() * Vector(hessian * Vector(map * direction));
            }
            return product;
        };
        return solve_conjugate_gradients(multiply, diagonal, -gradient, limits);
    }

    [[nodiscard]] ScopeFactors compute_factors(const Vector& unknowns) const {
        ScopeFactors factors = fixed_factors;
        for (std::size_t i = 0; i < variables.size(); ++i) {
            const double log_factor = unknowns(i) * variables[i].std_dev;
            if (std::abs(log_factor) > kNegligibleLogFactor) {
                factors[variables[i].scope][variables[i].coefficient] = std::exp(log_factor);
            }
        }
        return factors;
    }
};

FitProblem::FitProblem(const SampleRefs& samples, const ScopeHierarchy& hierarchy, const ScopeFactors& initial_factors,
                       std::size_t max_rows)
    : state_(std::make_unique<State>()) {
    std::vector<std::vector<FitScope>> scopes_by_device;
    for (const std::vector<std::size_t>& indices : group_by_device(samples)) {
        const Sample& first = *samples[indices.front()];
        SampleRefs subsample = subsample_evenly(samples, indices, max_rows);
        // Less than the rows that it represents, or a small subsample's noise would lead to a poor local minimum.
        const double weight = std::sqrt(static_cast<double>(indices.size()) / static_cast<double>(subsample.size()));
        state_->devices.push_back({hierarchy.make_base_device(first), Linearizer(std::move(subsample)), weight});
        scopes_by_device.push_back(hierarchy.get_scopes(first));
    }
    state_->coefficients = select_free_coefficients(scopes_by_device);
    const FreeCoefficients& coefficients = state_->coefficients;

    std::map<std::string, std::size_t> first_unknown;
    std::vector<std::vector<Eigen::Triplet<double>>> entries;
    for (const std::vector<FitScope>& scopes : scopes_by_device) {
        entries.emplace_back();
        for (const FitScope& scope : scopes) {
            const auto [entry, is_new] = first_unknown.try_emplace(scope.name, state_->variables.size());
            std::size_t unknown = entry->second;
            for (const std::size_t index : coefficients.indices) {
                const double std_dev = scope.get_prior_std_dev(get_coefficient_specs()[index]);
                if (std_dev == 0) continue;
                if (is_new) state_->variables.push_back({scope.name, index, std_dev});
                entries.back().emplace_back(coefficients.rows[index], unknown++, std_dev);
            }
        }
    }
    state_->fixed_factors = initial_factors;
    std::erase_if(state_->fixed_factors,
                  [&](const auto& scope_factors) { return first_unknown.contains(scope_factors.first); });
    Vector unknowns = Vector::Zero(state_->variables.size());
    for (Index i = 0; i < unknowns.size(); ++i) {
        const auto& [scope, coefficient, std_dev] = state_->variables[i];
        const auto scope_factors = initial_factors.find(scope);
        if (scope_factors != initial_factors.end() && scope_factors->second.contains(coefficient)) {
            unknowns(i) = std::log(scope_factors->second.at(coefficient)) / std_dev;
        }
    }
    for (std::size_t i = 0; i < entries.size(); ++i) {
        state_->devices[i].map.resize(std::ssize(coefficients.indices), unknowns.size());
        state_->devices[i].map.setFromTriplets(entries[i].begin(), entries[i].end());
    }
    state_->point = state_->evaluate(std::move(unknowns));
}

FitProblem::~FitProblem() = default;

bool FitProblem::take_step(FreeVariables free_variables) {
    State& state = *state_;
    Vector step = kOverRelaxation * state.compute_step(state.damping, kApproximateSolve, free_variables);
    double max_log_step = kMaxLogStep;
    for (const DeviceProblem& device_problem : state.devices)
        max_log_step = std::max(max_log_step, (device_problem.map * step).lpNorm<Eigen::Infinity>());
    step *= kMaxLogStep / max_log_step;

    State::Point trial = state.evaluate(state.point.unknowns + step);
    const double relative_decrease = 1 - trial.loss / state.point.loss;
    if (!(relative_decrease > 0)) {
        state.damping *= 4;
        return state.damping < kMaxDamping;
    }
    state.point = std::move(trial);
    state.damping = std::max(kMinDamping, state.damping / 2);
    state.stalled_steps = relative_decrease > kConvergenceTolerance ? 0 : state.stalled_steps + 1;
    return state.stalled_steps < kMaxStalledSteps;
}

ScopeFactors FitProblem::get_factors() const { return state_->compute_factors(state_->point.unknowns); }

ScopeFactors FitProblem::refit_without_gpu(const std::string& gpu_id) const {
    return state_->compute_factors(state_->point.unknowns +
                                   state_->compute_step(0, kExactSolve, FreeVariables::all, gpu_id));
}

}  // namespace layersim
