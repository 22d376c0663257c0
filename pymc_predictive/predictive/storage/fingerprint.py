"""Tell whether a model is the one behind a file, by what it computes.

The graphs of one model differ between versions of PyMC, but their values do not.
"""

from contextlib import suppress

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.node import Node, constant, rewrite
from pymc_predictive.program.parameter_map import ParameterMap
from pymc_predictive.program.scalar_view import sample

Sums = dict[str, list[float]]
"""For each part of a model, a weighted sum of its values and of their magnitudes."""

_DRAWS = 3
_ROWS = 64
# PyMC 5 computes parts of its densities in single precision.
_LAW_TOLERANCE = 1e-6
_DATA_TOLERANCE = 1e-12
_GOLDEN = (5**0.5 - 1) / 2


def _ensemble(pmap: ParameterMap, draws: Draws) -> Ensemble:
    weighted = np.flatnonzero(draws.weights)
    chosen = weighted[:: len(weighted) // _DRAWS + 1]
    return Ensemble(pmap.law, pmap.evaluator(draws.subset(chosen, np.ones(len(chosen)))))


def _rows(ensemble: Ensemble) -> np.ndarray:
    return np.arange(0, ensemble.size, ensemble.size // _ROWS + 1)


def probes(pmap: ParameterMap, draws: Draws) -> np.ndarray | None:
    """Simulated outcomes at which to compare densities; None where parameters say it all."""
    if pmap.law.family is not None:
        return None
    ensemble = _ensemble(pmap, draws)
    rows = _rows(ensemble)
    with suppress(PredictiveError):
        return sample(ensemble, np.arange(len(ensemble.draws)), np.random.default_rng(0), rows)
    # With no sampler, these lie in the support of real vectors, of counts and of shares.
    shape = (len(rows), *ensemble.event_shape, 1)
    return np.full(shape, 1.0 if pmap.law.discrete else 1 / shape[-2])


def _summed(values: np.ndarray) -> list[float]:
    # Unequal weights tell one order of the values from another.
    flat = np.nan_to_num(np.ravel(values).astype(float), nan=-7.0, posinf=11.0, neginf=-13.0)
    weights = (1 + np.arange(flat.size) * _GOLDEN % 1) / (2 * flat.size or 1)
    return [float(weights @ flat), float(weights @ np.abs(flat))]


def _without_noise(node: Node, inputs: list[Node]) -> Node | None:
    return sum(inputs, constant(0.3)) if node.op == "noise" else None


def law_sums(pmap: ParameterMap, draws: Draws, outcomes: np.ndarray | None) -> Sums:
    """The likelihood and the populations at the training rows, for a few of the draws."""
    ensemble, law = _ensemble(pmap, draws), pmap.law
    nodes = {
        f"the prior of {name!r}": rewrite([prior], _without_noise)[0]
        for name, prior in pmap.populations.items()
        if isinstance(prior, Node)
    }
    if law.family is not None:
        nodes |= {f"the parameter {name!r} of {law.name}": x for name, x in law.params.items()}
    found = ensemble.evaluator.by_draw(nodes) if nodes else {}
    if law.family is None and outcomes is not None:
        found["the density"] = ensemble.log_by_draw("logp", outcomes, _rows(ensemble))
    return {part: _summed(values) for part, values in found.items()}


def data_sums(pmap: ParameterMap) -> Sums:
    """The training values of every container but the outcome's."""
    return {name: _summed(x) for name, x in pmap.data.items() if name not in pmap.outcome_data}


def mismatch(cause: str) -> PredictiveError:
    """The refusal of a model."""
    return PredictiveError(
        f"The model does not match the file: {cause}. Pass the model that the predictive was made "
        "from, holding the data that it was fitted to."
    )


def _differing(stored: Sums, found: Sums, tolerance: float) -> list[str]:
    return [
        part
        for part, sums in stored.items()
        if part not in found or not np.allclose(found[part], sums, 0, tolerance * sums[1])
    ]


def check_data(pmap: ParameterMap, stored: Sums) -> None:
    """Refuse a model whose containers do not hold the training values."""
    if names := _differing(stored, data_sums(pmap), _DATA_TOLERANCE):
        raise mismatch(f"its containers {names} hold other values")


def check_law(pmap: ParameterMap, draws: Draws, outcomes: np.ndarray | None, stored: Sums) -> None:
    """Refuse a model that computes something else from the same draws."""
    if parts := _differing(stored, law_sums(pmap, draws, outcomes), _LAW_TOLERANCE):
        raise mismatch(f"it differs in {' and '.join(parts)}")
