import dask
import dask.array as da
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from distributed import Client

import pymc_predictive as pp
from tests.helpers import posterior

RNG = np.random.default_rng(6)
X, Y, G = RNG.normal(size=(30, 2)), RNG.normal(size=30), RNG.integers(3, size=30)
GROUPS = {"group": ["b", "new", "a"]}


def mixture(change=lambda mu: mu):
    with pm.Model(coords={"group": ["a", "b"], "feature": ["u", "v"]}) as model:
        x, g = pm.Data("X", X[:4], dims=("row", "feature")), pm.Data("g", [0, 1, 0, 1], dims="row")
        mu = (x - x.mean(0)) @ pm.Normal("b", dims="feature") + pm.Normal("a", dims="group")[g]
        pm.Normal("y", change(mu), 1, observed=Y[:4], dims="row")
    return pp.mixture(posterior(model, a=X[:8] / 3, b=X[8:16]), model)


QUESTIONS = [
    lambda p, y: p.logp(y),
    lambda p, y: p.sf(y),
    lambda p, y: p.logcdf(np.array([[0.0], [1.0]])),
    lambda p, y: p.quantile(0.3),
    lambda p, y: p.interval(0.9),
    lambda p, y: p.std(),
]


def refuse(*args, **kwargs):
    raise AssertionError("Something was computed.")


def test_results_are_lazy_and_right_on_a_cluster():
    mix = mixture()
    table = xr.DataArray(
        da.from_array(X[:, ::-1], (8, 1)), {"feature": ["v", "u"]}, ("row", "feature")
    )
    with dask.config.set(scheduler=refuse):
        lazy = mix.at({"X": table, "g": G}, coords=GROUPS)
        found = [ask(lazy, da.from_array(Y, 11)) for ask in QUESTIONS]
        assert "row=30" in repr(lazy)
    assert all(x.chunksizes["row"] == (8, 8, 8, 6) for x in found)
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1"):
        found = dask.compute(*found)
    eager = mix.at({"X": X, "g": G}, coords=GROUPS)
    for ask, result in zip(QUESTIONS, found, strict=True):
        xr.testing.assert_allclose(result, ask(eager, Y))
    xr.testing.assert_identical(lazy.draw(2, random_seed=0), eager.draw(2, random_seed=0))


@pytest.mark.parametrize("change", [lambda mu: mu.cumsum(), lambda mu: mu / mu.shape[0]])
def test_chunks_do_not_break_operations_across_rows(change):
    mix = mixture(change)
    lazy = mix.at({"X": da.from_array(X, 7), "g": G % 2}).logp(Y)
    xr.testing.assert_allclose(lazy.compute(), mix.at({"X": X, "g": G % 2}).logp(Y))


def test_lazy_outcomes_alone():
    mix, values = mixture(), Y[:28].reshape(7, 4)
    lazy = mix.logp(da.from_array(values, (3, 2)))
    assert lazy.chunks == ((3, 3, 1), (4,))
    xr.testing.assert_allclose(lazy.compute(), mix.logp(values))


def test_refusals_that_need_no_data_come_at_once():
    for data, message in [
        ({"X": X}, "not for 'g'"),
        ({"X": X, "g": G[:9]}, "Inconsistent"),
        ({"Z": X}, "rows"),
    ]:
        with dask.config.set(scheduler=refuse), pytest.raises(pp.PredictiveError, match=message):
            mixture().at({name: da.from_array(x, 7) for name, x in data.items()})
