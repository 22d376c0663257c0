"""Parameter maps of many shapes agree with PyTensor, at the training rows and at new ones."""

import pickle

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py

import pymc_predictive as pp
from pymc_predictive.program import evaluator
from tests.helpers import posterior, pymc_by_draw

RNG = np.random.default_rng(0)
DRAWS = posterior(a=RNG.normal(size=5), b=RNG.normal(size=(5, 3)), B=RNG.normal(size=(5, 3, 3)))


@wrap_py(itypes=[pt.dscalar, pt.dvector], otypes=[pt.dvector])
def python_function(a, x):
    return np.sin(a * x)


def adstock(x, rate):
    lagged = [pt.concatenate([pt.zeros(k), x[: x.shape[0] - k]]) for k in range(3)]
    return sum(rate**k * part for k, part in enumerate(lagged))


def recurrence(x, rate):
    found = pytensor.scan(
        lambda now, before, r: now + r * before,
        x,
        pt.zeros((), "float64"),
        rate,
        return_updates=False,
    )
    return found


MAPS = {
    "dot": lambda a, b, B, X, g: a + pt.dot(X, b),
    "matmul": lambda a, b, B, X, g: (X @ B) @ b,
    "sum of products": lambda a, b, B, X, g: (X * B[g]).sum(-1),
    "einsum": lambda a, b, B, X, g: pt.einsum("ij,jk,ik->i", X, B, X),
    "groups": lambda a, b, B, X, g: b[g] + B[g, 1] * X[:, 0] + B[2, g],
    "two indexes": lambda a, b, B, X, g: B[g, 2 - g],
    "indexes apart": lambda a, b, B, X, g: (B[:, :, None] * b)[g, :, g].sum(1),
    "row pick": lambda a, b, B, X, g: (X * b)[pt.arange(X.shape[0]), g],
    "take along": lambda a, b, B, X, g: pt.take_along_axis(X * b, g[:, None], 1)[:, 0],
    "index by a latent": lambda a, b, B, X, g: X[:, pt.argmax(b)] + pt.sort(b)[0],
    "slices": lambda a, b, B, X, g: X[:, 1:] @ b[::-2] + X[:, -1],
    "slice that broadcasts": lambda a, b, B, X, g: b[:1] * X[:, 0] + (X * (b - b[1:2])).sum(1),
    "set": lambda a, b, B, X, g: pt.set_subtensor((X * a)[:, 0], b[g]) @ b,
    "increment": lambda a, b, B, X, g: pt.inc_subtensor(b[[0, 0, 2]], B[0])[g],
    "stack": lambda a, b, B, X, g: pt.stack([pt.ones_like(X[:, 0]), X[:, 1], a * X[:, 2]], 1) @ b,
    "reference level": lambda a, b, B, X, g: pt.concatenate([[0], b[1:]])[g],
    "zeros": lambda a, b, B, X, g: pt.zeros(7) + a + X[:, 0],
    "reshape": lambda a, b, B, X, g: (
        (X[:, 0].reshape((-1, 1)) * B.flatten()).reshape((X.shape[0], 3, 3)).max((1, 2))
    ),
    "softmax": lambda a, b, B, X, g: (
        pm.math.softmax(X @ B, axis=1)[:, 0] + pm.math.logsumexp(X * b, axis=1, keepdims=False)
    ),
    "switch": lambda a, b, B, X, g: (
        pt.switch((X[:, 0] > a) & ~pt.eq(g, 1), b[0], b[1]) + (X[:, 1] < 0) * a
    ),
    "links": lambda a, b, B, X, g: (
        pm.math.invprobit(X @ b) + pt.softplus(X @ b) + pt.clip(a * X[:, 0], -0.5, 0.5)
    ),
    "linear algebra": lambda a, b, B, X, g: (
        X @ pt.linalg.solve(B, b)
        + X @ pt.linalg.cholesky(B @ B.T + pt.diag(b**2))[:, 0]
        + pt.linalg.det(B)
    ),
    "cumsum": lambda a, b, B, X, g: pt.cumsum(pt.exp(a * X[:, 0])),
    "trend": lambda a, b, B, X, g: a * pt.arange(X.shape[0]) / X.shape[0],
    "adstock": lambda a, b, B, X, g: adstock(X[:, 0], pm.math.sigmoid(a)),
    "scan": lambda a, b, B, X, g: recurrence(X[:, 0], pm.math.sigmoid(a)),
    "python function": lambda a, b, B, X, g: python_function(a, X[:, 0]),
    "interpolation": lambda a, b, B, X, g: pt.interp(X[:, 0], np.array([-1.0, 0, 1]), b),
    "deep": lambda a, b, B, X, g: sum((pt.sin(a + k) * X[:, 0] for k in range(400)), 0),
}


