"""The extended plugin without sampling, from its expansion around the MLE."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family
from pymc_predictive.predictive.constructors import EventDims, read
from pymc_predictive.predictive.core import Predictive, state_of
from pymc_predictive.predictive.state import State

if TYPE_CHECKING:
    from pymc_predictive.information.maximum import Laplace


def asymptotic_plugin(
    model: Any = None,
    *,
    var_name: str | None = None,
    event_dims: EventDims = None,
    family: Family | None = None,
    start: Mapping[str, Any] | None = None,
) -> Predictive:
    """The Bayes extended plugin with no sampling (Okudo and Komaki, Theorem III.1).

    The posterior mean of eta is expanded around the MLE with the observed information, which
    leaves an error of order n^-2. It is refused where that would mislead: an MLE on or near a
    boundary, singular information, several maxima, a strong prior, or a result outside the family.

    Parameters
    ----------
    model, var_name, event_dims, family
        As for `extended_plugin`. The family must contain the model.
    start : mapping, optional
        Values of latent variables from which to search for the MLE. The search is local; by
        default it begins at and around the priors' central values.

    Returns
    -------
    Predictive
        Of kind "extended_plugin". It moves with `Predictive.at`, but is stored at its present
        rows. ``attrs["largest_shift"]`` is the most by which the posterior mean of a latent differs
        from its MLE, in standard errors; the expansion is better the smaller that is.

    Examples
    --------
    The exact posterior mean of this rate is (2 + 120) / (1 + 40) = 2.9756.

    >>> with pm.Model():
    ...     _ = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[1, 2, 3, 6] * 10)
    ...     ext = pp.asymptotic_plugin()
    >>> float(ext.mean().round(4))
    2.975
    """
    from pymc_predictive.bridge.model import read_map
    from pymc_predictive.information.embedding import Embedding, require_exponential
    from pymc_predictive.information.maximum import expand
    from pymc_predictive.predictive.reading import without_populations

    reading = read(None, model, var_name, event_dims)
    pmap = read_map(reading.graph, var_name, event_dims, reading.graph.latents)
    require_exponential(pmap.law, pmap.var_name)
    laplace = expand(reading.graph, start or {})
    plugin = reading.at_point("plugin", laplace.mle)
    plugin = without_populations(plugin, plugin.draws, "the MLE says nothing about a new group")
    target = Embedding.of(plugin.source, pmap.var_name, family).target
    return _Expanded(replace(plugin, target=target), laplace)


class _Expanded(Predictive):
    """A member of the family at each row, which can be expanded again at other rows."""

    def __init__(self, plugin: State, laplace: "Laplace") -> None:
        super().__init__(_member(plugin, laplace))
        self._parts = plugin, laplace

    def __reduce__(self) -> tuple[Any, ...]:
        return _Expanded, self._parts

    def at(self, data: Any = None, **options: Any) -> Predictive:
        plugin, laplace = self._parts
        return _Expanded(state_of(Predictive(plugin).at(data, **options)), laplace)

    def to_arviz(self, observed: Any = None, **options: Any) -> Any:
        placement = self._parts[0].placement
        if options.get("predictions") is None:
            options["predictions"] = bool(placement.data or placement.coords)
        return super().to_arviz(observed, **options)


def _member(plugin: State, laplace: "Laplace") -> State:
    from pymc_predictive.information.embedding import Embedding

    source, pmap, point = plugin.source, plugin.pmap, laplace.chart.point
    embedding = Embedding.of(source, pmap.var_name, plugin.target)
    family = embedding.family
    node = family.expectation(**embedding.centred(embedding.params))
    eta = laplace.chart.derivatives([node], source.evaluator)
    spread = eta(point, laplace.root, laplace.root)[0].sum(axis=-1)
    mean = eta(point)[0] + eta(point, laplace.shift)[0] + spread / 2
    params = embedding.centred(family.from_expectation(mean, **embedding.structural), sign=-1)
    if not all(np.isfinite(x).all() for x in params.values()):
        raise PredictiveError(
            f"At some rows, the expansion around the MLE puts {pmap.var_name!r} outside the family "
            f"{family!r}: the posterior is too wide there. Sample it, and use extended_plugin."
        )
    member = State.of_member(
        "extended_plugin", pmap.var_name, embedding.target, params, pmap.dims, source.event_shape,
        plugin.labels,
    )  # fmt: skip
    kept = {key: getattr(pmap, key) for key in ("order", "ignored", "replicated")}
    notes = {"largest_shift": laplace.largest_shift}
    return replace(member, pmap=replace(member.pmap, **kept), notes=notes)
