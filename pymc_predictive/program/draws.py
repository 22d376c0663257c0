"""Weighted posterior draws, and the blocks in which the evaluator reads them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from pymc_predictive.program.ops import Arrays, sample

INTEGRATION_NODES = 2**16
"""About how many nodes integrate an unseen group's effect, whatever the number of draws."""
_SLOTS = 4096


@dataclass(frozen=True, eq=False)
class Draws:
    """Values of the latent variables, with the draw axis last."""

    values: Mapping[str, np.ndarray]
    weights: np.ndarray
    chain: np.ndarray
    position: np.ndarray
    """Each draw's place in its chain, which Monte Carlo errors need."""
    cache: dict[Any, np.ndarray] = field(default_factory=dict, init=False, repr=False)
    """Results that depend on these draws alone."""

    @classmethod
    def independent(cls, values: Mapping[str, np.ndarray], size: int) -> "Draws":
        """Equally weighted draws in one chain."""
        return cls(values, np.full(size, 1 / size), np.zeros(size, int), np.arange(size))

    @classmethod
    def single(cls, point: Mapping[str, Any]) -> "Draws":
        """One point as one draw."""
        return cls.independent({k: np.array(v, float)[..., None] for k, v in point.items()}, 1)

    def __len__(self) -> int:
        return len(self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return Draws, (self.values, self.weights, self.chain, self.position)

    @property
    def nbytes(self) -> int:
        """The size of the values."""
        return sum(value.nbytes for value in self.values.values())

    def subset(self, index: np.ndarray, weights: np.ndarray) -> "Draws":
        """Some of the draws, with new weights."""
        values = {name: value.take(index, axis=-1) for name, value in self.values.items()}
        return Draws(values, weights / weights.sum(), self.chain[index], self.position[index])

    @cached_property
    def _weighted(self) -> np.ndarray | None:
        return None if self.weights.all() else np.flatnonzero(self.weights)

    def blocks(self, size: int) -> Iterator["Block"]:
        """The draws that carry weight, at most ``size`` at a time."""
        index = self._weighted
        before = 0.0
        for part in even_slices(len(self if index is None else index), size):
            owners = part if index is None else index[part]
            yield Block(owners, self.weights[owners], before)
            before += self.weights[owners].sum()

    def integration_blocks(self, size: int, seed: int) -> Iterator["Block"]:
        """The draws, each repeated in proportion to its weight and paired with nodes."""
        repeats = np.maximum(np.rint(self.weights * _SLOTS), self.weights > 0).astype(int)
        owners = np.repeat(np.arange(len(self)), repeats)
        strata = max(2, round(INTEGRATION_NODES / len(owners)))
        weights = self.weights[owners] / (repeats[owners] * strata)
        before = 0.0
        for part in even_slices(len(owners), size):
            for stratum in range(strata):
                nodes = Nodes(seed, len(owners), strata, stratum, part.start)
                yield Block(owners[part], weights[part], before, nodes)
                before += weights[part].sum()


def even_slices(total: int, most: int) -> list[slice]:
    """As few slices of at most ``most`` items as cover ``total``, of nearly equal length."""
    if total <= most:
        return [slice(0, total)] if total else []
    step = -(-total // -(-total // most))
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]


class Nodes(NamedTuple):
    """A block's share of a Latin hypercube, in which each slot meets every stratum once."""

    seed: int
    slots: int
    strata: int
    stratum: int
    start: int

    def variates(self, arrays: Arrays, method: str, key: int, count: int) -> np.ndarray:
        """The nodes of one noise term, independent between its elements."""
        if method not in ("standard_normal", "random"):
            rng = np.random.default_rng([self.seed, key, self.stratum, self.start])
            return sample(rng, arrays, method, count)
        table = _hypercube(self.seed, key, self.slots, self.strata, method)[self.stratum]
        shape = arrays[0].shape[:-1]
        # Slots are independent, so reading them at an offset gives another element's nodes.
        offsets = (self.start + np.arange(prod(shape))) % self.slots
        return sliding_window_view(table, count)[offsets].reshape(*shape, count)


@lru_cache(maxsize=16)
def _hypercube(seed: int, key: int, slots: int, strata: int, method: str) -> np.ndarray:
    rng = np.random.default_rng([seed, key])
    coarse = rng.permuted(np.tile(np.arange(strata)[:, None], slots), axis=0)
    fine = (rng.permutation(slots) + rng.random((strata, slots))) / slots
    uniform = (coarse + fine) / strata
    return np.tile(special.ndtri(uniform) if method == "standard_normal" else uniform, 2)


class Block(NamedTuple):
    """Draws that are evaluated together."""

    owners: slice | np.ndarray
    """Which draws; they may repeat."""
    weights: np.ndarray
    before: float = 0.0
    """The total weight of the blocks before this one."""
    nodes: Nodes | None = None
