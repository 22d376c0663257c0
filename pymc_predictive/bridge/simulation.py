"""Simulate a model's observations, on a private copy that then holds them."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.populations import distribution_inputs
from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.node import data_read

Arrays = dict[str, np.ndarray]


class Simulator:
    """A copy of a model, whose observed values can be drawn afresh and replaced."""

    def __init__(self, model: Any) -> None:
        # Unlike Model.copy, this keeps initial values.
        self.model = cloudpickle.loads(cloudpickle.dumps(model))
        written = ModelGraph(self.model)
        _refuse_self_reference(written)
        self.containers: dict[str, SharedVariable] = {}
        """The shared variable that holds the values of each observed variable."""
        for rv in self.model.observed_RVs:
            self.containers[rv.name] = self._container(written, rv)
        self.graph = ModelGraph(self.model)
        reached = set(ancestors(self.model.observed_RVs, blockers=self.model.free_RVs))
        self.needed = [rv.name for rv in self.model.free_RVs if rv in reached]
        """The latents on which the observations depend directly."""

    def _container(self, written: ModelGraph, rv: Variable) -> SharedVariable:
        """The user's own ``pm.Data`` if it can hold any draw, or else a new shared variable."""
        model, value = self.model, self.model.rvs_to_values[rv]
        own = model.named_vars.get(written.aliases.get(rv.name))
        unused = own is not None and own not in self.containers.values()
        if unused and np.can_cast(rv.dtype, own.dtype, "same_kind"):
            return own
        (array,) = written.evaluate([written.lower(value)])
        shared = pytensor.shared(array.astype(rv.dtype), f"{rv.name}::values", shape=array.shape)
        held = shared
        if hasattr(value.type, "dims"):
            from pytensor.xtensor import as_xtensor

            held = as_xtensor(shared, dims=value.type.dims)
        model.values_to_rvs.pop(value, None)
        model.rvs_to_values[rv], model.values_to_rvs[held] = held, rv
        return shared

    @cached_property
    def _given_latents(self) -> "_Forward":
        return _Forward([self.model[name] for name in self.needed], self.model.observed_RVs)

    @cached_property
    def _with_latents(self) -> "_Forward":
        model = self.model
        if model.potentials:
            raise PredictiveError(
                f"The Potentials {[x.name for x in model.potentials]} change the prior, so it "
                "cannot be drawn from. Give the truth as a dict, or as a grid of your own draws."
            )
        checks = [_within_transform(model, rv) for rv in model.free_RVs]
        return _Forward([], [*model.free_RVs, *model.observed_RVs, *checks])

    def draw(
        self, truth: Mapping[str, np.ndarray] | None, rng: np.random.Generator
    ) -> tuple[Mapping[str, np.ndarray], Arrays]:
        """The truth, drawn from the prior if it is None, and observations under it."""
        if truth is not None:
            found = self._given_latents([truth[name] for name in self.needed], rng)
            return truth, dict(zip(self.containers, found, strict=True))
        names, found = list(self.graph.latents), self._with_latents([], rng)
        checks = zip(names, found[len(found) - len(names) :], strict=True)
        if constrained := [name for name, holds in checks if not holds]:
            raise PredictiveError(
                f"The transform of {constrained} restricts the prior, so it cannot be drawn from. "
                "Give the truth as a dict, or as a grid of your own draws."
            )
        observed = dict(zip(self.containers, found[len(names) :], strict=False))
        return dict(zip(names, found, strict=False)), observed

    def observe(self, observed: Arrays) -> ModelGraph:
        """Put observations into the model. The snapshot returned keeps all that was read before."""
        graph, changed = copy.copy(self.graph), {}
        for name, values in observed.items():
            container = self.containers[name]
            shape = container.get_value(borrow=True).shape
            if values.shape != shape:
                raise PredictiveError(
                    f"The distribution of {name!r} has shape {values.shape}, but its observations "
                    f"{shape}. Give it the shape or dims of its observations."
                )
            with np.errstate(invalid="ignore"):
                held = values.astype(container.dtype)
            if not (np.isfinite(values).all() and np.allclose(held, values)):
                raise PredictiveError(
                    f"Simulated values of {name!r} are not finite, or overflow {container.dtype}. "
                    "Use a less extreme truth or prior."
                )
            container.set_value(held)
            changed[graph.aliases[name]] = held.astype(float)
        graph.data, graph.rewound = graph.data | changed, frozenset(changed)
        return graph


class _Forward:
    """Seeded draws of some variables, by PyMC's own samplers and with no compilation."""

    def __init__(self, inputs: list[Variable], outputs: list[Variable]) -> None:
        self._dtypes = [x.dtype for x in inputs]
        self._rngs = find_rng_nodes(outputs)
        self._function = pm.compile(
            inputs, list(outputs), mode=Mode("py", "fast_compile"), on_unused_input="ignore"
        )

    def __call__(self, values: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        reseed_rngs(self._rngs, int(rng.integers(2**63)))
        typed = [x.astype(dtype) for x, dtype in zip(values, self._dtypes, strict=True)]
        try:
            with np.errstate(all="ignore"):
                return [np.array(x) for x in self._function(*typed)]
        except (NotImplementedError, ValueError) as error:
            raise PredictiveError(
                f"The model cannot be simulated: {str(error).splitlines()[0].rstrip('.')}. The "
                'truth must be valid, a CustomDist needs `dist` or `random`, and truth="prior" '
                "needs proper priors."
            ) from error


def _within_transform(model: Any, rv: Variable) -> Variable:
    """Whether a draw is one that the latent's transform can reach, as an unordered one is not."""
    transform = model.rvs_to_transforms[rv]
    if transform is None or hasattr(rv.type, "dims"):
        return pt.constant(True)
    if type(transform) is type(_default_transform(rv.owner.op, rv)):
        return pt.constant(True)
    inputs = rv.owner.inputs
    back = transform.backward(transform.forward(rv, *inputs), *inputs)
    if getattr(transform, "name", "") == "circular":
        return pt.allclose(pt.cos(back - rv), 1.0)
    return pt.allclose(back, rv)


def _refuse_self_reference(graph: ModelGraph) -> None:
    """Observations cannot be drawn from a distribution that needs them, or only some of them."""
    for rv in graph.model.observed_RVs:
        if type(rv.owner.op).__name__ == "MinibatchRandomVariable":
            raise PredictiveError(
                f"{rv.name!r} is observed in minibatches. Build the model on the whole data."
            )
        own = set(data_read([graph.lower(graph.model.rvs_to_values[rv])]))
        if own and (read := own.intersection(data_read(distribution_inputs(graph, rv)))):
            raise PredictiveError(
                f"The distribution of {rv.name!r} reads its own observations, {sorted(read)}, so "
                "they cannot be simulated. Use a time-series distribution such as pm.AR, or put "
                "what should stay fixed in a container of its own."
            )
