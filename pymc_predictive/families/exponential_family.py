"""Coordinates and moment matching, shared by the families that a projection can target."""

from typing import Any, ClassVar

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.averaging import average, pool
from pymc_predictive.families.base import Family, Params
from pymc_predictive.numerics.tracing import Array


class ExponentialFamily(Family):
    """A family whose minimal coordinates come in one block per parameter.

    Subclasses give T, theta and eta as dicts keyed by parameter, arranged so that fixing a
    parameter makes its block of theta constant. That block then drops out of the coordinates.
    """

    linear: ClassVar[str | None] = None
    """The parameter whose block of T is y itself."""

    def _statistic(self, y: Array, **params: Array) -> Params:
        if self.linear is None:
            raise NotImplementedError
        return {self.linear: y}

    def _natural(self, *args: Array, **params: Array) -> Params:
        raise NotImplementedError

    def _expectation(self, *args: Array, **params: Array) -> Params:
        return self._statistic(self.mean(**params))

    def _log_normalizer(self, theta: Params, *args: Array, **structural: Array) -> Array:
        """Psi from every block of theta."""
        raise NotImplementedError

    def _from_expectation(self, eta: Params, *args: Array, **structural: Array) -> Params:
        """The free parameters from the free blocks of eta."""
        raise NotImplementedError

    def _from_moments(self, mean: Array, var: Array) -> Params | None:
        """The free parameters, where the variance matters and suffices."""
        return None

    def _match(self, weights: Array, *args: Array, **params: Array) -> Params | None:
        """The projection of the family's own members; None leaves it to ``from_moments``."""
        return None

    def statistic(self, y: Array, **params: Array) -> Array:
        return self._join(self._statistic(y, **params))

    def natural(self, **params: Array) -> Array:
        return self._join(self._natural(**params))

    def expectation(self, **params: Array) -> Array:
        return self._join(self._expectation(**params))

    def log_normalizer(self, natural: Array, **structural: Array) -> Array:
        if not self.free:
            return np.sum(natural, axis=-1)
        structural = self._structural(structural)
        return self._log_normalizer(self._constant_blocks() | self._split(natural), **structural)

    @np.errstate(all="ignore")
    def from_expectation(self, expectation: Any, **structural: Any) -> Params:
        eta = np.asarray(expectation, dtype=float)
        structural = self._structural(structural)
        found = self._from_expectation(self._split(eta), **structural) if self.free else {}
        return self._complete(found | structural, eta.shape[:-1])

    @np.errstate(all="ignore")
    def from_moments(self, mean: Any, var: Any, **structural: Any) -> Params | None:
        mean = np.asarray(mean, dtype=float)
        structural = self._structural(structural)
        found: Params | None
        if self._mean_suffices:
            found = self._from_mean(mean, **structural)
        else:
            found = self._from_moments(mean, np.asarray(var, dtype=float))
        if found is None:
            return None
        return self._complete(found | structural, mean.shape[: mean.ndim - self.event_ndim])

    @np.errstate(all="ignore")
    def project(self, source: Family, params: Params, weights: Any) -> Params | None:
        if source.event_ndim != self.event_ndim:
            return None
        weights = np.asarray(weights, dtype=float)
        params = {name: np.asarray(x, dtype=float) for name, x in params.items()}
        if not weights.all():  # A draw without weight must not spread its infinities.
            kept = weights > 0
            params = {name: x if len(x) == 1 else x[kept] for name, x in params.items()}
            weights = weights[kept]
        batch = source.batch_shape(params)[1:]
        self._check_fit(source, params, batch)
        structural = self._structural(self._shared_by_draws(params))
        found = self._project(source, params, weights, structural)
        if found is None:
            return None
        member = self._complete(structural | found, batch)
        failed = [name for name in self.free if np.isnan(member[name]).any()]
        if failed and not any(np.isnan(x).any() for x in params.values()):
            raise PredictiveError(
                f"No member of {self!r} matches the moments of these {source.name} draws: they "
                f"are infinite or out of its reach, which leaves {', '.join(failed)} "
                "undetermined. Fix fewer parameters, choose another family or use the mixture."
            )
        return member

    def _project(
        self, source: Family, params: Params, weights: Array, structural: Params
    ) -> Params | None:
        if not self.free and not self.event_ndim:
            return {}
        if type(source) is type(self) and (found := self._match(weights, **params)) is not None:
            return found
        try:
            if self._mean_suffices:
                moments = average(source.mean(**params), weights), None
            else:
                moments = pool(source.mean(**params), source.var(**params), weights)
        except NotImplementedError:
            return None
        return self.from_moments(*moments, **structural)

    @property
    def _mean_suffices(self) -> bool:
        return self.free in ((), (self.linear,))

    def _from_mean(self, mean: Array, *args: Array, **structural: Array) -> Params:
        if not self.free:
            return {}
        return self._from_expectation({self.free[0]: mean}, **structural)

    def _join(self, blocks: Params) -> Array:
        """Lay the free blocks side by side."""
        blocks = {name: x if self.core_ndims[name] else x[..., None] for name, x in blocks.items()}
        zero: Array = sum(np.zeros_like(x[..., :1]) for x in blocks.values())
        if not self.free:
            return zero[..., :0]
        return np.concatenate([blocks[name] + zero for name in self.free], axis=-1)

    def _split(self, coordinates: Array) -> Params:
        """Undo ``_join``; only the first free block may be a vector."""
        first, *others = self.free
        blocks = {name: coordinates[..., i - len(others)] for i, name in enumerate(others)}
        leading = slice(-len(others) or None) if self.core_ndims[first] else 0
        return {first: coordinates[..., leading], **blocks}

    def _constant_blocks(self) -> Params:
        """The blocks of theta that ``fixed`` determines, read off at any free values."""
        if self.fixed.keys() <= set(self.structural):
            return {}
        ones = {name: np.ones((1,) * ndim) for name, ndim in self.core_ndims.items()}
        return self._natural(**(ones | dict(self.fixed)))

    def _structural(self, given: Params) -> Params:
        known = given | dict(self.fixed)
        for name in self.structural:
            if name not in known:
                raise PredictiveError(
                    f"{self.name} is an exponential family only at a known {name}. "
                    f"Give it, as in {self.name}({name}=...)."
                )
        return {name: known[name] for name in self.structural}

    def _shared_by_draws(self, params: Params) -> Params:
        """The source's structural parameters that are needed here, without the draw axis."""
        shared = {k: params[k] for k in self.structural if k in params and k not in self.fixed}
        # One that varies over the draws is unknown, and ``_structural`` says so.
        return {name: x[0] for name, x in shared.items() if not (abs(x - x[0]) > 0).any()}

    def _check_fit(self, source: Family, params: Params, batch: tuple[int, ...]) -> None:
        length = max(
            (x.shape[-1] for k, x in params.items() if source.core_ndims[k] == 1), default=1
        )
        for name, value in self.fixed.items():
            shape = batch + (length,) * self.core_ndims[name]
            pairs = zip(value.shape[::-1], shape[::-1], strict=False)
            if any(1 not in pair and pair[0] != pair[1] for pair in pairs):
                raise PredictiveError(
                    f"The fixed {name} of {self.name} has shape {value.shape}, which does not "
                    f"broadcast to {shape}. Give one value for all rows, or one per row."
                )

    def _complete(self, found: Params, batch: tuple[int, ...]) -> Params:
        """Add the fixed parameters, broadcast, and put NaN where the result is no member."""
        member: Params = {name: np.asarray(x, dtype=float) for name, x in found.items()}
        for name, value in self.fixed.items():
            # A value found for a fixed parameter only lends it its shape.
            member[name] = np.broadcast_arrays(value, member.get(name, 0.0))[0]
        batch = np.broadcast_shapes(batch, self.batch_shape(member))
        valid = np.ones(batch, dtype=bool)
        for holds in self.conditions(**member).values():
            valid &= holds
        for name in self.free:
            valid &= np.isfinite(member[name]).all(axis=tuple(range(-self.core_ndims[name], 0)))
        for name, ndim in self.core_ndims.items():
            x = member[name]
            if name in self.free:
                member[name] = np.where(valid.reshape(batch + (1,) * ndim), x, np.nan)
            else:
                member[name] = np.broadcast_to(x, batch + x.shape[max(x.ndim - ndim, 0) :])
        return {name: member[name] for name in self.core_ndims}
