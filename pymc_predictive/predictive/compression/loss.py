"""The KL that a subset loses at the predictive's own rows, measured apart from the selection."""

from contextlib import suppress
from math import prod

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.quadrature import expectation
from pymc_predictive.predictive.compression.probes import (
    Probes,
    Subset,
    divergence,
    in_bulk,
    predictive_at,
)
from pymc_predictive.predictive.compression.sites import given_effects
from pymc_predictive.predictive.state import State
from pymc_predictive.program.draws import INTEGRATION_NODES
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.node import DRAW
from pymc_predictive.program.scalar_view import ScalarView

_WORK = 2**25
_FEWEST_PROBES, _MOST_PROBES = 2048, 8192
_INTEGRATED_ROWS = 32


class Loss:
    """Measures subsets of a state's draws against all of them."""

    def __init__(self, state: State, rng: np.random.Generator) -> None:
        self._state, self._probes = state, _probes(state, rng)

    def of(self, subset: Subset) -> tuple[float, float]:
        """The KL averaged over rows, and its error."""
        source, simulated = self._state.source, divergence(self._probes, subset)
        if self._state.target is None and _narrows(source.marginal, subset):
            return np.inf, 0.0
        simple = not (source.law.event_ndim or source.integrates)
        if simple and source.size <= _INTEGRATED_ROWS and np.isfinite(simulated[0]):
            # A law that defeats quadrature still has its simulated figure, with the error of that.
            # Mass below the least float can make a finite integral look divergent.
            with suppress(PredictiveError):
                if np.isfinite((integrated := self._integrated(subset))[0]):
                    return integrated
        return simulated

    def _integrated(self, subset: Subset) -> tuple[float, float]:
        """Quadrature also sees outcomes that are too rare to be simulated."""
        state, source = self._state, self._state.source
        rows = np.arange(source.size)
        whole, few = (
            predictive_at(x, state.target, state.pmap.var_name, rows)[0]
            for x in (source, source.with_draws(source.draws.subset(*subset)))
        )

        def gap(at: np.ndarray, y: np.ndarray, logp: np.ndarray) -> np.ndarray:
            log_ratio = few.log_mean("logp", y, at) - logp
            return (np.expm1(log_ratio) - log_ratio)[..., None]

        kl, error = expectation(ScalarView(whole), rows, gap, rtol=1e-4, atol=1e-16)
        return float(kl.mean()), float(error.mean())


def _narrows(source: Ensemble, subset: Subset) -> bool:
    """Whether the subset gives up an edge of the support, which probes would seldom meet."""
    law = source.law
    # Bounds are found around the atoms, which must stay put. Probes do meet a lost atom.
    if law.event_ndim or source.integrates or any(x.varies & DRAW for x in law.atoms):
        return False
    edges = [*law.breaks, *map(law.formula, ("lower", "upper"))]
    if not any(x is not None and x.varies & DRAW for x in edges):
        return False
    rows = np.arange(0, source.size, source.size // _FEWEST_PROBES + 1)
    few = source.with_draws(source.draws.subset(*subset))
    kept, whole = (ScalarView(x).bounds(rows) for x in (few, source))
    return not np.allclose(kept, whole, rtol=1e-12, atol=0)


def _probes(state: State, rng: np.random.Generator) -> list[Probes]:
    """As many probes as a fixed amount of work allows."""
    source, name = state.source, state.pmap.var_name
    # Outcomes at unseen groups can be found by inversion only given the groups' effects.
    inverted = state.target is None and source.law.formula("draw") is None
    sources = given_effects(source, rng) if inverted else [source]
    held = INTEGRATION_NODES if source.integrates else len(source.draws)
    count = int(np.clip(_WORK // (held * prod(source.event_shape)), _FEWEST_PROBES, _MOST_PROBES))
    return [in_bulk(x, state.target, name, count // len(sources), rng) for x in sources]
