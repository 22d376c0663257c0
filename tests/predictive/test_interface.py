"""Shapes, labels, traces as users hold them, and refusals of bad input."""

import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from threadpoolctl import threadpool_limits

import pymc_predictive as pp
from pymc_predictive.program.workers import workers
from tests.helpers import as_trace, evaluate, log_mean_exp, posterior

RNG = np.random.default_rng(2)
FEATURES, ROWS = ["u", "v", "w"], list("abcde")
X, Y = RNG.normal(size=(5, 3)), RNG.normal(size=5)
B, SIGMA = RNG.normal(size=(12, 3)), RNG.gamma(9, 0.1, 12)
with pm.Model(coords={"feature": FEATURES, "row": ROWS}) as MODEL:
    mu = pm.Data("X", X, dims=("row", "feature")) @ pm.Normal("b", dims="feature")
    pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=Y, dims="row")
DRAWS = posterior(MODEL, chains=3, b=B, sigma=SIGMA)
MIX = pp.mixture(DRAWS, MODEL)


def exact(y, X=X, keep=slice(None)):
    return log_mean_exp(stats.norm.logpdf(y, B[keep] @ X.T, SIGMA[keep, None]))


def test_densities_agree_with_compute_log_likelihood():
    trace = as_trace(posterior=DRAWS)
    flags = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "progressbar": False}
    terms = pm.compute_log_likelihood(trace, model=MODEL, **flags)["log_likelihood"]["y"]
    np.testing.assert_allclose(MIX.logp(Y), log_mean_exp(terms.values.reshape(12, 5)), atol=1e-7)


