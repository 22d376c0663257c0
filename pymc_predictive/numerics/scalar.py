"""What the one-dimensional algorithms need to know about a batch of scalar laws."""

from typing import Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.intp]


class ScalarLaws(Protocol):
    """One scalar law per row, evaluated on demand.

    ``rows`` has shape (r,), in any order and with repeats; ``y`` has shape (r, m).
    """

    discrete: bool
    tails: Literal["exact", "rough", "none"]
    """Whether ``log_tail`` is accurate everywhere, only to about 1e-15 absolutely, or absent."""

    def logp(self, rows: Rows, y: Floats) -> Floats:
        """The log density, or the log mass at an atom or an integer."""

    def log_tail(self, rows: Rows, y: Floats, upper: bool) -> Floats:
        """Log P(Y > y) if ``upper``, else log P(Y <= y)."""

    def bounds(self, rows: Rows) -> tuple[Floats, Floats]:
        """Outer bounds of the support, each (r,); they may be loose or infinite."""

    def atoms(self, rows: Rows) -> Floats:
        """Points with mass in an otherwise continuous law, (r, a), non-finite where unused."""

    def breaks(self, rows: Rows) -> Floats:
        """Points where the density may jump or bend, (r, b), non-finite where unused."""

    def moments(self, rows: Rows) -> tuple[Floats, Floats] | None:
        """The exact mean and variance (possibly infinite), if closed forms give them."""

    def landmarks(self, rows: Rows) -> Floats:
        """Typical outcomes, (r, k): a few hundred seeded draws, or one point in the support."""
