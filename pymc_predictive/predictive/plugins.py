"""Put a likelihood at one of the named points."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pymc_predictive.bridge.posterior import log_density, transforms
from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive import points
from pymc_predictive.predictive.optimise import Objective, Space
from pymc_predictive.predictive.reading import Reading, without_populations
from pymc_predictive.predictive.state import State
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.node import variables

_UNDETERMINED = 'point="{}" does not determine population parameters; use "mean" or the mixture'


def _training(reading: Reading) -> Evaluator:
    """The training data, with the plans of earlier searches in the same model."""
    return replace(reading.graph.evaluator, plans=reading.graph.cache.setdefault("plans", {}))


def _minimiser(
    reading: Reading, objective: Objective, names: list[str], weights: Any, what: str
) -> Draws:
    """Optimise the continuous latents among ``names``. The others stay at the best draw."""
    graph = reading.graph
    forward, backward = transforms(graph, [x for x in names if "float" in graph.latents[x].dtype])
    # A transform's bounds may be other latents.
    names = list(dict.fromkeys([*names, *variables(forward.values(), "latent")]))
    return Space(forward, backward, _training(reading)).minimise(
        objective, reading.draws(names, weights), what
    )


def best(reading: Reading, state: State, weights: Any) -> State:
    """The point of least KL from the mixture."""
    objective = points.kl_from_mixture(state.source, state.pmap.var_name)
    names = list(variables(state.pmap.law.nodes, "latent"))
    found = _minimiser(reading, objective, names, weights, "the best plugin")
    return without_populations(state, found, _UNDETERMINED.format("best"))


def _mode(reading: Reading, priors: bool, weights: Any, what: str) -> Draws:
    node = log_density(reading.graph, priors)
    objective = points.negative(node, _training(reading))
    return _minimiser(reading, objective, list(variables([node], "latent")), weights, what)


def _mle(reading: Reading, state: State, weights: Any) -> State:
    found = _mode(reading, False, weights, "the maximum of the likelihood")
    return without_populations(state, found, _UNDETERMINED.format("mle"))


def _map(reading: Reading, state: State, weights: Any) -> State:
    found = _mode(reading, True, weights, "the posterior mode").values
    return replace(state, draws=Draws.independent({k: found[k] for k in state.pmap.latents}, 1))


def _mean(reading: Reading, state: State, weights: Any) -> State:
    needed = variables(state.pmap.law.nodes, "latent")
    if discrete := [x for x in needed if "float" not in reading.graph.latents[x].dtype]:
        raise PredictiveError(
            f'{discrete} is discrete, so its posterior mean is not a value of it. Use point="best".'
        )
    return replace(state, draws=points.posterior_mean(state.draws))


NAMED_POINTS: dict[str, Callable[[Reading, State, Any], State]] = {
    "best": best,
    "mean": _mean,
    "map": _map,
    "mle": _mle,
}
