import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pymc_predictive import families
from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.divergence import kl
from pymc_predictive.families.independent import Independent
from tests.families.oracle import arrays, each, quadrature
from tests.families.records import BY_NAME, TARGETS

WEIGHTS = np.array([0.5, 0.2, 0.3])
every_restriction = pytest.mark.parametrize(
    ("record", "family"),
    [
        pytest.param(
            record,
            record.family(**{name: record.member(0)[name] for name in names}),
            id="-".join([record.name, *names]),
        )
        for record in TARGETS
        for names in [(), *zip(record.fixable), tuple(record.values)]
    ],
)


def assert_same(actual, expected, rtol=1e-10):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert_allclose(actual[name], value, rtol, 1e-13, err_msg=name)


def mean_statistic(family, record, member):
    y, mass = quadrature(record, member)
    return mass @ family.statistic(y, **member)


@every_restriction
def test_coordinates(record, family):
    params, structural = record.member(0), record.structural
    theta, eta = family.natural(**params), family.expectation(**params)
    assert_allclose(eta, mean_statistic(family, record, params), 1e-8, 1e-12)
    assert_same(family.from_expectation(eta, **structural), params)
    steps = 1e-6 * np.eye(len(theta))
    up, down = (family.log_normalizer(theta + step, **structural) for step in (steps, -steps))
    assert_allclose((up - down) / 2e-6, eta, 1e-6, 1e-8)


@every_restriction
def test_density_ratios_are_linear_in_the_statistic(record, family):
    y = quadrature(record, record.member(0))[0]

    def log_base_measure(params):
        theta = family.natural(**params)
        psi = family.log_normalizer(theta, **record.structural)
        return family.logp(y, **params) - family.statistic(y, **params) @ theta + psi

    other = record.member(1) | dict(family.fixed)
    assert_allclose(log_base_measure(other), log_base_measure(record.member(0)), 1e-9, 1e-9)


@every_restriction
def test_projection_matches_eta_and_minimises_kl(record, family):
    source = record.family()
    best = family.project(source, record.draws, WEIGHTS)
    eta = WEIGHTS @ [mean_statistic(family, record, record.member(i)) for i in range(3)]
    assert_allclose(family.expectation(**best), eta, 1e-8, 1e-12)
    assert all(np.array_equal(best[name], value) for name, value in family.fixed.items())

    def risk(params):
        return WEIGHTS @ kl(source, record.draws, family, params)

    rival = record.member(1) | dict(family.fixed)
    assert_allclose(risk(rival), risk(best) + kl(family, best, family, rival), 1e-11)


@every_restriction
def test_projection_is_associative(record, family):
    source, draws = record.family(), record.draws
    head = family.project(source, draws, np.array([5, 2, 0]) / 7)
    tail = family.project(source, {name: x[-1:] for name, x in draws.items()}, [1.0])
    blocks = {name: np.stack([head[name], tail[name]]) for name in head}
    assert_same(family.project(family, blocks, [0.7, 0.3]), family.project(source, draws, WEIGHTS))


@every_restriction
def test_rows_are_projected_separately(record, family):
    source, (first, *_) = record.family(), record.family().free
    # The first free parameter varies by row and draw; the others by draw alone.
    tile = {name: x[:, None] for name, x in record.draws.items()}
    tile[first] = record.draws[first][[[0, 1], [1, 1], [2, 0]]]
    together = family.project(source, tile, WEIGHTS)
    for row in range(2):
        alone = family.project(source, record.draws | {first: tile[first][:, row]}, WEIGHTS)
        assert_same({name: x[row] for name, x in together.items()}, alone)


@pytest.mark.parametrize("section", ["families", "families_extreme"])
def test_reference_values(reference, section):
    known = {"Binomial_n10": {"n": 10}, "NegativeBinomial_alpha3": {"alpha": 3}}
    for key, case in reference[section]["cases"].items():
        structural = known.get(key, {})
        family, size = BY_NAME[key.split("_")[0]].family(), len(next(iter(case["draws"].values())))
        draws = arrays(case["draws"] | {name: [x] for name, x in structural.items()})
        found = family.project(family, draws, np.full(size, 1 / size))
        assert_same(found, case["extended"] | structural, 1e-9)


@each([BY_NAME[name] for name in ("Gamma", "Beta", "Dirichlet", "VonMises", "Wald")])
@given(exponents=st.lists(st.floats(-4, 13), min_size=3, max_size=3))
def test_a_member_is_its_own_projection_at_any_scale(record, exponents):
    scales = 10.0 ** np.array(exponents)
    values = dict(
        zip(record.values, [scales] if record.name == "Dirichlet" else scales, strict=False)
    )
    if record.name == "VonMises":
        values["mu"] = np.array(0.0)
    for names in [(), *zip(record.fixable)]:
        family = record.family(**{name: values[name] for name in names})
        draws = {name: np.stack([x, x]) for name, x in values.items()}
        assert_same(family.project(family, draws, [0.5, 0.5]), values, 1e-9)


@given(st.lists(st.floats(-3, 5), min_size=6, max_size=6))
def test_dirichlet_matches_eta_of_unlike_draws(exponents):
    family, a = families.Dirichlet(), 10.0 ** np.reshape(exponents, (2, 3))
    found = family.project(family, {"a": a}, [0.5, 0.5])
    assert_allclose(family.expectation(**found), family.expectation(a=a).mean(axis=0), 1e-9, 1e-13)


