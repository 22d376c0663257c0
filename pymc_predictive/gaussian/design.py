"""The regression model M.1 in the coordinates that make it a sequence model.

With the past design A = U S V', the data says all it can about theta through z = U'x, which has
independent noise in each of its rank(A) coordinates. An estimable future mean is C E[z].
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.gaussian.inputs import finite_array, labels_along, positive

# The share of a future row that rounding may leave outside the span of the past rows.
_ROUNDING = 1e-8


@dataclass(frozen=True)
class Design:
    """The two designs, with U and C. Without matrices, all four are the identity."""

    rank: int
    past: np.ndarray | None = None
    future: np.ndarray | None = None
    basis: np.ndarray | None = None
    loadings: np.ndarray | None = None

    @classmethod
    def of(cls, past: np.ndarray, future: np.ndarray) -> "Design":
        """Decompose the past design, and refuse a future one that it cannot estimate."""
        # Columns of one size keep the rank from depending on the covariates' units.
        size = np.abs(past).max(axis=0)
        scale = np.where(size > 0, size, 1.0)
        left, singular, right = np.linalg.svd(past / scale, full_matrices=False)
        kept = singular > singular[0] * max(past.shape) * np.finfo(float).eps
        rows = future / scale
        seen = rows @ right[kept].T
        unseen = np.linalg.norm(rows - seen @ right[kept], axis=1)
        outside = unseen > _ROUNDING * np.linalg.norm(rows, axis=1)
        outside |= future[:, size == 0].any(axis=1)
        if outside.any():
            raise PredictiveError(
                f"The future mean is not estimable at rows {np.flatnonzero(outside)[:5].tolist()}: "
                f"they are not combinations of the past design's rows (rank {kept.sum()} of "
                f"{past.shape[1]} columns), so no estimate of the risk is unbiased. Drop those "
                "rows, or use extended_plugin, whose width there rests on the prior."
            )
        return cls(int(kept.sum()), past, future, left[:, kept], seen / singular[kept])

    def reduce(self, x: np.ndarray) -> np.ndarray:
        """The coordinates z of a past outcome."""
        return x if self.basis is None else x @ self.basis

    def expand(self, z: np.ndarray) -> np.ndarray:
        """The past outcome that has these coordinates and no residual."""
        return z if self.basis is None else self.basis @ z

    def forward(self, z: np.ndarray) -> np.ndarray:
        """The future mean that goes with these coordinates."""
        return z if self.loadings is None else self.loadings @ z

    def past_mean(self, theta: np.ndarray) -> np.ndarray:
        return theta if self.past is None else self.past @ theta

    def future_mean(self, theta: np.ndarray) -> np.ndarray:
        return theta if self.future is None else self.future @ theta

    @property
    def rows(self) -> int:
        """The length of the future outcome."""
        return self.rank if self.future is None else len(self.future)

    @property
    def columns(self) -> int:
        """The length of theta."""
        return self.rank if self.past is None else self.past.shape[1]

    @cached_property
    def leverage(self) -> Any:
        """The variance of least squares at each future row, per unit of past variance."""
        return 1.0 if self.loadings is None else np.sum(self.loadings**2, axis=1)


@dataclass(frozen=True)
class Problem:
    """What is known before any data."""

    sigma_past: float
    sigma_future: float
    design: Design

    @classmethod
    def of(
        cls,
        sigma_past: Any,
        sigma_future: Any,
        shape: tuple[int | None, int | None],
        past: Any = None,
        future: Any = None,
    ) -> "Problem":
        """Check the user's arguments, given the length of either x or theta in ``shape``."""
        sigmas = positive(sigma_past, "sigma_past"), positive(sigma_future, "sigma_future")
        if past is None and future is None:
            return cls(*sigmas, Design(max(n or 0 for n in shape)))
        if past is None:
            raise PredictiveError("design_future needs design_past, even if that is the identity.")
        future = past if future is None else future
        first = finite_array(past, "design_past", shape)
        second = finite_array(future, "design_future", (None, first.shape[1]))
        ours, theirs = labels_along(past, 1), labels_along(future, 1)
        if ours is not None and theirs is not None and not ours.equals(theirs):
            if not (ours.is_unique and ours.isin(theirs).all()):
                raise PredictiveError(
                    f"design_future needs each of design_past's columns once: {ours[:20].tolist()}."
                )
            second = second[:, theirs.get_indexer(ours)]
        return cls(*sigmas, Design.of(first, second))

    def outcomes(
        self, theta: np.ndarray, trials: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Simulated past data, one vector at a time."""
        mean = self.design.past_mean(theta)
        return (mean + self.sigma_past * rng.standard_normal(len(mean)) for _ in range(trials))
