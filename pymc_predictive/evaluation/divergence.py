"""KL divergence between ensembles, by the most exact method that applies."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families import divergence as closed_forms
from pymc_predictive.families.base import Family, Params
from pymc_predictive.families.independent import Independent
from pymc_predictive.numerics.quadrature import expectation
from pymc_predictive.numerics.scalar import ScalarLaws
from pymc_predictive.predictive import queries
from pymc_predictive.predictive.extended import own_family
from pymc_predictive.program.draws import INTEGRATION_NODES, even_slices
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.scalar_view import ScalarView, sample

_CHUNK = 2**21


class Estimate(NamedTuple):
    """A divergence for each row, its error, and how it was obtained."""

    kl: np.ndarray
    error: np.ndarray
    method: str


def closed_form(
    p: Ensemble, p_rows: np.ndarray, q: Ensemble, q_rows: np.ndarray
) -> Estimate | None:
    """The exact divergence between two single members, where there is a formula."""
    if p.member is None or q.member is None:
        return None
    parts = []
    width = prod(p.event_shape) ** (1 if isinstance(p.member, Independent) else 2)
    for part in even_slices(len(p_rows), max(1, _CHUNK // width)):
        found = closed_forms.kl(
            p.member, p.parameters(p_rows[part]), q.member, q.parameters(q_rows[part])
        )
        if found is None:
            return None
        parts.append(found)
    return Estimate(np.concatenate(parts), np.zeros(len(p_rows)), "closed form")


class Reindexed:
    """Scalar laws whose rows are those of another batch, picked by an index."""

    def __init__(self, laws: ScalarLaws, index: np.ndarray) -> None:
        self.discrete, self.tails = laws.discrete, laws.tails
        self._laws, self._index = laws, index

    def __getattr__(self, name: str) -> Any:
        return lambda rows, *args: getattr(self._laws, name)(self._index[rows], *args)


def by_quadrature(p: ScalarLaws, p_rows: np.ndarray, q: ScalarLaws, q_rows: np.ndarray) -> Estimate:
    """The divergence between scalar laws, by summation or adaptive quadrature."""
    lower, upper = q.bounds(q_rows)
    atoms, own_atoms = q.atoms(q_rows), p.atoms(p_rows)
    own_lower, own_upper = p.bounds(p_rows)

    def log_ratio(rows: np.ndarray, y: np.ndarray, logp: np.ndarray) -> np.ndarray:
        logq = q.logp(q_rows[rows], y)
        if own_atoms.size or atoms.size:
            # A point mass is infinitely more likely than a density at the same point.
            ours, theirs = ((y[..., None] == a[rows, None]).any(-1) for a in (own_atoms, atoms))
            logq = np.where(ours & ~theirs, -np.inf, np.where(theirs & ~ours, logp, logq))
        return (logp - np.where(np.isnan(logq), -np.inf, logq))[..., None]

    # Mass beyond the other's support counts, however little of it there is.
    rows = np.flatnonzero((own_lower >= lower) & (own_upper <= upper))
    breaks = np.hstack([lower[:, None], upper[:, None], atoms, q.breaks(q_rows)])
    kl, error = np.full(len(p_rows), np.inf), np.zeros(len(p_rows))
    found = expectation(
        Reindexed(p, p_rows), rows, log_ratio, breaks=breaks[rows], rtol=1e-9, atol=1e-13
    )
    kl[rows], error[rows] = np.maximum(found[0][:, 0], 0.0), found[1][:, 0]
    return Estimate(kl, error, "summation" if p.discrete else "quadrature")


class Sampler(NamedTuple):
    """A distribution at some rows, as simulation needs it."""

    ensemble: Ensemble
    rows: np.ndarray

    def draw(self, part: slice, count: int, seed: Sequence[int]) -> np.ndarray:
        rng = np.random.default_rng(seed)
        rows = self.rows[part]
        chosen = self.ensemble.choose(count, rng)
        distinct, inverse = np.unique(rows, return_inverse=True)
        return sample(self.ensemble, chosen, rng, distinct)[inverse]

    def logp(self, part: slice, y: np.ndarray) -> np.ndarray:
        if self.ensemble.integrates:
            # Refuses where there are too many unseen groups for the nodes.
            queries.logp(self.ensemble, y[..., :4], self.rows[part])
        return self.ensemble.log_mean("logp", y, self.rows[part])


def _control(p: Sampler, q: Sampler) -> tuple[Sampler, np.ndarray] | None:
    """The projection of q, and its exact divergence from p, where both are at hand."""
    family: Family | None = own_family(q.ensemble.law)
    if p.ensemble.member is None or q.ensemble.member is not None or family is None:
        return None
    if joint := q.ensemble.law.joint_ndim:
        family = Independent(family, joint)
    params: Params | None = q.ensemble.project(family, q.rows)
    if params is None:
        return None
    twin = Sampler(
        Ensemble.of_member(family, params, q.ensemble.event_shape), np.arange(len(q.rows))
    )
    exact = closed_form(*p, *twin)
    return None if exact is None or not np.isfinite(exact.kl).all() else (twin, exact.kl)


def _integrand(logp: np.ndarray, logq: np.ndarray, log_proposal: np.ndarray) -> np.ndarray:
    """(p log(p / q) - p + q) / proposal, which is never negative."""
    p, q, ratio = np.exp(logp - log_proposal), np.exp(logq - log_proposal), logp - logq
    close = p * (np.expm1(-ratio) + ratio)
    return np.where(logp > -np.inf, np.where(np.abs(ratio) < 1, close, p * ratio - p + q), q)


@np.errstate(all="ignore")
def by_simulation(p: Sampler, q: Sampler, count: int, seed: int) -> Estimate:
    """The divergence by Monte Carlo, with a standard error.

    Outcomes come equally from both sides, which bounds the weights. Where the divergence to q's
    projection is known exactly, only the difference from it is simulated. The same seed gives
    every q the same outcomes from p, and the same random numbers behind its own.
    """
    control = _control(p, q)
    sources = [p, q] if control is None else [p, q, control[0]]
    kl, error = np.empty((2, len(p.rows)))
    width = count * len(sources) * prod(p.ensemble.event_shape)
    for k, part in enumerate(even_slices(len(p.rows), max(1, 4 * _CHUNK // width))):
        batches = []
        for b, batch in enumerate(even_slices(count, max(1, 4 * _CHUNK * count // width))):
            size = batch.stop - batch.start
            y = np.concatenate(
                [x.draw(part, size, [seed, k, b, s]) for s, x in enumerate(sources)], -1
            )
            logs = [x.logp(part, y) for x in sources]
            proposal = special.logsumexp(logs, axis=0) - np.log(len(sources))
            found = np.array([_integrand(logs[0], x, proposal) for x in logs[1:]])
            batches.append(found.reshape(*found.shape[:2], len(sources), size))
        # One outcome from each source makes one independent replicate.
        terms = np.concatenate(batches, -1).mean(axis=2)
        estimate = terms[0]
        if control is not None:
            centred = terms - terms.mean(axis=-1, keepdims=True)
            # Each replicate's slope is fitted to the others, which keeps the estimate unbiased.
            products = centred * centred[1]
            others = products.sum(-1, keepdims=True) - products * count / (count - 1)
            slope = np.nan_to_num(others[0] / others[1], posinf=0, neginf=0) if count > 3 else 1.0
            estimate = estimate - slope * (terms[1] - control[1][part, None])
        infinite = np.isposinf(terms[0]).any(axis=-1)
        kl[part] = np.where(infinite, np.inf, np.maximum(estimate.mean(axis=-1), 0.0))
        error[part] = np.where(infinite, 0.0, estimate.std(axis=-1, ddof=1) / np.sqrt(count))
    if np.isnan(kl).any():
        raise PredictiveError("A density was undefined (NaN) at a simulated outcome.")
    return Estimate(kl, error, "Monte Carlo")


def affordable_draws(ensembles: Sequence[Ensemble], rows: int) -> int:
    """A number of simulated outcomes whose cost is about the same for any problem."""
    held = max(INTEGRATION_NODES if x.integrates else len(x.draws) for x in ensembles)
    cost = max(rows, 1) * (held + 200) * prod(ensembles[0].event_shape)
    return int(np.clip(2**28 // cost, 1000, 50_000))


def divergence(p: Sampler, q: Sampler, count: int, seed: int) -> Estimate:
    """KL(p || q) for each pair of rows."""
    if not len(p.rows):
        return Estimate(np.zeros(0), np.zeros(0), "closed form")
    if (exact := closed_form(*p, *q)) is not None:
        return exact
    if not p.ensemble.law.event_ndim:
        return by_quadrature(ScalarView(p.ensemble), p.rows, ScalarView(q.ensemble), q.rows)
    if all(map(_is_product, (p.ensemble, q.ensemble))):
        p_parts, q_parts = (Sampler(x.marginal, x.marginal_rows(rows)) for x, rows in (p, q))
        terms = divergence(p_parts, q_parts, count, seed)
        kl, error = (x.reshape(len(p.rows), -1).sum(axis=1) for x in terms[:2])
        return Estimate(kl, error, terms.method)
    return by_simulation(p, q, count, seed)


def _is_product(ensemble: Ensemble) -> bool:
    """Whether the coordinates of an event are independent scalars."""
    law = ensemble.law
    return law.joint_ndim == law.event_ndim and len(ensemble.draws) == 1 and not ensemble.integrates