def test_concentrated_dirichlet_adds_within_and_between_variance():
    p = np.array([[0.25, 0.75], [0.25 + 2**-20, 0.75 - 2**-20]])
    found = families.Dirichlet().project(families.Dirichlet(), {"a": 2**40 * p}, [0.5, 0.5])
    spread = 2**-40 + np.sum(p.var(axis=0) / p.mean(axis=0))
    assert_allclose(found["a"], p.mean(axis=0) / spread, 1e-10)


@pytest.mark.parametrize(
    ("family", "source"),
    [
        (families.Normal(), "Gamma"),
        (families.Normal(mu=1), "Poisson"),
        (families.Normal(sigma=1), "Beta"),
        (families.HalfNormal(), "Wald"),
        (families.Exponential(), "LogNormal"),
        (families.Gamma(alpha=2), "InverseGamma"),
        (families.Poisson(), "NegativeBinomial"),
        (families.Binomial(n=20), "Binomial"),
        (families.Binomial(n=2), "Categorical"),
        (families.NegativeBinomial(alpha=2), "Geometric"),
        (families.IsotropicNormal(), "Dirichlet"),
        (families.IsotropicNormal(mu=[0, 0, 1]), "MvNormal"),
        (families.MvNormal(), "LowRankNormal"),
        (families.MvNormal(mu=0), "IsotropicNormal"),
    ],
    ids=str,
)
def test_projection_across_families_matches_eta(family, source):
    record = BY_NAME[source]
    found = family.project(record.family(), record.draws, WEIGHTS)
    eta = WEIGHTS @ [mean_statistic(family, record, record.member(i)) for i in range(3)]
    assert_allclose(family.expectation(**found), eta, 1e-8, 1e-12)


def test_products_project_to_and_from_vector_families():
    counts, mu = Independent(families.Poisson(), 1), np.array([[1.0, 4], [2, 1], [6, 3]])
    mean = WEIGHTS @ mu
    cov = np.diag(mean) + np.cov(mu.T, aweights=WEIGHTS, ddof=0)
    diagonal = Independent(families.Normal(), 1)
    marginals = {"mu": mean, "sigma": np.sqrt(np.diag(cov))}
    for family, expected in [
        (counts, {"mu": mean}),
        (diagonal, marginals),
        (families.MvNormal(), {"mu": mean, "cov": cov}),
        (families.IsotropicNormal(), {"mu": mean, "sigma": np.sqrt(np.trace(cov) / 2)}),
    ]:
        assert_same(family.project(counts, {"mu": mu}, WEIGHTS), expected)
    dense = {"mu": mean[None], "cov": cov[None]}
    assert_same(diagonal.project(families.MvNormal(), dense, [1.0]), marginals)


@pytest.mark.parametrize("family", [families.MvNormal, families.IsotropicNormal])
def test_one_number_fixes_every_coordinate_of_the_mean(family):
    record = BY_NAME["LowRankNormal"]
    assert family(mu=2).project(record.family(), record.draws, WEIGHTS)["mu"].tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("family", "source"),
    [
        ("Gamma", "LogNormal"),
        ("Normal", "VonMises"),
        ("MvNormal", "Dirichlet"),
        ("Normal", "MvNormal"),
    ],
)
def test_no_closed_form_gives_none(family, source):
    record = BY_NAME[source]
    assert BY_NAME[family].family().project(record.family(), record.draws, WEIGHTS) is None


def test_certain_outcomes_survive_rounding_and_opposite_directions_cancel():
    for family in (families.Bernoulli(), families.Geometric()):
        for excess in (2**-52, -(2**-52)):
            found = family.project(family, {"p": [1.0, 1.0]}, [0.5, 0.5 + excess])
            assert 1 - 1e-15 < found["p"] <= 1
    circle = families.VonMises()
    assert circle.project(circle, {"mu": [0, np.pi], "kappa": [2]}, [0.5, 0.5])["kappa"] == 0


def test_weightless_draws_are_ignored():
    draws = {"alpha": [3.0, 1.0], "beta": [2.0]}
    found = families.Normal().project(families.InverseGamma(), draws, [1.0, 0.0])
    assert_same(found, {"mu": 1, "sigma": 1})


@pytest.mark.parametrize(
    ("family", "source", "draws", "message"),
    [
        (families.Normal(), "InverseGamma", {"alpha": [3, 1.5], "beta": [1]}, "infinite"),
        (families.VonMises(mu=0), "VonMises", {"mu": [3], "kappa": [1]}, "out of its reach"),
        (families.Binomial(), "Poisson", {"mu": [1, 2]}, "known n"),
        (families.NegativeBinomial(), "NegativeBinomial", {"mu": [1], "alpha": [1, 2]}, "known"),
        (families.Normal(mu=[1, 2]), "Poisson", {"mu": [[1, 2, 3]]}, "broadcast"),
        (families.MvNormal(mu=[1, 2]), "Dirichlet", {"a": [[1, 2, 3]]}, "broadcast"),
    ],
)
def test_refusals(family, source, draws, message):
    with pytest.raises(PredictiveError, match=message):
        family.project(BY_NAME[source].family(), draws, [0.5, 0.5])


@pytest.mark.parametrize(
    ("name", "eta"),
    [
        ("Normal", [2, 1]),
        ("Gamma", [1, 1]),
        ("Beta", [-0.1, -0.1]),
        ("VonMises", [1, 1]),
        ("Wald", [1, 0.5]),
        ("Poisson", [-1]),
        ("Geometric", [0.5]),
        ("Categorical", [0.7, 0.7]),
        ("MvNormal", [0, 0, 1, 2, 1]),
    ],
)
def test_impossible_expectations_give_nan(name, eta):
    found = BY_NAME[name].family().from_expectation(eta)
    assert all(np.isnan(value).all() for value in found.values())
