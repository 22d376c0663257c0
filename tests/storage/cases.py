"""Small models, draws for them, and comparisons that the storage tests share."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import wrap_py

from tests.helpers import posterior

GROUPS = ["a", "b/c", "ö::d"]
ROWS = ["ann", "bob", "cy", "di"]
X, G = np.array([0.125, -1.375, 2.625, 0.875]), np.array([0, 1, 2, 2])
Y = np.array([0.3183, -0.5772, 1.2021, 2.6854])
NEW = {"x": [0.5, -1.0, 2.0], "g": [1, 0, 2]}
NEW_GROUPS = {"group": ["ö::d", "a", "unseen"]}
DRAWS = {
    "mu": np.array([0.1, 0.4, -0.2, 0.3, 0.0, 0.2]),
    "tau": np.array([0.5, 0.7, 0.6, 0.9, 0.4, 0.8]),
    "a": np.sin(np.arange(18.0)).reshape(6, 3),
    "b": np.array([0.5, 0.2, 0.7, 0.4, 0.6, 0.3]),
    "s": np.array([0.8, 1.0, 1.3, 0.9, 1.1, 1.2]),
}
WEIGHTS = np.array([1, 2, 0, 3, 1, 1]) / 8


@wrap_py(itypes=[pt.dscalar, pt.dvector], otypes=[pt.dvector])
def python_sine(b, x):
    return np.sin(b * x)


def normal(mean, s, **rest):
    return pm.Normal("y", mean, s, **rest)


def student(mean, s, **rest):
    return pm.StudentT("y", nu=4, mu=mean, sigma=s, **rest)


def regression(likelihood=normal, slope=lambda b, x: b * x, spread=1.0, x=X, groups=GROUPS):
    """Varying intercepts, with the outcome in a container that lends its shape."""
    with pm.Model(coords={"group": groups, "row": ROWS}) as model:
        x, g = pm.Data("x", x, dims="row"), pm.Data("g", G, dims="row")
        a = pm.Normal("a", pm.Normal("mu"), spread * pm.HalfNormal("tau"), dims="group")
        mean = a[g] + slope(pm.Normal("b"), x)
        likelihood(mean, pm.HalfNormal("s"), observed=pm.Data("seen", Y, dims="row"), dims="row")
    return model


def trace(model):
    return posterior(model, chains=2, **DRAWS)


def assert_same(found, expected):
    """Two labelled results have the same dims, labels and, to 1e-12, values."""
    assert found.dims == expected.dims and set(found.coords) == set(expected.coords)
    for dim, labels in expected.indexes.items():
        assert found.indexes[dim].equals(labels)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


def assert_alike(loaded, original):
    """Two predictives give the same answers."""
    drawn = original.draw(2, random_seed=1)
    assert_same(loaded.draw(2, random_seed=1), drawn)
    assert_same(loaded.logp(drawn), original.logp(drawn))
    assert_same(loaded.mean(), original.mean())
    assert_same(loaded.var(), original.var())
    assert (loaded.kind, loaded.attrs) == (original.kind, original.attrs)
