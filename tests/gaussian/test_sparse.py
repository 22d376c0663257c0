from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, special, stats

import pymc_predictive as pp
from pymc_predictive import gaussian
from pymc_predictive.gaussian.thresholds import Threshold

GIVEN = dict(sparsity=0.01, sigma_past=2.0, sigma_future=1.0)


def test_reference_risks(reference):
    for rule, share, r, *expected in reference["sparse_risk"]["rows"]:
        if rule == "grid":
            continue
        given = dict(rule=rule, sigma_past=3, sigma_future=3 * r**0.5)
        found = gaussian.sparse_risk([0, -6], sparsity=share, **given)
        np.testing.assert_allclose(found, expected[:2], rtol=5e-6)
        n = round(5 / share)
        worst = gaussian.worst_sparse_risk(n, 5, **given)
        assert worst["risk"] == pytest.approx((n - 5) * expected[0] + 5 * expected[2], rel=5e-6)
        peak = gaussian.sparse_risk(worst["theta"], sparsity=share, **given)
        assert peak == pytest.approx(expected[2], rel=5e-6)


@pytest.mark.parametrize(("share", "r", "theta"), [(0.01, 1, 0), (1e-4, 1, 2), (0.01, 400, 3)])
def test_a_cluster_of_one_pair_against_a_double_integral(share, r, theta):
    level = np.sqrt(-2 * np.log(share))
    atoms = level * np.sqrt(r / (1 + r)) * np.array([0, 1, -1])
    y = theta + np.sqrt(r) * np.linspace(-10, 10, 801)
    truth = stats.norm.pdf(y, theta, r**0.5)

    def loss(x):
        weights = [1 - share, share / 2, share / 2] * stats.norm.pdf(x[:, None], atoms)
        mixed = weights @ stats.norm.pdf(y, atoms[:, None], r**0.5) / weights.sum(1)[:, None]
        wide = stats.norm.pdf(y, x[:, None], (1 + r) ** 0.5)
        density = np.where(abs(x[:, None]) > level, wide, mixed)
        return np.trapezoid(truth * np.log(truth / density), y) * stats.norm.pdf(x, theta)

    pieces = pairwise([-12, -level, level, 12])
    expected = sum(integrate.fixed_quad(loss, *ends, n=80)[0] for ends in pieces)
    found = gaussian.sparse_risk(theta, sparsity=share, sigma_past=1, sigma_future=r**0.5)
    assert found == pytest.approx(expected, rel=1e-9)


def test_reference_risks_of_a_grid_prior_without_a_threshold(reference):
    for _, share, r, *expected in (x for x in reference["sparse_risk"]["rows"] if x[0] == "grid"):
        v, j = r / (1 + r), np.arange(1, 25)
        side = j * np.sqrt(-2 * v * np.log(share))
        mass = np.log(share / 2 * (1 - share**v)) + v * (j - 1) * np.log(share)
        rule = Threshold(r, 20.0, 1 + r, np.r_[0, side, -side], np.r_[np.log1p(-share), mass, mass])
        np.testing.assert_allclose(rule.risk(np.array([0.0, 2.0])), expected[:2], rtol=5e-6)
        assert rule.risk(np.linspace(0, 6, 601)).max() == pytest.approx(expected[2], rel=1e-4)


def test_the_cluster_rule_is_a_product_of_mixtures():
    x, y = np.array([0.0, -3.0, 5.9, 6.2]), np.array([60.0, -2.0, 4.0, 7.0])
    level = np.sqrt(2 * np.log(100))
    side = level * np.sqrt(0.2) * 1.5 ** np.arange(9)
    side = side[side <= level + np.sqrt(2 * np.log(side[0]))]
    atoms = 2 * np.r_[0, side, -side]
    prior = np.where(atoms == 0, 0.99, 0.005 / len(side))
    weights = special.softmax(np.log(prior) + stats.norm.logpdf(x[:3, None], atoms, 2), axis=1)
    below = special.logsumexp(stats.norm.logpdf(y[:3, None], atoms), b=weights, axis=1)

    found = gaussian.sparse(x, **GIVEN)
    assert found.logp(y) == pytest.approx(
        below.sum() + stats.norm.logpdf(7, 6.2, 5**0.5), rel=1e-12
    )
    np.testing.assert_allclose(found.mean(), [*weights @ atoms, 6.2], atol=1e-14)
    quantile = found.quantile(0.999).values
    np.testing.assert_allclose(
        np.sum(weights * stats.norm.cdf(quantile[:3, None], atoms), 1), 0.999
    )


@pytest.mark.parametrize("rule", ["plugin", "gaussian", "cluster"])
def test_the_exact_risk_is_the_predictives_mean_loss(rule):
    rng, n = np.random.default_rng(0), 20_000
    y = rng.normal(5.0, 1.0, n)
    found = gaussian.sparse(rng.normal(5.0, 2.0, n), **GIVEN, rule=rule)
    loss = (stats.norm.logpdf(y, 5.0).sum() - found.logp(y)) / n
    # One coordinate's log ratio has a standard deviation below 7.
    assert abs(loss - gaussian.sparse_risk(5.0, **GIVEN, rule=rule)) < 3 * 7 / np.sqrt(n)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(sparsity=0), "between 0 and 1"),
        (dict(sparsity=5), "between 0 and 1"),
        (dict(rule="soft"), "one of"),
        (dict(sigma_past=0), "positive"),
        (dict(sigma_future=1e-3), "atoms"),
    ],
)
def test_refusals(change, message):
    for function in (gaussian.sparse, gaussian.sparse_risk):
        with pytest.raises(pp.PredictiveError, match=message):
            function([0.0, 1.0], **GIVEN | change)
