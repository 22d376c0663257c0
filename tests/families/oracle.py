"""Densities and expectations that rely on SciPy alone."""

from itertools import product

import numpy as np
import pytest
from scipy import special

# The tanh-sinh rule on (0, 1), which tolerates singular ends.
_T = np.arange(-3, 3.01, 1 / 16)
_UNIT = special.expit(np.pi * np.sinh(_T))
_UNIT_WEIGHTS = np.pi / 16 * np.cosh(_T) * _UNIT * special.expit(-np.pi * np.sinh(_T))


def each(records):
    return pytest.mark.parametrize("record", records, ids=lambda record: record.name)


def arrays(params):
    return {name: np.asarray(x, dtype=float) for name, x in params.items()}


def scipy_logp(record, y, params):
    law = record.scipy(**params)
    if record.family().discrete:
        return law.logpmf(y)
    return law.logpdf(y.T if record.name == "Dirichlet" else y)


def quadrature(record, params):
    """Outcomes and masses that integrate smooth functions under one member."""
    family, law = record.family(), record.scipy(**params)
    if family.support == "real vector":
        nodes, weights = special.roots_hermitenorm(3)
        z = np.array(list(product(nodes, repeat=3)))
        mass = np.prod(list(product(weights / weights.sum(), repeat=3)), axis=1)
        return law.mean + z @ np.linalg.cholesky(law.cov).T, mass
    if family.support == "simplex":
        u, v = (x.ravel() for x in np.meshgrid(_UNIT, _UNIT))
        y = np.column_stack([u, (1 - u) * v, (1 - u) * (1 - v)])
        width = np.outer(_UNIT_WEIGHTS, _UNIT_WEIGHTS).ravel() * (1 - u)
    elif family.support == "count vector":
        y, width = np.array(list(product(np.arange(7.0), repeat=3))), 1
    elif family.discrete:
        y, width = np.arange(200.0), 1
    elif family.support == "circle":
        y, width = np.linspace(-np.pi, np.pi, 200, endpoint=False), np.pi / 100
    elif record.name == "Wald":  # SciPy's quantiles of it fail in the upper tail.
        y = np.exp(np.arange(-8, 8, 0.1))
        width = 0.1 * y
    else:
        return law.ppf(_UNIT), _UNIT_WEIGHTS
    mass = np.exp(scipy_logp(record, y, params)) * width
    return y[mass > 0], mass[mass > 0]
