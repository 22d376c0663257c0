import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_predictive as pp
from tests.helpers import posterior

RATES, SIZE = np.array([0.7, 2.0]), 3000
# Each case is a likelihood, an independent sampler, and the cdf just before and at a value.
CASES = {
    "continuous": (
        lambda a: pm.Normal("y", a, 1, observed=[0]),
        lambda a, rng: rng.normal(a),
        lambda y, a: 2 * [stats.norm.cdf(y, a)],
    ),
    "count": (
        lambda a: pm.Poisson("y", a, observed=[0]),
        lambda a, rng: rng.poisson(a),
        lambda y, a: [stats.poisson.cdf(y - 1, a), stats.poisson.cdf(y, a)],
    ),
    "censored": (
        lambda a: pm.Censored("y", pm.Normal.dist(a, 1), 0.5, 2, observed=[1]),
        lambda a, rng: rng.normal(a).clip(0.5, 2),
        lambda y, a: [(y > 0.5) * stats.norm.cdf(y, a), np.maximum(y == 2, stats.norm.cdf(y, a))],
    ),
    "hurdle": (
        lambda a: pm.HurdleGamma("y", 0.6, 2, a, observed=[1.0]),
        lambda a, rng: rng.gamma(2, 1 / a) * (rng.random(a.shape) < 0.6),
        lambda y, a: [p + 0.6 * stats.gamma.cdf(y * a, 2) for p in (0.4 * (y > 0), 0.4)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_pit_lies_within_the_jump_and_is_uniform(case):
    likelihood, simulate, jump = CASES[case]
    with pm.Model():
        likelihood(pm.HalfFlat("a"))
        mix = pp.mixture(posterior(a=RATES))
    rng = np.random.default_rng(0)
    y = simulate(rng.choice(RATES, SIZE), rng)
    found = mix.pit(np.r_[y, np.nan], random_seed=1).values
    before, at = np.mean([jump(y, a) for a in RATES], axis=0)
    assert np.isnan(found[-1])
    assert ((before - 1e-9 <= found[:-1]) & (found[:-1] <= at + 1e-9)).all()
    assert stats.kstest(found[:-1], "uniform").pvalue > 0.01


def test_a_joint_predictive_has_no_pit(grouped):
    with pytest.raises(pp.PredictiveError, match="scalar outcome"):
        pp.mixture(grouped.draws, grouped.model, event_dims=0).pit([0.0, 0.0])
