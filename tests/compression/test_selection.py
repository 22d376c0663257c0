import numpy as np
import pytest
from scipy.optimize import nnls

from pymc_predictive.predictive.compression.selection import Selection


@pytest.mark.parametrize("size", [1, 5, 30])
def test_weights_are_the_best_for_the_chosen_candidates(size):
    features = np.random.default_rng(size).normal(size=(60, 300))
    chosen, weights = Selection(features.T @ features, size).best(size, rounds=4)
    expected = nnls(np.vstack([features[:, chosen], np.ones(size)]), np.eye(61)[-1])[0]
    assert len(set(chosen)) == size
    np.testing.assert_allclose(weights, expected / expected.sum(), atol=1e-7)


def test_it_finds_a_hidden_exact_solution():
    features = np.random.default_rng(0).normal(size=(200, 400))
    features[:, 7] = -(features[:, [50, 300]] @ [0.3, 0.2]) / 0.5
    chosen, weights = Selection(features.T @ features, 3).best(3, rounds=4)
    assert dict(zip(chosen, weights, strict=True)) == pytest.approx({7: 0.5, 50: 0.3, 300: 0.2})
