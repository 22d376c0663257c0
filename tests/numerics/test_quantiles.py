import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.quantiles import quantile
from tests.numerics.scipy_laws import CASES, MODES, ROW, Mixture, posterior


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CASES)
def test_the_cdf_crosses_q_at_the_quantile(name, mode):
    laws = CASES[name](tails=mode)
    q = np.array([[0.003, 0.1, 0.37, 0.9, 0.995]])
    y = quantile(laws, ROW, q)
    if laws.discrete:
        before, after = y - 1, y
    else:
        with np.errstate(all="ignore"):
            scale = np.minimum(q, 1 - q) / np.exp(laws.logp(ROW, y))
        margin = (1e-9 if mode == "none" else 1e-11) * scale + 2 * np.spacing(np.abs(y))
        before, after = y - margin, y + margin
    assert (laws.true_tail(before, False) < np.log(q)).all()
    assert (laws.true_tail(after, False) >= np.log(q)).all()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "law",
    [
        stats.norm(),
        stats.cauchy(),
        stats.gamma(3),
        stats.gamma(0.01),
        stats.levy(),
        stats.gumbel_l(),
    ],
    ids=lambda law: law.dist.name,
)
def test_extreme_levels(law, mode):
    q = np.array([[1e-300, 1e-20, 1 - 1e-16]])
    expected = [[*law.ppf(q[0, :2]), law.isf(1 - q[0, 2])]]
    assert_allclose(quantile(Mixture(law, tails=mode), ROW, q), expected, rtol=1e-10)


@pytest.mark.parametrize(
    "name", ["normal", "cauchy", "gamma 0.01", "beta", "censored", "poisson", "binomial"]
)
def test_zero_and_one_give_the_bounds_and_nan_stays(name):
    laws = CASES[name]()
    assert_array_equal(quantile(laws, ROW, np.array([[0, 1, np.nan]])), [[*laws.support, np.nan]])


@pytest.mark.parametrize("name", ["loose bounds", "loose counts"])
def test_zero_and_one_see_through_loose_bounds(name):
    laws = CASES[name]()
    assert_allclose(quantile(laws, ROW, np.array([[0, 1.0]])), [laws.support], rtol=1e-12)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("law", [stats.poisson(5), stats.binom(10, 0.5), stats.geom(0.5)])
def test_discrete_ties_go_to_the_lower_value(law, mode):
    k = np.arange(1.0, 10)[None]
    assert_array_equal(quantile(Mixture(law, tails=mode), ROW, law.cdf(k)), k)
    assert_array_equal(quantile(Mixture(law, tails=mode), ROW, law.cdf(k) + 1e-9), k + 1)


@pytest.mark.parametrize("second", [(2, 3), (1.5, 100), (50, 0.1)])
def test_a_level_on_a_gap_gives_its_near_side(second):
    laws = Mixture(stats.uniform(0, 1), stats.uniform(*second))
    assert quantile(laws, ROW, np.array([[0.5]])) == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize("mode", MODES)
def test_atoms_are_hit_exactly(mode):
    q = np.array([[1e-9, 0.16, 0.985, 1 - 1e-9]])
    assert_array_equal(quantile(CASES["censored"](tails=mode), ROW, q), [[-1, -1, 2, 2]])
    assert quantile(CASES["hurdle"](tails=mode), ROW, np.array([[0.3]])) == 0


def test_huge_counts_take_few_evaluations():
    laws, q = Mixture(stats.poisson(1e9)), np.array([[0.001, 0.03, 0.5, 0.97, 0.999]])
    y = quantile(laws, ROW, q)
    assert ((special.pdtr(y - 1, 1e9) < q) & (q <= special.pdtr(y, 1e9))).all()
    assert laws.evaluations <= 2 * 2 * q.size


def test_a_posterior_mixture_takes_at_most_three_steps():
    laws, rows = posterior(rows=5), np.array([4, 0, 2, 2, 1])
    q = np.random.default_rng(0).uniform(size=(5, 6))
    y = quantile(laws, rows, q)
    assert laws.evaluations <= 2 * 3 * q.size
    assert_allclose(np.exp(laws.log_tail(rows, y, False)), q, rtol=1e-12)


def test_more_rows_than_a_chunk():
    q = np.random.default_rng(0).uniform(size=(5000, 2))
    y = quantile(CASES["normal"](), np.arange(5000), q)
    assert_allclose(y, stats.norm(1, 2).ppf(q), atol=1e-11)


def test_a_nan_cdf_is_refused():
    laws = CASES["normal"]()
    laws.true_tail = lambda y, upper: y * np.nan
    with pytest.raises(PredictiveError, match="cdf is NaN"):
        quantile(laws, ROW, np.array([[0.3]]))