@pytest.mark.parametrize("name", MAPS)
def test_mean_agrees_with_pytensor(name, monkeypatch):
    with pm.Model() as model:
        X = pm.Data("X", RNG.normal(size=(7, 3)))
        g = pm.Data("g", RNG.integers(3, size=7))
        mu = MAPS[name](pm.Normal("a"), pm.Normal("b", shape=3), pm.Normal("B", shape=(3, 3)), X, g)
        pm.Normal("y", mu, 1, observed=np.zeros(7))
    mix = pp.mixture(DRAWS, model)
    np.testing.assert_allclose(mix.mean(), pymc_by_draw(model, DRAWS, mu).mean(0), atol=1e-9)

    # As many rows as draws, which is where a misplaced axis would go unnoticed.
    count = 7 if name == "zeros" else 5
    new = {"X": RNG.normal(size=(count, 3)), "g": RNG.integers(3, size=count)}
    pm.set_data(new, model=model)
    used = {
        k: v for k, v in new.items() if model[k] in set(pytensor.graph.traversal.ancestors([mu]))
    }
    expected = pymc_by_draw(model, DRAWS, mu)
    np.testing.assert_allclose(mix.at(used).mean(), expected.mean(0), atol=1e-9)
    monkeypatch.setattr(evaluator, "_TILE", 1)
    monkeypatch.setattr(evaluator, "_GEMM_ROWS", 1)
    monkeypatch.setattr(evaluator, "_BLOCK", 20)
    copy = mix if name in ("python function", "scan") else pickle.loads(pickle.dumps(mix))
    np.testing.assert_allclose(copy.at(used).var(), expected.var(0) + 1, atol=1e-8)


COVARIANCES = {
    "spike": (True, lambda s, u, W, d: s * pt.outer(u, u) + pt.eye(6)),
    "spike by broadcasting": (True, lambda s, u, W, d: np.eye(6) + u[:, None] * u * s),
    "normalised spike": (
        True,
        lambda s, u, W, d: pt.eye(6) * 2 + s * pt.outer(u, u) / (u**2).sum(),
    ),
    "factors": (True, lambda s, u, W, d: W @ W.T + pt.diag(d)),
    "scaled factors": (
        True,
        lambda s, u, W, d: pt.dot(W * d[:2], W.T) + s**2 * pt.eye(6) + pt.outer(u, u),
    ),
    "factors around a diagonal": (True, lambda s, u, W, d: W @ pt.diag(d[:2]) @ W.T + pt.diag(d)),
    "negative spike": (False, lambda s, u, W, d: pt.eye(6) - 0.01 * s * pt.outer(u, u)),
    "tiny jitter": (
        False,
        lambda s, u, W, d: (
            pt.concatenate([W, pt.diag(d)], 1) @ pt.concatenate([W, pt.diag(d)], 1).T
            + 1e-12 * pt.eye(6)
        ),
    ),
    "dense": (False, lambda s, u, W, d: pt.outer(u, u) + (np.eye(6) + 0.5)),
}


@pytest.mark.parametrize("name", COVARIANCES)
def test_low_rank_covariances_are_recognised_and_right(name):
    from scipy import stats

    from pymc_predictive.predictive.core import state_of
    from tests.helpers import log_mean_exp

    recognised, formula = COVARIANCES[name]
    y = 1e6 + RNG.normal(size=(4, 6))
    with pm.Model() as model:
        u = pm.Normal("u", shape=6)
        cov = formula(
            pm.HalfNormal("s"), u, pm.Normal("W", shape=(6, 2)), pm.HalfNormal("d", shape=6)
        )
        pm.MvNormal("y", 1e6 + u, cov, observed=y)
    draws = posterior(
        s=RNG.gamma(3, size=6),
        u=RNG.normal(size=(6, 6)),
        W=RNG.normal(size=(6, 6, 2)),
        d=RNG.gamma(3, size=(6, 6)),
    )
    covs, means = pymc_by_draw(model, draws, cov), draws["u"].values[0] + 1e6
    mix = pp.mixture(draws, model)
    assert (state_of(mix).pmap.law.family.name == "LowRankNormal") == recognised
    terms = [stats.multivariate_normal(m, c).logpdf(y) for m, c in zip(means, covs, strict=True)]
    np.testing.assert_allclose(mix.logp(y), log_mean_exp(terms), atol=1e-8)
    expected = covs.mean(0) + np.cov(means.T, bias=True)
    np.testing.assert_allclose(pp.extended_plugin(draws, model).params["cov"], expected, atol=1e-8)


@pytest.mark.parametrize(
    "link",
    [pm.math.sigmoid, lambda x: 1 / (1 + pt.exp(-x)), lambda x: pt.exp(x) / (1 + pt.exp(x))],
)
def test_saturated_links_stay_finite(link):
    with pm.Model() as model:
        pm.Bernoulli("y", link(pm.Flat("a") * pm.Data("x", [-1.0, 1.0])), observed=[0, 1])
    mix = pp.mixture(posterior(a=[800.0, 900.0]), model)
    np.testing.assert_allclose(mix.logp([1, 0]), -800 - np.log(2))
