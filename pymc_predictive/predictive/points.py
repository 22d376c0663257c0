"""The points at which a plugin can sit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from pymc_predictive.families import divergence
from pymc_predictive.numerics.quantiles import quantile
from pymc_predictive.predictive import extended
from pymc_predictive.predictive.optimise import Objective
from pymc_predictive.program import build
from pymc_predictive.program.draws import Block, Draws
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.evaluator import Evaluator, Tile
from pymc_predictive.program.node import Node
from pymc_predictive.program.scalar_view import ScalarView, sample

_SIMULATED_OUTCOMES = 2**16
_LISTED_COUNTS = 128
_PANEL_NODES = 6
# Normal scores of the quantiles between which the quadrature rule lays its panels.
_PANEL_EDGES = np.array([-2.5, -1.5, -0.7, 0, 0.7, 1.5, 2.5])


def _summed(
    mixture: Ensemble,
    draws: Draws,
    nodes: list[Node],
    terms: Callable[[Tile, list[np.ndarray]], np.ndarray],
    value: np.ndarray | None = None,
) -> np.ndarray:
    """Sum ``terms(tile, arrays)`` over rows for each draw; infinite where a draw is invalid."""
    evaluator = replace(mixture.evaluator, draws=draws)
    parts: dict[tuple[float, int, int], np.ndarray] = {}

    def collect(block: Block, tile: Tile, arrays: list[np.ndarray]) -> None:
        total = np.zeros(len(draws))
        total[block.owners] = terms(tile, arrays)
        first = tile.rows.start if isinstance(tile.rows, slice) else tile.rows[0]
        parts[block.before, first, tile.values.start] = total

    evaluator.sweep(nodes, mixture.shape, collect, value=value)
    total = np.sum([parts[key] for key in sorted(parts)], axis=0)
    checks = {str(k): build.reduce("sum", x) for k, x in enumerate(mixture.law.violations)}
    invalid = sum(evaluator.by_draw(checks).values()) if checks else 0
    return np.where(np.isnan(total) | (invalid > 0), np.inf, total)


def kl_from_mixture(mixture: Ensemble, name: str) -> Objective:
    """KL(mixture || model at a point), summed over rows, up to a constant.

    A point's density is a product over rows, so predicting rows jointly changes nothing.
    """
    mixture = mixture.marginal
    law = mixture.law
    family, likelihood = extended.own_family(law), law.family
    if family is None or likelihood is None:
        return _cross_entropy(mixture)
    # Inside the family, the mixture may be replaced by its projection.
    ours = extended.project(mixture, family, name)

    def terms(tile: Tile, arrays: list[np.ndarray]) -> np.ndarray:
        theirs = {
            k: np.moveaxis(x[..., 0, :], -1, 0) for k, x in zip(law.params, arrays, strict=True)
        }
        here = {k: x[tile.rows] for k, x in ours.items()}
        found = divergence.kl(family, here, likelihood, theirs)
        assert found is not None
        return found.sum(axis=-1)

    return lambda draws: _summed(mixture, draws, list(law.params.values()), terms)


def _cross_entropy(mixture: Ensemble) -> Objective:
    if mixture.law.event_ndim:
        rng = np.random.default_rng(0)
        count = max(64, _SIMULATED_OUTCOMES // mixture.size)
        value = sample(mixture, mixture.choose(count, rng), rng)
        weights = np.full((mixture.size, count), 1 / count)
    else:
        value, weights = _rule(ScalarView(mixture), np.arange(mixture.size))

    def terms(tile: Tile, arrays: list[np.ndarray]) -> np.ndarray:
        w = weights[tile.rows, tile.values, None]
        return -np.where(w > 0, w * arrays[0], 0.0).sum(axis=(0, 1))

    return lambda draws: _summed(mixture, draws, [mixture.law.density("logp")], terms, value)


def _rule(view: ScalarView, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fixed nodes and weights for expectations under each row's law."""
    lower, upper = (x[:, None] for x in view.bounds(rows))
    marks = view.landmarks(rows)
    levels = special.ndtr(_PANEL_EDGES)
    if marks.shape[1] > 1:
        edges = np.quantile(marks, levels, axis=1).T
    else:
        edges = quantile(view, rows, np.tile(levels, (len(rows), 1)))
    width = np.maximum(edges[:, -1:] - edges[:, :1], 2.0 if view.discrete else 1e-300)
    growth = width * np.array([0.15, 0.5, 1.5, 6, 40])
    cuts = [edges, edges[:, :1] - growth, edges[:, -1:] + growth, view.breaks(rows)]
    # Panels shrink towards a bound, where the density may have a pole.
    cuts += [
        end + (edges[:, 3:4] - end) * np.array([1e-5, 1e-3, 0.05])
        for end in (lower, upper)
        if np.isfinite(end).all()
    ]
    joined = np.hstack(cuts)
    edges = np.sort(
        np.clip(np.where(np.isfinite(joined), joined, edges[:, :1]), lower, upper), axis=1
    )
    if view.discrete:
        y, steps = _integer_panels(edges)
    else:
        nodes, gauss = special.roots_legendre(_PANEL_NODES)
        half = np.diff(edges)[..., None] / 2
        atoms = view.atoms(rows)
        y = np.hstack(
            [
                (edges[:, :-1, None] + half * (1 + nodes)).reshape(len(rows), -1),
                np.nan_to_num(atoms, posinf=0, neginf=0),
            ]
        )
        steps = np.hstack([(half * gauss).reshape(len(rows), -1), np.isfinite(atoms)])
    with np.errstate(all="ignore"):
        weights = np.nan_to_num(
            np.where(steps > 0, steps * np.exp(view.logp(rows, y)), 0.0), posinf=0
        )
    used = (weights > 1e-16).any(axis=0)
    return y[:, used], (weights / weights.sum(axis=1, keepdims=True))[:, used]


def _integer_panels(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every integer of a short panel; in a long one, the middles of equal runs."""
    edges = np.ceil(edges) + (np.arange(edges.shape[1]) == edges.shape[1] - 1)
    lengths = np.diff(edges)[..., None]
    share = np.arange(_LISTED_COUNTS // 4 + 1) / (_LISTED_COUNTS // 4)
    starts = edges[:, :-1, None] + np.floor(lengths * share)
    steps = np.diff(starts).reshape(len(edges), -1)
    y = np.floor(starts[..., :-1].reshape(steps.shape) + (steps - 1).clip(0) / 2)
    order = np.argsort(steps == 0, axis=1, kind="stable")[
        :, : np.count_nonzero(steps, axis=1).max()
    ]
    return np.take_along_axis(y, order, 1), np.take_along_axis(steps, order, 1)


def negative(node: Node, training: Evaluator) -> Objective:
    """Minus a scalar log density of the latents."""
    return lambda draws: -replace(training, draws=draws).by_draw({"": node})[""]


def posterior_mean(draws: Draws) -> Draws:
    """The weighted mean of every latent."""
    return Draws.single({name: x @ draws.weights for name, x in draws.values.items()})
