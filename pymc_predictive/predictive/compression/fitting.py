"""Subsets of growing size whose weighted densities match the mixture's at many probes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from pymc_predictive.families.independent import Independent
from pymc_predictive.predictive.compression.probes import ROUNDING, Subset, allowance, survey
from pymc_predictive.predictive.compression.selection import Selection
from pymc_predictive.predictive.state import State
from pymc_predictive.program.workers import workers

_CANDIDATES = 2048
_STAGES = ((128, 2048), (1536, 8192))
"""The most draws of each stage, and its probes for each site. More draws can overfit more."""
_GROWTH = 1.1
_FINAL_ROUNDS = 16
"""Rounds of overshooting and pruning, which gain most on small subsets."""
_LATE_ROUNDS = 4
"""Large subsets grow in long steps, each of which leaves more to undo."""
_MADE_UP_WEIGHT = 0.25
_TAIL_WEIGHT = 10.0
"""Every tail must be within its allowance, while the KL need only be so on average."""


def subsets(
    places: Sequence[State], most: int, tails: bool, rng: np.random.Generator
) -> Iterator[Subset]:
    """Ever larger subsets, of up to ``most`` draws."""
    places, size = _mixtures(places), 1
    pool = _candidates(places, tails, rng)
    for largest, probes in _STAGES:
        if size > most:
            return
        selection = _selection(places, pool, probes, tails, min(largest, most), rng)
        while size <= min(largest, most):
            subset = _best(
                selection, pool, size, rounds=1 if size <= _STAGES[0][0] else _LATE_ROUNDS
            )
            yield subset
            size = ceil(size * _GROWTH)
    while size <= most:
        yield _filled(places, subset, size, rng)
        size = ceil(size * _GROWTH**2)


def subset_of_size(places: Sequence[State], size: int, rng: np.random.Generator) -> Subset:
    """The best subset found with exactly this many draws."""
    places = _mixtures(places)
    pool = _candidates(places, False, rng)
    largest, probes = next((stage for stage in _STAGES if size <= stage[0]), _STAGES[-1])
    count = min(size, largest)
    subset = _best(_selection(places, pool, probes, False, count, rng), pool, count, _FINAL_ROUNDS)
    return subset if len(subset.chosen) == size else _filled(places, subset, size, rng)


def _mixtures(places: Sequence[State]) -> Sequence[State]:
    """Weights that keep a mixture keep its projection; a product needs only the marginals."""
    if places[0].target is None:
        return places
    pmap = places[0].pmap
    if isinstance(places[0].target, Independent):
        pmap = replace(pmap, law=pmap.law.marginal)
    return [replace(place, pmap=pmap, target=None) for place in places]


def _features(
    places: Sequence[State], pool: np.ndarray, count: int, tails: bool, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Blocks of (probes, pool) errors, scaled by the error that is allowed."""
    tails = tails and not places[0].source.marginal.law.event_ndim
    # Each survey makes up new rows, and bounds the size of a block.
    share = min(count, 2048)
    for _ in range(count // share):
        for site in survey(places, share // 4 if tails else share, 2 * share * tails, rng):
            scans = (part.scan(pool) for part in site.bulk)
            deviations, variance = map(np.concatenate, zip(*scans, strict=True))
            importance = np.concatenate([part.importance for part in site.bulk])
            weight = (_MADE_UP_WEIGHT if site.made_up else 1) / max(importance @ variance, ROUNDING)
            yield deviations * np.sqrt(weight * importance)[:, None]
            for part in site.tails:
                deviations, variance = part.scan(pool)
                weight = _TAIL_WEIGHT / max(len(variance) * len(site.tails), 1)
                deviations *= (np.sqrt(weight) / allowance(variance))[:, None]
                yield deviations


def _candidates(places: Sequence[State], tails: bool, rng: np.random.Generator) -> np.ndarray:
    """The most influential draws, which no others can replace, and a sample of the rest."""
    weights = places[0].draws.weights
    everything = np.arange(len(weights))
    if len(weights) <= _CANDIDATES:
        return everything
    blocks = _features(places, everything, 128, tails, rng)
    influence = weights * np.sqrt(sum(np.square(block).sum(axis=0) for block in blocks))
    outlying, rest = np.split(np.argsort(-influence), [_CANDIDATES // 2])
    # The least of exponential waiting times are a sample by weight, without replacement.
    waits = rng.exponential(size=len(rest)) / weights[rest]
    return np.concatenate([outlying, rest[np.argsort(waits)[: _CANDIDATES // 2]]])


def _selection(
    places: Sequence[State],
    pool: np.ndarray,
    count: int,
    tails: bool,
    most: int,
    rng: np.random.Generator,
) -> Selection:
    gram = np.zeros((len(pool), len(pool)))
    for block in _features(places, pool, count, tails, rng):
        block = _informative(block, rng)
        gram += block.T @ block
    return Selection(gram, most)


def _informative(block: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same sum of squares in expectation, from fewer of the probes that add little to it."""
    energy = np.einsum("ij,ij->i", block, block)
    chance = np.minimum(2 * len(energy) * energy / max(energy.sum(), ROUNDING), 1)
    kept = rng.random(len(block)) < chance
    return block[kept] / np.sqrt(chance[kept])[:, None]


def _best(selection: Selection, pool: np.ndarray, size: int, rounds: int) -> Subset:
    # The steps are too small to share, and waiting BLAS threads would slow them.
    with workers(parallel=True):
        chosen, weights = selection.best(size, rounds)
    return Subset(pool[chosen], weights)


def _filled(places: Sequence[State], few: Subset, size: int, rng: np.random.Generator) -> Subset:
    """A subset brought up to a size with evenly spaced draws, in the share that errs least."""
    draws, count = places[0].draws, size - len(few.chosen)
    rest = np.setdiff1d(np.arange(len(draws)), few.chosen)
    thinned = Subset.of(draws, rest[np.arange(count) * len(rest) // count])
    probes = survey(places, _STAGES[0][1], 0, rng)[-1].bulk
    own, other = (
        np.expm1(np.concatenate([part.log_ratio(subset) for part in probes]))
        for subset in (few, thinned)
    )
    gap = own - other
    share = np.clip(own @ gap / max(gap @ gap, ROUNDING), 1e-12, count / size)
    weights = np.concatenate([(1 - share) * few.weights, share * thinned.weights])
    return Subset(np.concatenate([few.chosen, thinned.chosen]), weights)
