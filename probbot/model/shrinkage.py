"""Adaptive ridge penalties for the trend's parameters, from a spike-and-slab prior.

A parameter is exactly zero or normal at one of four scales. The mixture weights are learned within
each family of parameters, as in adaptive shrinkage (Stephens, "False discovery rates: a new deal").
Each parameter in turn, given the others, gets the ridge penalty that reproduces its posterior mean
under that mixture. The rank-one updates are those of sequential sparse Bayesian learning.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probbot.model.curves import Floats
from probbot.runtime.jit import compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type

_COMPONENT_VARIANCES = (0.0, 0.05**2, 0.15**2, 0.45**2, 1.35**2)
_SLAB_WEIGHTS = (0.3, 0.3, 0.3, 0.1)
"""The prior probability of each nonzero component, given that the parameter is not zero."""

_ZERO_PSEUDO_COUNT = 2.0
"""The Dirichlet pseudo-count of the zero component in each family."""
_SWEEP_COUNT = 4
_MIN_SHRINKAGE_FACTOR = 0.05
"""A parameter that would keep less than this share of its estimate is set to 0, to save time."""
_MIN_VARIANCE_INFLATION = 0.25

_PARAMETER = define_row_type(
    ("family", "i8"),
    ("responsibilities", "f8", (len(_COMPONENT_VARIANCES),)),  # each component's probability
    ("inverse_penalty", "f8"),  # 0 if the parameter is inactive
    ("inflation", "f8"),  # the variance of its score, relative to that of independent trials
    ("extra_variance", "f8"),  # the posterior variance that the ridge fit does not account for
)


class PenalizedFit(NamedTuple):
    """The parameters' approximate posterior, and the ridge penalties that give its mean."""

    mean: Floats
    covariance: Floats
    inverse_penalties: Floats
    """0 for a parameter that is fixed at 0."""


def fit_penalized(
    information: Floats,
    score: Floats,
    score_covariance: Floats,
    degrees_of_freedom: float,
    families: NDArray[np.int64],
    prior_odds: Floats,
) -> PenalizedFit:
    """Choose the penalties and solve (`information` + diag(penalties)) × mean = `score`.

    `score` is the gradient at 0 of a quadratic log-likelihood: `information` times the true
    parameters, plus a Student's t error with `score_covariance` and `degrees_of_freedom`.
    `families` gives each parameter's family, and `prior_odds` each family's odds of being nonzero.
    `information` and `score` are overwritten.
    """
    parameters = np.zeros(len(score), _PARAMETER)
    parameters["family"] = families
    family_counts = _ZERO_PSEUDO_COUNT * np.column_stack(
        [np.ones(len(prior_odds)), np.outer(prior_odds, _SLAB_WEIGHTS)]
    )
    scratch = np.empty(len(score), np.int64), np.empty(len(score))
    _fit_penalties(
        information,
        score,
        score_covariance,
        degrees_of_freedom,
        parameters,
        family_counts,
        *scratch,
    )

    inverse_penalties, extra_variance = parameters["inverse_penalty"], parameters["extra_variance"]
    active = np.flatnonzero(inverse_penalties)
    # Column j is the change of the active parameters that goes with a unit change of parameter j.
    responses = -inverse_penalties[active, None] * information[active]
    responses[np.arange(len(active)), active] += 1
    # The sandwich estimator, in which `bread` is the inverse of the penalized information.
    bread = responses[:, active] * inverse_penalties[active]
    prior_meat = np.diag(parameters["inflation"][active] / inverse_penalties[active])
    meat = score_covariance[np.ix_(active, active)] + prior_meat
    responses[:, active] /= np.maximum(responses[:, active].diagonal(), 1e-12)
    covariance = np.diag(extra_variance)
    covariance[active] = cross_covariance = responses * extra_variance
    covariance[:, active] = cross_covariance.T
    covariance[np.ix_(active, active)] = bread @ meat @ bread.T + cross_covariance @ responses.T
    return PenalizedFit(inverse_penalties * score, covariance, inverse_penalties)


