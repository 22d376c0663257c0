from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest

import pymc_predictive as pp
from tests.helpers import posterior


@pytest.fixture(scope="session")
def grouped():
    """A random-intercept model with fabricated draws, and rows of seen and unseen groups."""
    rng = np.random.default_rng(0)
    with pm.Model(coords={"school": ["a", "b"]}) as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("tau"), dims="school")
        mean = pm.Normal("b") * pm.Data("x", [0.0, 1.0]) + effect[pm.Data("g", [0, 1])]
        pm.Normal("y", mean, 0.7, observed=[0.0, 0.0])
    b, tau, effect = rng.normal(size=6), rng.uniform(0.5, 1.5, 6), rng.normal(size=(6, 2))
    draws = posterior(model, 2, b=b, tau=tau, effect=effect)
    g, x, y = np.array([2, 0, 3, 2, 1, 0, 2, 3]), rng.normal(size=8), rng.normal(size=8)

    def at_new_rows(kind=pp.mixture, **kwargs):
        return kind(draws, model, **kwargs).at({"x": x, "g": g}, coords={"school": list("abcd")})

    return SimpleNamespace(**locals())
