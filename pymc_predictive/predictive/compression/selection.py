"""Sparse weights on the simplex that make a quadratic form small.

This is orthogonal least squares under a sign constraint: each step adds the candidate that helps
most once all weights are refitted, and overshooting and pruning back undoes early choices.
"""

import numpy as np
from scipy.linalg import blas

_RIDGE = 1e-9
"""Bounds the condition number, and so the rounding that the updates below gather."""
_CHURN = 24
_SHORTLIST = 16


class Selection:
    """A growing set of candidates, with the best non-negative weights for w' G w.

    With H = G + 1, the non-negative minimiser of u' H u - 2 sum(u) is proportional to those
    weights. For the chosen set S, rank-one updates keep ``inverse`` = H[S, S]^-1 and
    ``regression`` = inverse @ H[S, :], from which the effect of any one change can be read.
    """

    def __init__(self, gram: np.ndarray, most: int) -> None:
        scale = np.median(gram.diagonal()) or 1.0
        self._form = gram / scale + 1
        self._form.flat[:: len(gram) + 1] *= 1 + _RIDGE
        room = min(most + _CHURN, len(gram))
        self._regression, self._inverse = np.zeros((room, len(gram))), np.zeros((room, room))
        self._chosen, self._weights = np.zeros(room, int), np.zeros(room)
        self._unexplained = self._form.diagonal().copy()
        self._slope = np.ones(len(gram))
        self._size = 0

    def best(self, size: int, rounds: int) -> tuple[np.ndarray, np.ndarray]:
        """At most ``size`` candidates and their weights; fewer only if no other one helps."""
        self._grow(size)
        found = [self._snapshot()]
        for _ in range(rounds):
            self._grow(min(size + min(size // 3 + 1, _CHURN), len(self._chosen)))
            while self._size > size:
                k = self._size
                self._remove(int(np.argmin(self._weights[:k] ** 2 / self._inverse.diagonal()[:k])))
                self._drop_negative()
            self._grow(size)
            found.append(self._snapshot())
        return min(found, key=lambda pair: pair[1] @ self._form[np.ix_(pair[0], pair[0])] @ pair[1])

    def _snapshot(self) -> tuple[np.ndarray, np.ndarray]:
        weights = self._weights[: self._size]
        return self._chosen[: self._size].copy(), weights / weights.sum()

    def _grow(self, size: int) -> None:
        # An addition may push others out, so progress in the count is not assured.
        for _ in range(4 * (size - self._size) + 8):
            k = self._size
            if k >= size:
                return
            step = np.maximum(self._slope, 0) / np.maximum(self._unexplained, _RIDGE)
            step[self._chosen[:k]] = 0
            gain = step * self._slope
            ranked = np.argpartition(-gain, min(_SHORTLIST, len(gain)) - 1)[:_SHORTLIST]
            ranked = ranked[gain[ranked] > 0]
            if not ranked.size:
                return
            # A step counts only as far as it goes before some weight reaches zero.
            used = self._regression[:k, ranked] * step[ranked] / self._weights[:k, None]
            share = 1 / used.max(axis=0, initial=1)
            self._add(ranked[np.argmax(gain[ranked] * share * (2 - share))])
            self._drop_negative()

    def _drop_negative(self) -> None:
        while self._weights[: self._size].min() <= 0:
            self._remove(int(self._weights[: self._size].argmin()))

    def _add(self, new: int) -> None:
        k = self._size
        link = self._form[new, self._chosen[:k]]
        residual = self._form[new] - link @ self._regression[:k]
        pivot = max(residual[new], _RIDGE)
        direction = np.append(-self._regression[:k, new], 1.0)
        self._chosen[k], self._size = new, k + 1
        self._regression[k] = self._weights[k] = self._inverse[k] = self._inverse[:, k] = 0
        self._update(direction, residual, self._slope[new], 1 / pivot)

    def _remove(self, place: int) -> None:
        k = self._size
        direction, residual = self._inverse[place, :k].copy(), self._regression[place].copy()
        self._update(direction, residual, self._weights[place], -1 / direction[place])
        for array in (
            self._chosen,
            self._weights,
            self._regression,
            self._inverse,
            self._inverse.T,
        ):
            array[place] = array[k - 1]
        self._size = k - 1

    def _update(
        self, direction: np.ndarray, residual: np.ndarray, slope: float, scale: float
    ) -> None:
        k = self._size
        blas.dger(scale, residual, direction, a=self._regression[:k].T, overwrite_a=True)
        padded = np.pad(direction, (0, len(self._inverse) - k))
        blas.dger(scale, padded, direction, a=self._inverse[:k].T, overwrite_a=True)
        self._weights[:k] += scale * slope * direction
        self._slope -= scale * slope * residual
        self._unexplained -= scale * residual**2