@compile_kernel
def _fit_penalties(
    information: Floats,
    score: Floats,
    score_covariance: Floats,
    degrees_of_freedom: float,
    parameters: Rows,
    family_counts: Floats,
    indices: NDArray[np.int64],
    vector: Floats,
) -> None:
    """Update `parameters` one at a time. `indices` and `vector` are scratch space.

    With H and z the initial `information` and `score`, and Σ the inverse of the penalized
    information of the active parameters, the two arrays hold H − HΣH and z − HΣz throughout.
    """
    for _ in range(_SWEEP_COUNT):
        for j in range(len(parameters)):
            parameter = parameters[j]
            # 1. Remove j from the fit, and compute the variance of its partial score.
            divisor = max(1 - parameter.inverse_penalty * information[j, j], 1e-12)
            partial_information = max(information[j, j] / divisor, 1e-9)
            variance, active_count = score_covariance[j, j], 0
            for k in range(len(parameters)):
                other = parameters[k]
                if other.inverse_penalty and k != j:
                    weight = -other.inverse_penalty * information[j, k] / divisor
                    row_sum = 2 * score_covariance[j, k] + weight * (
                        score_covariance[k, k] + other.inflation / other.inverse_penalty
                    )
                    for i in range(active_count):
                        row_sum += 2 * vector[i] * score_covariance[k, indices[i]]
                    variance += weight * row_sum
                    indices[active_count], vector[active_count] = k, weight
                    active_count += 1
            parameter.inflation = max(variance / partial_information, _MIN_VARIANCE_INFLATION)
            precision = partial_information / parameter.inflation
            scaled_score = score[j] / divisor / parameter.inflation
            # 2. Convert its posterior under the mixture to a ridge penalty.
            gain, gain_variance = _update_responsibilities(
                parameter.responsibilities,
                family_counts[parameter.family],
                precision,
                scaled_score,
                degrees_of_freedom,
            )
            if gain * precision < _MIN_SHRINKAGE_FACTOR:
                inverse_penalty = 0.0
                parameter.extra_variance = gain + (gain_variance + gain**2) * scaled_score**2
            else:
                inverse_penalty = gain / max(1 - gain * precision, 1e-9) / parameter.inflation
                parameter.extra_variance = gain_variance * scaled_score**2
            # 3. Apply the new penalty with a Sherman-Morrison update.
            if inverse_penalty != parameter.inverse_penalty:
                change = inverse_penalty - parameter.inverse_penalty
                parameter.inverse_penalty = inverse_penalty
                step, pivot_score = change / (1 + change * information[j, j]), score[j]
                for i in range(len(parameters)):
                    vector[i] = information[j, i]
                for i in range(len(parameters)):
                    factor, row = step * vector[i], information[i]
                    score[i] -= factor * pivot_score
                    for k in range(len(parameters)):
                        row[k] -= factor * vector[k]


@compile_inline
def _update_responsibilities(
    responsibilities: Floats,
    family_counts: Floats,
    precision: float,
    scaled_score: float,
    degrees_of_freedom: float,
) -> tuple[float, float]:
    """Update one parameter's `responsibilities`, and their contribution to `family_counts`.

    `scaled_score` is the unpenalized estimate times its `precision`. Within a component, the
    posterior mean is a gain times `scaled_score`. Return the mean and variance of that gain.
    """
    total, t_statistic_term = 0.0, scaled_score**2 / precision / degrees_of_freedom
    # Likelihoods are relative to that of the widest component, so that they do not all underflow.
    reference = 1 + t_statistic_term / (1 + _COMPONENT_VARIANCES[-1] * precision)
    for c in range(len(_COMPONENT_VARIANCES)):
        family_counts[c] -= responsibilities[c]
        variance_ratio = 1 + _COMPONENT_VARIANCES[c] * precision
        kernel = (reference / (1 + t_statistic_term / variance_ratio)) ** (
            (degrees_of_freedom + 1) / 2
        )
        responsibilities[c] = family_counts[c] * kernel / math.sqrt(variance_ratio)
        total += responsibilities[c]
    mean_gain = mean_square_gain = 0.0
    for c in range(len(_COMPONENT_VARIANCES)):
        responsibilities[c] /= total
        family_counts[c] += responsibilities[c]
        gain = _COMPONENT_VARIANCES[c] / (1 + _COMPONENT_VARIANCES[c] * precision)
        mean_gain += responsibilities[c] * gain
        mean_square_gain += responsibilities[c] * gain**2
    return mean_gain, max(mean_square_gain - mean_gain**2, 0.0)
