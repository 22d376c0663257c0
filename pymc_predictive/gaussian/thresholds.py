"""Threshold rules for one coordinate of a sparse mean, in units of the past noise."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import special

from pymc_predictive.errors import PredictiveError
from pymc_predictive.gaussian.inputs import finite_array, require_choice
from pymc_predictive.numerics.radial import panel_rule
from pymc_predictive.program.draws import even_slices

_MOST_ATOMS = 1000
_REACH = 10.0
_CHUNK = 2**18


def _density(z: np.ndarray) -> np.ndarray:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Threshold:
    """N(x, ``variance``) where |x| is above ``level``; else the Bayes rule of a discrete prior."""

    ratio: float
    """The future variance."""
    level: float
    variance: float
    atoms: np.ndarray
    log_prior: np.ndarray

    @classmethod
    def of(cls, rule: str, sparsity: float, ratio: float) -> "Threshold":
        """The named rule, tuned to a share of nonzero means."""
        require_choice(rule, "rule", ("cluster", "gaussian", "plugin"))
        share = float(finite_array(sparsity, "sparsity", ()))
        if not 0 < share < 1:
            raise PredictiveError(
                f"sparsity is the share of nonzero means, between 0 and 1, but is {sparsity!r}."
            )
        level = np.sqrt(-2 * np.log(share))
        if rule != "cluster":
            return cls(ratio, level, ratio + (rule == "gaussian"), np.zeros(1), np.zeros(1))
        first = level * np.sqrt(ratio / (1 + ratio))
        limit = level + np.sqrt(2 * np.log(max(first, 1)))
        count = 1 + int(np.log(limit / first) / np.log1p(2 * ratio))
        if 2 * count > _MOST_ATOMS:
            raise PredictiveError(
                f"The future noise is so small that the cluster prior has {2 * count} atoms, and "
                f"{_MOST_ATOMS} is the most allowed. Use rule='gaussian'."
            )
        side = first * (1 + 2 * ratio) ** np.arange(count)
        log_prior = np.r_[np.log1p(-share), np.full(2 * count, np.log(share / (2 * count)))]
        return cls(ratio, level, 1 + ratio, np.r_[0, side, -side], log_prior)

    def risk(self, theta: np.ndarray) -> np.ndarray:
        """The KL risk at each of a vector of means."""
        upper, lower = self.level - theta, self.level + theta
        above = special.ndtr(-upper) + special.ndtr(-lower)
        square = above + upper * _density(upper) + lower * _density(lower)
        share = self.ratio / self.variance
        kept = above * (share - 1 - np.log(share)) / 2 + square / (2 * self.variance)
        risk = kept + self._below(theta, 1.0) * theta**2 / (2 * self.ratio)
        return risk - self._gain(theta) if len(self.atoms) > 1 else risk

    def _below(self, mean: np.ndarray, scale: float) -> np.ndarray:
        """The probability that a normal variable is within the level."""
        size = np.abs(mean)
        return special.ndtr((self.level - size) / scale) - special.ndtr(
            (-self.level - size) / scale
        )

    def _gain(self, theta: np.ndarray) -> np.ndarray:
        """What the prior's other atoms save, below the level, over predicting from zero."""
        gain = np.zeros(len(theta))
        for sign, (scale, nodes, weighted) in zip((1, -1), self._evidence, strict=True):
            for part in even_slices(len(theta), max(1, _CHUNK // len(nodes))):
                gain[part] += (
                    sign * _density((nodes - theta[part, None]) / scale) @ weighted / scale
                )
        return gain

    @cached_property
    def _evidence(self) -> list[tuple[float, np.ndarray, np.ndarray]]:
        """Rules for E[log Bayes factor against zero; below the level], with y and without it.

        With y, the factor depends only on the pooled mean W, and x given W is N(W, 1 - Var W).
        """
        pooled, rest = np.sqrt(np.array([self.ratio, 1]) / (1 + self.ratio))
        near = self.level + rest * np.linspace(-_REACH, _REACH, 21)
        rules = []
        for scale, end, edges in ((pooled, near[-1], np.r_[near, -near]), (1.0, self.level, [])):
            panels = int(end * max(self.level, 2) / scale) + 1
            nodes, weights = panel_rule(np.r_[np.linspace(-end, end, panels + 1), edges])
            if len(edges):
                weights *= self._below(nodes, rest)
            pairs = zip(self.atoms, self.log_prior, strict=True)
            terms = (log + atom * (nodes - atom / 2) / scale**2 for atom, log in pairs)
            rules.append((scale, nodes, weights * reduce(np.logaddexp, terms)))
        return rules

    def worst(self) -> tuple[float, float]:
        """The mean at which the risk is greatest, and that risk. Far out, it is constant."""
        grid = np.linspace(0, self.level + _REACH, 2001)
        for _ in range(4):
            risks = self.risk(grid)
            k = int(risks.argmax())
            found = float(grid[k]), float(risks[k])
            grid = np.linspace(grid[max(k - 1, 0)], grid[min(k + 1, len(grid) - 1)], 41)
        return found
