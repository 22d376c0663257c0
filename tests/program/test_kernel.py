"""The compiled kernel agrees with NumPy, at ordinary values and at the edges."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import logsumexp

from pymc_predictive.program import fusion
from pymc_predictive.program.kernel import launch
from pymc_predictive.program.ops import ELEMENTWISE

EDGES = [0, -0.0, 1, -1, 2, 0.5, -2.5, 1e-310, 1e-17, 8, 30, -30, 700, -700, 800, -800, 1e300]
VALUES = np.array([*EDGES, np.inf, -np.inf, np.nan, *np.random.default_rng(0).normal(0, 4, 40)])
EXPECTED = ELEMENTWISE | {
    "multiply_add": lambda a, b, c: a * b + c,
    "subtract_square": lambda a, b: a - b * b,
}
ARITY = {"where": 3, "multiply_add": 3, "subtract_square": 2}
NO_CODE = np.zeros((0, 5), np.int64)


@pytest.mark.parametrize("name", fusion.INSTRUCTIONS)
def test_each_instruction(name):
    function = EXPECTED[name]
    operands = [VALUES[None], VALUES[:, None], VALUES[None, ::-1]]
    code = np.array([[fusion.INSTRUCTIONS.index(name), 3, 0, 1, 2]])
    found = launch(code, [fusion.PLAIN] * 3, operands, np.ones(len(VALUES)), fusion.STORE)
    with np.errstate(all="ignore"):
        expected = function(*operands[: ARITY.get(name, getattr(function, "nin", 1))])
    expected = np.broadcast_to(expected, found.shape).astype(float)
    # Where NumPy overflows or is undefined, a fused operation or a pole may differ.
    compared = np.isfinite(expected) | (name not in ("gammaln", "multiply_add", "subtract_square"))
    floor = 1e-14 if name in ("gammaln", "multiply_add", "subtract_square") else 1e-300
    np.testing.assert_allclose(found[compared], expected[compared], rtol=5e-13, atol=floor)


@given(
    arrays(float, (2, 600), elements=st.floats(-2000, 2000) | st.just(-np.inf)),
    arrays(float, 600, elements=st.floats(-400, 0)),
)
def test_log_sum_exp_with_any_weights(x, log_weights):
    found = launch(NO_CODE, [fusion.PLAIN], [x], np.exp(log_weights), fusion.LOG_SUM_EXP)
    np.testing.assert_allclose(found[:, 0], logsumexp(x + log_weights, axis=1), atol=1e-10)


@pytest.mark.parametrize(("rows", "inner"), [(1, 1), (3, 5), (21, 12), (9, 200)])
def test_products_and_lookups(rows, inner):
    rng = np.random.default_rng(1)
    left, right, table = (
        rng.normal(size=(rows, inner)),
        rng.normal(size=(inner, 700)),
        rng.normal(size=(4, 700)),
    )
    index = rng.integers(-4, 4, rows)
    given = [left[..., None, None], right[:, None], table[:, None], index[:, None, None] * 1.0]
    code = np.array([[fusion.INSTRUCTIONS.index("add"), 2, 0, 1, 0]])
    found = launch(code, [fusion.PRODUCT, fusion.LOOKUP], given, np.ones(700), fusion.STORE)
    np.testing.assert_allclose(found[:, 0], left @ right + table[index], atol=1e-12)
