"""The estimate's error in its two uses: the 95% intervals, and the part of a training range that it makes up."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from simtrue.arrays import Array
from simtrue.intervals.local import LocalCost
from simtrue.posterior import jackknife
from simtrue.posterior.jackknife import Z_95
from simtrue.posterior.linalg import TINY, factorize, row_variances

_SIGMAS_TO_BOUND = 1.5
"""An undetermined coordinate has the user's farther bound this many sigmas away, so its range spans the bounds."""
_DEFAULT_PRECISION = 25.0
"""Without bounds its sigma is 0.2 scales. A scale is 1.5 times the typical size, so its range is about ± 75%."""
_LARGEST_ABSORBED = 0.25


def half_widths(cost: LocalCost, resampled: Array, measurement: Array, white_residuals: bool) -> tuple[Array, Array]:
    """How far each parameter's 95% interval reaches below its value, and above it.

        half-width² = room² diag(G (t²C + B) Gᵀ) + 1.96² diag(M Mᵀ)

    C is the jackknife's covariance `resampled`, B the bias allowance, and M the factors `measurement`. `room`, at
    most 1, is what the bounds leave on that side. The cost of a limit x is a quadratic in 1/x, so a half-width h takes
    it down only to x / (1 + h/x).
    """
    textbook = cost.by_group.covariance
    covariance_95 = cost.bias_allowance(cost.by_group) + _studentized(
        resampled, textbook, cost.group_count, white_residuals
    )
    unbounded = np.sqrt(np.diag(cost.value_jacobian @ covariance_95 @ cost.value_jacobian.T))
    room_below, room_above = _room_inside_bounds(cost, textbook, covariance_95)
    from_measurement = Z_95 * np.linalg.norm(measurement, axis=1)
    below, above = (np.hypot(unbounded * room, from_measurement) for room in (room_below, room_above))
    is_limit = np.array([parameter.about.is_limit for parameter in cost.space.parameters.values()], bool)
    below[is_limit] /= 1 + below[is_limit] / np.maximum(cost.values[is_limit], TINY)
    return below, above


def estimation_factors(cost: LocalCost, identifiable: Array) -> Array:
    """(parameter, coordinate): factors of the estimate's error as a normal distribution, to train over.

    The data's part of the jackknife's covariance is scaled by (t / 1.96)², so that the normal has the t distribution's
    95% interval. The part that the prior leaves open is a normal already. Identifiable coordinates add B / 1.96².
    """
    posterior = cost.by_group.with_prior(_training_precision(cost, identifiable))
    from_prior = posterior.left_open_by_prior
    from_data = jackknife.delete_one(posterior).covariance - from_prior
    from_bias = replace(cost, nonsmooth_bias=identifiable * cost.nonsmooth_bias).bias_allowance(posterior) / Z_95**2
    covariance = from_data * (cost.student / Z_95) ** 2 + from_prior + from_bias
    return np.asarray(cost.value_jacobian @ factorize(covariance))


def absorbed_factors(cost: LocalCost, covariance: Array) -> Array:
    """(parameter, coordinate), from `model_error.absorbed`. The n directions share the absorbed error evenly.

    No sigma exceeds a quarter of its value, since the quadratic says nothing that far out.
    """
    shared = covariance / max(np.count_nonzero(np.diag(covariance)), 1)
    largest = cost.space.sizes(cost.point) * _LARGEST_ABSORBED
    shrink = np.minimum(largest / np.maximum(np.sqrt(np.diag(shared)), TINY), 1)
    return np.asarray(cost.value_jacobian @ factorize(shared * np.outer(shrink, shrink)))


def _studentized(resampled: Array, textbook: Array, groups: int, white_residuals: bool) -> Array:
    """The covariance, times the square of Student's t.

    With few groups the jackknife is needlessly wide. If the residuals are white, the textbook covariance is sound too,
    and stands in for the m groups that the n lack of the usual number: t²(n + m) × (n C + m A⁻¹) / (n + m).
    """
    stand_ins = max(jackknife.USUAL_GROUPS - groups, 0) if white_residuals else 0
    total = groups + stand_ins
    return np.asarray(jackknife.student(total) ** 2 * (groups * resampled + stand_ins * textbook) / total)


def _room_inside_bounds(cost: LocalCost, textbook: Array, covariance_95: Array) -> tuple[Array, Array]:
    """Per parameter, the share of its half-width that the bounds leave below, and above.

    A value that trades off against a coordinate, with the correlation ρ, cannot go its full way if that would take the
    coordinate past a bound. With that bound at the share z < ρ of the coordinate's own half-width, the confidence
    ellipse is cut off where the value has gone ρ z + √(1 - ρ²) √(1 - z²) of its way. The tightest coordinate counts.
    """
    jacobian = cost.value_jacobian
    sigma_products = np.sqrt(np.outer(row_variances(jacobian, textbook), np.diag(textbook)))
    correlation = np.clip(jacobian @ textbook / np.maximum(sigma_products, TINY), -1, 1)  # (parameter, coordinate)
    rho = np.abs(correlation)
    coordinate_half_widths = np.sqrt(np.diag(covariance_95))
    to_lower = (cost.point - cost.space.lower) / coordinate_half_widths
    to_upper = (cost.space.upper - cost.point) / coordinate_half_widths

    def room(direction: int) -> Array:
        z = np.minimum(np.where(direction * correlation > 0, to_upper, to_lower), 1)
        cut_off = rho * z + np.sqrt((1 - rho**2) * (1 - z**2))
        return np.asarray(np.where(z < rho, cut_off, 1.0).min(axis=1, initial=1.0))

    return room(-1), room(1)


def _training_precision(cost: LocalCost, identifiable: Array) -> Array:
    """The fit's prior, except where neither the data nor a prior of the user's says anything."""
    space = cost.space
    precision = cost.precision.copy()
    to_farther_bound = np.maximum(space.upper - cost.point, cost.point - space.lower)
    for j, coordinate in enumerate(space.coordinates):
        if identifiable[j] or coordinate.prior:
            continue
        precision[j] = (_SIGMAS_TO_BOUND / to_farther_bound[j]) ** 2 if coordinate.stated else _DEFAULT_PRECISION
    return precision