LAYOUTS = {
    "trace": lambda d: as_trace(posterior=d),
    "group": lambda d: as_trace(posterior=d)["posterior"],
    "stacked": lambda d: d.stack(sample=("chain", "draw")),
    "stacked and shuffled": lambda d: d.stack(sample=("draw", "chain")).isel(
        sample=RNG.permutation(12)
    ),
    "transposed": lambda d: d.transpose("feature", "draw", "chain"),
    "reordered": lambda d: d.sel(feature=["w", "u", "v"], chain=[2, 0, 1]),
    "unlabelled": lambda d: d.drop_vars(["feature", "chain", "draw"]),
    "default dims": lambda d: (
        d.assign_coords(feature=range(3)).rename(feature="b_dim_0").isel(b_dim_0=[2, 0, 1])
    ),
    "lazy": lambda d: d.chunk({"draw": 2}),
    "extra variables": lambda d: d.assign(other=d["sigma"] * np.nan),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_answer_of_the_usual_one(layout):
    mix = pp.mixture(LAYOUTS[layout](DRAWS), MODEL)
    xr.testing.assert_identical(mix.logp(Y), MIX.logp(Y))
    xr.testing.assert_identical(mix.draw(3, random_seed=0), MIX.draw(3, random_seed=0))


@pytest.mark.parametrize(
    ("selection", "keep"),
    [
        ({"chain": 1}, slice(4, 8)),
        ({"draw": slice(None, None, 2)}, slice(0, 12, 2)),
        ({"chain": 0, "draw": 1}, [1]),
    ],
)
def test_parts_of_a_trace(selection, keep):
    np.testing.assert_allclose(
        pp.mixture(DRAWS.isel(selection), MODEL).logp(Y), exact(Y, keep=keep)
    )


@given(st.lists(st.integers(0, 3), min_size=12, max_size=12).filter(any))
def test_whole_weights_repeat_draws(counts):
    keep = np.repeat(np.arange(12), counts)
    weights = xr.DataArray(np.reshape(counts, (3, 4)), dims=("chain", "draw")).T
    repeated = posterior(MODEL, b=B[keep], sigma=SIGMA[keep])
    for build in (pp.mixture, pp.extended_plugin):
        ours, theirs = build(DRAWS, MODEL, weights=weights), build(repeated, MODEL)
        np.testing.assert_allclose(ours.logcdf(Y), theirs.logcdf(Y), rtol=1e-9)
        np.testing.assert_allclose(ours.var(), theirs.var())


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (DRAWS.drop_vars("sigma"), "no draws of 'sigma'"),
        (DRAWS.isel(feature=[0, 1]), "labels of 'b'"),
        (DRAWS.isel(feature=0), "'b' has shape"),
        (DRAWS.drop_vars("feature").isel(feature=[0, 1]), "'b' has shape"),
        (DRAWS.assign(b=DRAWS["b"].where(DRAWS["draw"] > 0)), "'b' has 9 values that are NaN"),
        (DRAWS.assign(sigma=DRAWS["sigma"] - 0.9), "sigma > 0.*'sigma'"),
        (DRAWS.isel(draw=[]), "no draws"),
        (as_trace(prior=DRAWS), "posterior group"),
        ({"b": B}, "posterior group"),
    ],
)
def test_bad_traces(trace, message):
    for build in (pp.mixture, pp.extended_plugin, pp.plugin):
        with pytest.raises(pp.PredictiveError, match=message):
            build(trace, MODEL)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pp.mixture(DRAWS), "with model"),
        (lambda: pp.mixture(DRAWS, MODEL, var_name="b"), "not an observed"),
        (lambda: pp.mixture(DRAWS, MODEL, event_dims="feature"), "event_dims"),
        (lambda: pp.mixture(DRAWS, MODEL, weights=-np.ones(12)), "non-negative"),
        (lambda: pp.mixture(DRAWS, MODEL, weights=np.ones((4, 3))), "shape"),
        (lambda: pp.plugin(DRAWS, MODEL, point="median"), "point must be"),
        (lambda: pp.truth({"b": [1, 2, 3]}, MODEL), "sigma"),
        (lambda: pp.truth({"b": [1, 2], "sigma": 1}, MODEL), "'b' has shape"),
        (lambda: pp.truth({"b": [1, 2, 3], "sigma": 1, "sd": 1}, MODEL), "no variables"),
        (lambda: MIX.at({"X": X[:, :2]}), "axis 1 must keep"),
        (lambda: MIX.at({"X": X[0]}), "needs 2 dims"),
        (lambda: MIX.at({"X": np.where(X > 1, np.nan, X)}), "missing or infinite"),
        (lambda: MIX.at({"X": pd.DataFrame(X, columns=["u", "v", "z"])}), "labels"),
        (lambda: MIX.at({"X": X[:2]}, coords={"row": ["only"]}), "Inconsistent row counts"),
        (lambda: MIX.at(X), "map container names"),
        (lambda: MIX.at(coords={"nowhere": [1]}), "nowhere"),
        (lambda: MIX.logp(Y[:3]), "length 3 along 'row'"),
        (lambda: MIX.logp(["a"] * 5), "numbers"),
        (lambda: MIX.logp(xr.DataArray([0.0], {"row": ["z"]})), "'z'"),
        (lambda: MIX.quantile(1.5), "probability"),
        (lambda: MIX.interval(95), "ci_prob"),
        (lambda: MIX.draw(-1), "whole number"),
        (lambda: MIX.params, "extended_plugin"),
        (lambda: pp.mixture(DRAWS, MODEL, event_dims="row").cdf(Y), "scalar outcome"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(pp.PredictiveError, match=message):
        call()


def test_new_data_out_of_the_models_range_is_refused():
    with pm.Model() as model:
        x, n = pm.Data("x", [1.0, 2.0]), pm.Data("n", [3, 3])
        pm.Binomial("y", n, pm.Normal("b") * pm.math.sqrt(x), observed=[1, 2])
    mix = pp.mixture(posterior(b=[0.1, 0.2]), model)
    for x, n, message in [
        ([49.0], [3], "p <= 1"),
        ([-1.0], [3], "p <= 1"),
        ([1.0], [2.5], "n in 0, 1"),
    ]:
        with pytest.raises(pp.PredictiveError, match=message):
            mix.at({"x": x, "n": n})
    with pytest.raises(pp.PredictiveError, match="Inconsistent row counts.*'x'"):
        mix.at({"x": [1.0], "n": [3, 3, 3]})


NEW = RNG.normal(size=(4, 3)).astype("float32").astype(float)
FRAME = pd.DataFrame(NEW, columns=FEATURES, index=[9, 3, 7, 1])


@pytest.mark.parametrize(
    "held",
    [
        NEW.tolist(),
        np.asfortranarray(NEW),
        NEW.astype("float32"),
        NEW.astype(object),
        np.ma.masked_invalid(NEW),
        FRAME[["w", "u", "v"]].assign(spare="text"),
        FRAME.convert_dtypes(),
        pd.DataFrame(NEW),
        xr.DataArray(NEW.T[::-1], {"feature": FEATURES[::-1]}, ("feature", "row")),
    ],
)
def test_data_as_users_hold_it(held):
    found = MIX.at({"X": held}).logp(pd.Series(Y[:4], index=[4, 3, 2, 1]))
    np.testing.assert_allclose(found, exact(Y[:4], NEW))
    assert found.dims == ("row",) and "row" not in found.coords


def test_values_broadcast_and_align():
    assert MIX.logp(Y)["row"].values.tolist() == ROWS
    grid = np.linspace(-1, 1, 5)
    table = MIX.logp(grid[:, None])
    np.testing.assert_allclose(table, [exact(y) for y in grid])
    named = MIX.logp(xr.DataArray(grid, {"level": grid}))
    assert named.dims == ("level", "row")
    np.testing.assert_array_equal(named, table)
    picked = MIX.logp(xr.DataArray(Y[[3, 0]], {"row": ["d", "a"]}))
    xr.testing.assert_allclose(picked, MIX.logp(Y).sel(row=["d", "a"]))
    np.testing.assert_allclose(MIX.at({"X": X[:1]}).logp(grid), exact(grid, X[:1]))
    edge = np.array([np.nan, np.inf, -np.inf, 0, 0])
    np.testing.assert_allclose(MIX.logp(edge), [np.nan, -np.inf, -np.inf, *exact(0)[3:]])
    np.testing.assert_allclose(MIX.cdf(edge)[:3], [np.nan, 1, 0])


def test_no_rows():
    for build in (pp.mixture, pp.extended_plugin):
        empty = build(DRAWS, MODEL).at({"X": np.zeros((0, 3))})
        assert empty.logp([]).shape == empty.mean().shape == empty.quantile(0.5).shape == (0,)
        assert empty.draw(2).shape == (2, 0)


def test_batch_dims_come_from_the_graph():
    def dims(mean):
        with pm.Model(coords={"row": range(2), "part": range(3)}) as model:
            pm.Normal("y", mean(pm.Normal("a")), 1, observed=np.zeros((2, 3)), dims=("row", "part"))
        return pp.truth({"a": 0}, model).mean().dims

    assert dims(lambda a: a) == ()
    assert dims(lambda a: a * np.ones(3)) == ("part",)
    assert dims(lambda a: a * pm.Data("x", np.zeros(2))[:, None]) == ("row",)
    assert dims(lambda a: a * pm.math.ones((2, 3))) == ("row", "part")
    assert MIX.at({"X": X[:1]}).mean().shape == (1,)


@pytest.mark.parametrize("likelihood", [pm.Normal, pm.Laplace])
@pytest.mark.parametrize("event_dims", ["row", "part", ("part", "row")])
def test_event_dims(likelihood, event_dims):
    y, a = RNG.normal(size=(4, 3)), RNG.normal(size=(6, 3))
    with pm.Model(coords={"row": range(4), "part": FEATURES}) as model:
        likelihood("y", pm.Normal("a", dims="part"), 1, observed=y, dims=("row", "part"))
    joint = pp.mixture(posterior(model, a=a), model, event_dims=event_dims)
    terms = (stats.norm if likelihood is pm.Normal else stats.laplace).logpdf(y, a[:, None])
    axes = {"row": 1, "part": 2}.get(event_dims, (1, 2))
    np.testing.assert_allclose(joint.logp(y), log_mean_exp(terms.sum(axes)))
    assert joint.draw(2).shape == ((2, 3) if event_dims == "part" else (2, 4, 3))
    assert joint.mean().shape == joint.quantile(0.5).shape == joint.draw(2).shape[1:]


def test_tails_quantiles_and_intervals():
    from arviz import rcParams

    z = (60 - B @ X.T) / SIGMA[:, None]
    np.testing.assert_allclose(MIX.logccdf(60), log_mean_exp(special.log_ndtr(-z)), rtol=1e-12)
    np.testing.assert_allclose(MIX.logcdf(15), -MIX.sf(15), rtol=1e-9)
    levels = [1e-200, 0.01, 0.5]
    found = MIX.quantile(levels)
    assert found.dims == ("quantile", "row") and found["quantile"].values.tolist() == levels
    np.testing.assert_allclose(MIX.cdf(found), np.tile(levels, (5, 1)).T, rtol=1e-8)
    np.testing.assert_allclose(MIX.cdf(MIX.interval()).diff("quantile"), rcParams["stats.ci_prob"])


def test_chained_moves():
    moved = MIX.at({"X": NEW}, coords={"row": list("wxyz")})
    assert moved.mean()["row"].values.tolist() == list("wxyz")
    np.testing.assert_allclose(moved.at({"X": X[:2]}).logp(0), exact(0, X[:2]))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(moved)).logp(0), exact(0, NEW))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") * pm.Data("x", Y) * pm.Data("z", Y), 1, observed=Y)
    with pytest.raises(pp.PredictiveError, match="not for 'z'"):
        pp.truth({"a": 1}, model).at({"x": [1.0], "z": [2.0]}).at({"x": [3.0]})


