"""What a predictive is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families import divergence
from pymc_predictive.families.base import Family, Params
from pymc_predictive.predictive import extended, queries
from pymc_predictive.predictive.placement import Placement, place
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.ensemble import Ensemble, fixed_by_row
from pymc_predictive.program.parameter_map import ParameterMap

Kind = Literal["mixture", "extended_plugin", "plugin", "truth", "flattened", "harmonic", "sparse"]

# Up to this many (row, draw) pairs, invalid parameters are found at once and not at first use.
_EAGER_CHECK = 2**24
# The most, in nats, by which two sets of integration nodes may disagree about a projection.
_WORST_INTEGRAL = 0.01


@dataclass(frozen=True, eq=False)
class State:
    """A map from draws and data to parameters, the draws, and the rows that it is at."""

    kind: Kind
    pmap: ParameterMap
    draws: Draws
    target: Family | None = None
    """The family onto which the draws are projected, where rows need that done afresh."""
    placement: Placement = field(default_factory=Placement)
    notes: Mapping[str, float] = field(default_factory=dict)
    """Figures about how it was made, such as the KL that compression achieved."""

    @classmethod
    def of_member(
        cls,
        kind: Kind,
        name: str,
        family: Family,
        params: Params,
        dims: Sequence[str],
        event_shape: Sequence[int],
        coords: Mapping[str, pd.Index],
    ) -> "State":
        """One member of a family for each row, with no model behind it."""
        ensemble = Ensemble.of_member(family, params, event_shape)
        law, dims = ensemble.law, tuple(dims)
        outer = dims[: law.batch_ndim + law.joint_ndim]
        own = {k: outer + (None,) * (x.ndim - len(outer)) for k, x in law.params.items()}
        pmap = ParameterMap(name, law, dims, dims, dict(coords), variable_dims=own)
        return cls(kind, pmap, ensemble.draws)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__match_args__}

    @cached_property
    def _placed(self) -> tuple[Ensemble, dict[str, pd.Index]]:
        return place(self.pmap, self.draws, self.placement)

    @property
    def source(self) -> Ensemble:
        """The likelihood over the draws, at the present rows."""
        return self._placed[0]

    @property
    def labels(self) -> dict[str, pd.Index]:
        """The labels of the dims that have any."""
        return self._placed[1]

    @cached_property
    def ensemble(self) -> Ensemble:
        """The predictive distribution itself."""
        if self.target is None:
            return self.source
        if self.source.integrates:
            self._check_integral(self.target)
        return extended.member(self.source, self.target, self.pmap.var_name)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each coordinate."""
        return queries.moments(self.ensemble)

    def _check_integral(self, target: Family) -> None:
        source, name = self.source, self.pmap.var_name
        if not (rows := source.integrated_rows(4)).size:
            return
        found = [
            extended.project(x, target, name, rows) for x in (source, *queries.other_nodes(source))
        ]
        gaps = [divergence.kl(target, found[0], target, other) for other in found[1:]]
        if any(
            gap is not None and gap.max() > _WORST_INTEGRAL * prod(source.event_shape)
            for gap in gaps
        ):
            raise PredictiveError(
                f"{name!r} cannot be projected onto {target!r} for an unseen group: under the "
                "groups' population, a moment that the family matches is infinite, or too "
                "heavy-tailed to integrate. Use the mixture."
            )

    @property
    def batch_dims(self) -> tuple[str, ...]:
        return self.pmap.dims[: self.pmap.law.batch_ndim]

    @property
    def event_dims(self) -> tuple[str, ...]:
        return self.pmap.dims[self.pmap.law.batch_ndim :]

    def checked(self) -> "State":
        """The state, after any refusal that is quick to find."""
        source = self.source
        if source.size * len(self.draws) <= _EAGER_CHECK:
            source.validate()
        return self

    def at(self, data: Any, coords: Any, seed: int | None) -> "State":
        """The state at new data and labels."""
        if self.target is not None and fixed_by_row(self.target):
            raise PredictiveError(
                f"{self.target!r} holds a parameter fixed row by row, which says nothing about new "
                "rows. Fix it at one value."
            )
        if self.pmap.front_end is not None and data is not None:
            data, found = self.pmap.front_end(data)
            if clash := [d for d in coords or () if d in found and d not in self.pmap.dims]:
                raise PredictiveError(f"The labels of {clash} come from the data, not from coords.")
            coords = {**found, **(coords or {})}
        placement = self.placement.updated(self.pmap, self.draws, data, coords)
        placement = placement if seed is None else replace(placement, seed=seed)
        return replace(self, placement=placement).checked()

    def parameters(self) -> Params:
        """A single member's parameters, with the batch shape."""
        ensemble = self.ensemble
        return {
            k: np.reshape(x, ensemble.shape + x.shape[1:]) for k, x in ensemble.parameters().items()
        }
