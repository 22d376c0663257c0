"""From the user's model and trace to a state at the training rows."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_predictive.bridge import trace as traces
from pymc_predictive.bridge.bambi.pairing import check_not_backend, is_bambi_model
from pymc_predictive.bridge.graph import ModelGraph, graph_of, is_reused
from pymc_predictive.bridge.model import EventDims, read_map
from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.low_rank_normal import LowRankNormal
from pymc_predictive.predictive.rows import refuse_other_rows
from pymc_predictive.predictive.state import Kind, State
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.node import variables
from pymc_predictive.program.parameter_map import full_name

if TYPE_CHECKING:
    from pymc_predictive.bridge.bambi.rebuild import Rebuilt


@dataclass
class Reading:
    """A model, set to the data that a trace was fitted to."""

    graph: ModelGraph
    var_name: str | None
    event_dims: EventDims
    trace: Any
    present: ModelGraph
    """The model as it is now, which may be at other data."""
    bambi: "Rebuilt | None" = None
    """Where the graph comes from, if the model is Bambi's."""

    @classmethod
    def of(cls, trace: Any, model: Any, var_name: str | None, event_dims: EventDims) -> "Reading":
        """Read a model, by default the one in context, and a trace or None."""
        var_name = getattr(var_name, "name", var_name)
        if not isinstance(var_name, str | None):
            raise PredictiveError(f"var_name must be the name of one variable, not {var_name!r}.")
        if is_bambi_model(model):
            return cls._of_bambi(trace, model, var_name, event_dims)
        model = pm.Model.get_context(error_if_none=False) if model is None else model
        if not hasattr(model, "observed_RVs"):
            raise PredictiveError(
                "Pass the PyMC or Bambi model as `model`, or call this inside `with model:`"
                + ("." if model is None else f"; got a {type(model).__name__}.")
            )
        graph = graph_of(model.root)
        if trace is None:
            return cls(graph, var_name, event_dims, None, graph)
        check_not_backend(model.root, trace)
        return cls(traces.rewind(graph, trace), var_name, event_dims, trace, graph)

    @classmethod
    def _of_bambi(
        cls, trace: Any, model: Any, var_name: str | None, event_dims: EventDims
    ) -> "Reading":
        from pymc_predictive.bridge.bambi.rebuild import rebuild

        rebuilt = rebuild(model, trace)
        graph = ModelGraph(rebuilt.model)
        return cls(graph, var_name, event_dims, trace, graph, rebuilt)

    @cached_property
    def posterior(self) -> xr.Dataset:
        """The trace's draws; a plugin at a given point needs none."""
        return traces.posterior_of(self.trace)

    def draws(self, names: Collection[str], weights: Any) -> Draws:
        """The trace's draws of these latents."""
        return traces.read_draws(self.posterior, self.graph, list(names), weights)

    def state(
        self, kind: Kind, available: Collection[str], draws: Callable[[Collection[str]], Draws]
    ) -> State:
        """The likelihood, given the latents at hand and a way to get those that it needs."""

        def read(low_rank: bool) -> State:
            pmap = read_map(self.graph, self.var_name, self.event_dims, available, low_rank)
            pmap = replace(pmap, front_end=self.bambi.design) if self.bambi else pmap
            count = len(self.graph.model.potentials)
            return State(
                kind, pmap, draws(pmap.latents), notes={"potentials": count} if count else {}
            )

        state = read(low_rank=True)
        if isinstance(state.pmap.law.family, LowRankNormal):
            try:
                state.source.validate()
            except PredictiveError:
                # A negative scale or a tiny diagonal can still give a valid dense covariance.
                state = read(low_rank=False)
        return state.checked()

    def over_draws(self, kind: Kind, weights: Any) -> State:
        """The likelihood over the trace's draws."""
        available = list(map(str, self.posterior.data_vars))
        return self.state(kind, available, lambda names: self.draws(names, weights))

    def at_point(self, kind: Kind, point: Any) -> State:
        """The likelihood at the values in a mapping."""
        graph = self.graph
        if not hasattr(point, "items"):
            raise PredictiveError(f"Parameters must map names to values, not be {point!r}.")
        given = {full_name(key, graph.model.named_vars): value for key, value in point.items()}
        known = {*graph.model.named_vars, *(x.name for x in graph.model.value_vars)}
        if unknown := [name for name in given if name not in known]:
            raise PredictiveError(
                f"The model has no variables {unknown}. Its latents are {list(graph.latents)}."
            )

        def draw(names: Collection[str]) -> Draws:
            if missing := [name for name in names if name not in given]:
                raise PredictiveError(f"No value was given for the latent variables {missing}.")
            return Draws.single(
                {name: traces.aligned(given[name], graph, name, []) for name in names}
            )

        state = self.state(kind, given, draw)
        self._check_derived(given)
        return state

    def _check_derived(self, given: Mapping[str, Any]) -> None:
        """Values for data or Deterministics, as ``pm.find_MAP`` returns, must be those implied."""
        graph, named = self.graph, self.graph.model.named_vars
        for name in given.keys() & named.keys() - graph.latents.keys():
            node = graph.lower(named[name])
            latents = variables([node], "latent")
            if not latents.keys() <= given.keys():
                continue
            point = Draws.single({k: traces.aligned(given[k], graph, k, []) for k in latents})
            (implied,) = replace(graph.evaluator, draws=point).whole([node])
            stated = np.asarray(given[name], float)
            if stated.shape != implied.shape or not np.allclose(
                stated, implied, rtol=1e-4, atol=1e-6
            ):
                raise PredictiveError(
                    f"{name!r} is not a latent variable, so it cannot be set to a value other than "
                    "the one that the model gives it. Set latents here, and data with at()."
                )

    def moved(self, state: State) -> State:
        """The state at the model's present data, if that is not what the trace was fitted to."""
        data, coords, pmap = self.present.data, self.present.coords, state.pmap
        if pmap.var_name in self.graph.rewound and not is_reused(self.graph.model):
            refuse_other_rows(pmap)
        if self.graph.rewound.isdisjoint(pmap.data):
            return state
        return state.at(
            {name: data[name] for name in pmap.data},
            {dim: coords[dim] for dim in pmap.coords},
            None,
        )


def without_populations(state: State, draws: Draws, reason: str) -> State:
    """The state at a point that does not determine the populations of groups."""
    pmap = replace(state.pmap, populations=dict.fromkeys(state.pmap.populations, reason))
    needed = Draws.independent({name: draws.values[name] for name in pmap.latents}, len(draws))
    return replace(state, pmap=pmap, draws=needed)