def test_threads_may_share_a_predictive():
    tables = [RNG.normal(size=(n, 3)) for n in (1, 50_000, 7, 60_000) * 4]
    with ThreadPoolExecutor(4) as pool:
        for table, found in zip(
            tables, pool.map(lambda t: MIX.at({"X": t}).logp(0), tables), strict=True
        ):
            np.testing.assert_allclose(found, exact(0, table))


def test_thread_limits_are_respected_and_an_interrupt_stops_the_work():
    threads, done = set(), []
    with threadpool_limits(1), workers(parallel=True) as team:
        team.each(lambda _: threads.add(threading.get_ident()), range(1000), 1)
    assert threads == {threading.get_ident()}

    def work(k):
        done.append(k)
        if k == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), workers(parallel=True) as team:
        team.each(work, range(10**6), 1)
    assert len(done) < 10**6


@pytest.mark.parametrize("build", [pp.mixture, pp.extended_plugin])
def test_working_memory_stays_small(build):
    draws = posterior(MODEL, b=RNG.normal(size=(4000, 3)), sigma=RNG.gamma(9, 0.1, 4000))
    predictive, table = build(draws, MODEL), RNG.normal(size=(100_000, 3))
    predictive.at({"X": table[:3000]}).logp(0)
    tracemalloc.start()
    predictive.at({"X": table}).logp(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The whole draws x rows array would take 3200 MB.
    assert peak < 48e6


def test_nbytes_counts_only_what_the_outcome_needs():
    assert MIX.nbytes == B.nbytes + SIGMA.nbytes
    assert pp.plugin(DRAWS, MODEL, point="mean").nbytes == 32
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("sigma", pm.HalfNormal("spare"), 1), observed=[1, 2])
    assert pp.mixture(DRAWS, model).nbytes == SIGMA.nbytes
    assert pp.extended_plugin(DRAWS, model).nbytes == 8


