from itertools import product

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pymc_predictive import families
from pymc_predictive.families.divergence import kl
from pymc_predictive.families.independent import Independent
from tests.families.oracle import arrays, each, quadrature, scipy_logp
from tests.families.records import BY_NAME, MEANS, RECORDS, SIMPLICES, TARGETS


@each(RECORDS)
def test_closed_form_matches_quadrature(record):
    family, p = record.family(), record.member(0)
    y, mass = quadrature(record, p)
    logs = [scipy_logp(record, y, record.member(i)) for i in range(3)]
    assert_allclose(kl(family, p, family, record.draws), (logs[0] - logs) @ mass, 1e-8)


@each(TARGETS)
def test_close_members_keep_their_digits(record):
    family, p, far = record.family(), record.member(0), record.member(1)
    q = {name: p[name] + 1e-9 * (far[name] - p[name]) for name in p}
    d_theta = family.natural(**q) - family.natural(**p)
    d_eta = family.expectation(**q) - family.expectation(**p)
    assert_allclose(kl(family, p, family, q), d_theta @ d_eta / 2, 1e-5)


def gamma_kl(a, b, c, d):
    shapes = (a - c) * mp.digamma(a) - mp.loggamma(a) + mp.loggamma(c)
    return shapes + c * mp.log(b / d) + a * (d - b) / b


def beta_kl(a, b, c, d):
    mean_logs = (a - c) * mp.digamma(a) + (b - d) * mp.digamma(b)
    return mp.log(mp.beta(c, d) / mp.beta(a, b)) + mean_logs + (c + d - a - b) * mp.digamma(a + b)


def von_mises_kl(m, a, n, b):
    length = mp.besseli(1, a) / mp.besseli(0, a)
    return mp.log(mp.besseli(0, b) / mp.besseli(0, a)) + length * (a - b * mp.cos(m - n))


def normal_kl(m, s, n, t):
    return mp.log(t / s) + (s**2 + (m - n) ** 2) / (2 * t**2) - 0.5


@pytest.mark.parametrize(
    ("name", "formula", "p", "q"),
    [
        ("Normal", normal_kl, (1e8, 0.5), (1e8 + 1e-6, 0.500001)),
        ("Normal", normal_kl, (0, 1e-30), (0, 1e30)),
        ("Gamma", gamma_kl, (1e12, 1e12), (8e11, 8.000004e11)),
        ("Gamma", gamma_kl, (1e12, 1e12), (1.000001e12, 1.000001e12)),
        ("Gamma", gamma_kl, (1e-3, 1), (1.009e-3, 1)),
        ("Gamma", gamma_kl, (14.9, 14.9), (15.1, 15.1)),
        ("Beta", beta_kl, (1e12, 3e12), (2e12, 6.00001e12)),
        ("Beta", beta_kl, (2, 1e12), (2.1, 1e12)),
        ("VonMises", von_mises_kl, (0, 1e12), (5e-7, 8e11)),
        ("VonMises", von_mises_kl, (0, 299), (0, 301)),
        ("VonMises", von_mises_kl, (0, 0), (1, 1e-6)),
    ],
)
def test_extreme_members_match_mpmath(name, formula, p, q):
    family = BY_NAME[name].family()
    with mp.workdps(60):
        expected = float(formula(*map(mp.mpf, (*p, *q))))
    p, q = (dict(zip(family.core_ndims, x, strict=True)) for x in (p, q))
    assert_allclose(kl(family, p, family, q), expected, 1e-9)


@each([record for record in RECORDS if record.edges and record.family().discrete])
def test_degenerate_members(record):
    family, edge = record.family(), arrays(record.edges[0])
    inner = record.member(0) | {name: edge[name] for name in family.structural}
    y, mass = quadrature(record, edge)
    expected = mass @ (scipy_logp(record, y, edge) - scipy_logp(record, y, inner))
    assert_allclose(kl(family, edge, family, inner), expected, 1e-12)
    assert kl(family, edge, family, edge) == 0
    assert kl(family, inner, family, edge) == np.inf


def test_every_pair_of_gaussian_forms():
    mu, sigma = np.array(MEANS[2]), np.array(SIMPLICES[0])
    forms = [(Independent(families.Normal(), 1), {"mu": mu, "sigma": sigma}, np.diag(sigma**2))]
    for i, name in enumerate(["MvNormal", "IsotropicNormal", "LowRankNormal"]):
        record = BY_NAME[name]
        forms.append((record.family(), record.member(i), record.scipy(**record.member(i)).cov))
    for (p_family, p, p_cov), (q_family, q, q_cov) in product(forms, repeat=2):
        ratio, shift = np.linalg.solve(q_cov, p_cov), p["mu"] - q["mu"]
        twice = np.trace(ratio) - 3 - np.linalg.slogdet(ratio)[1]
        twice += shift @ np.linalg.solve(q_cov, shift)
        assert_allclose(kl(p_family, p, q_family, q), twice / 2, 1e-12, 1e-14)


def test_products_add_up_their_factors():
    family = Independent(families.Exponential(), 2)
    value = kl(family, {"lam": np.ones((4, 2, 3))}, family, {"lam": np.full((2, 3), 2)})
    assert_allclose(value, np.full(4, 6 * (1 - np.log(2))))


def test_no_closed_form_gives_none():
    binomial = families.Binomial()
    assert kl(binomial, {"n": 3, "p": 0.5}, binomial, {"n": 4, "p": 0.5}) is None
    params = {"mu": 0, "sigma": 1}
    assert kl(families.Normal(), params, families.LogNormal(), params) is None
