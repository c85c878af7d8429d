"""How well a walker's encoders were zeroed, by empirical Bayes.

A walk tells each encoder's bias only roughly. Under a wide prior, the noise in those estimates would shift the twin's
posture. So the biases are taken as draws from N(0, σ²), and σ is the one under which the data is most likely:

    -2 log p(data | σ) = log |A| - log |Λ| + min cost + constant,

with A and Λ as in `posterior`.
"""

from __future__ import annotations

import numpy as np

from simtrue.model.structure import Pool
from simtrue.names import ParameterName
from simtrue.problem.experiment import Experiment
from simtrue.solve.estimate import Estimate

_SIGMAS = np.geomspace(0.03, 1.0, 16)
"""In scales, which for a hinge are a tenth of a radian."""


def pools_of_biases(experiment: Experiment, estimate: Estimate) -> dict[str, Pool]:
    """For those to which the user gave no mean."""
    space = experiment.space
    names = {
        j: each.moves[0]
        for j, each in enumerate(space.coordinates)
        if ParameterName(each.moves[0]).prop == "encoder_bias" and np.isinf(space.stated_sigmas[j])
    }
    if not experiment.aligned.is_balance or len(names) < 2:
        return {}
    own = list(names)
    posterior = estimate.posterior(space)
    offsets = estimate.point[own] - space.prior(estimate.point)[0][own]
    precisions = np.diag(posterior.prior)[own]

    def surprise(sigma: float) -> float:
        hessian, gradient = posterior.hessian.copy(), posterior.gradient.copy()
        hessian[own, own] += sigma**-2 - precisions
        gradient[own] += (sigma**-2 - precisions) * offsets
        least_cost = offsets @ offsets / sigma**2 - gradient @ np.linalg.solve(hessian, gradient)
        return float(np.linalg.slogdet(hessian)[1] + 2 * len(own) * np.log(sigma) + least_cost)

    sigma = min(_SIGMAS, key=surprise)
    return {str(name): Pool(0.0, float(sigma * space.scale[j])) for j, name in names.items()}