def student():
    with pm.Model() as model:
        pm.StudentT("y", 4, mu=pm.Data("X", X) @ pm.Normal("b", shape=3), observed=Y)
    return pp.mixture(posterior(b=B), model)


@pytest.mark.parametrize(
    "build",
    [
        lambda: MIX,
        lambda: pp.extended_plugin(DRAWS, MODEL),
        student,
        lambda: pp.mixture(DRAWS, MODEL, event_dims="row"),
    ],
)
def test_dist_works_inside_another_model(build):
    predictive = build()
    with pm.Model() as other:
        z = other.register_rv(predictive.dist(), "z")
    value = other.rvs_to_values[z]
    logp = other.logp(sum=False)[0]
    np.testing.assert_allclose(evaluate(logp, [value], [[Y]])[0], predictive.logp(Y), atol=1e-7)
    slope = evaluate(pytensor.grad(logp.sum(), value), [value], [[Y]])[0]
    rises = [(predictive.logp(Y + h) - predictive.logp(Y - h)).sum() for h in 1e-5 * np.eye(5)]
    np.testing.assert_allclose(slope, np.array(rises) / 2e-5, atol=1e-5)
    draws = pm.draw(predictive.dist(), 1000, random_seed=0, mode="FAST_COMPILE")
    assert (abs(draws.mean(0) - predictive.mean()) < 4 * predictive.std() / np.sqrt(1000)).all()


def test_a_latent_without_dims_follows_the_labels_of_its_data():
    with pm.Model(coords={"feature": FEATURES}) as model:
        mu = pm.Data("X", X, dims=("row", "feature")) @ pm.Normal("b", shape=3)
        pm.Normal("y", mu, 1, observed=Y)
    moved = pp.truth({"b": B[0]}, model).at({"X": NEW[:, ::-1]}, coords={"feature": FEATURES[::-1]})
    np.testing.assert_allclose(moved.mean(), NEW @ B[0])
