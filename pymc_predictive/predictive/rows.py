"""Decide whether the model and the draws determine a predictive at new rows."""

from collections.abc import Collection, Mapping
from hashlib import sha256

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.axes import Axis, Origins
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.node import DRAW, VALUE, Node, data_read, variables
from pymc_predictive.program.parameter_map import ParameterMap


def describe(origins: Origins) -> str:
    """The variables that an axis comes from, for a message."""
    names = {
        repr(node.name)
        if node.op == "input"
        else (node.op == "constant" and node.name) or "a constant array"
        for node, _ in origins
    }
    return ", ".join(sorted(names))


def moved_axes(
    pmap: ParameterMap,
    old: Mapping[str, np.ndarray],
    new: Mapping[str, np.ndarray],
    relabelled: Collection[Axis],
) -> set[Axis]:
    """The container axes along which the new data holds other rows than the old."""
    axes, outcome = pmap.law.axis_map, pmap.law.anchored
    moved = set()
    for name, array in new.items():
        if name not in pmap.containers or same(pmap, name, array, old[name]):
            continue
        pairs = enumerate(zip(array.shape, old[name].shape, strict=True))
        resized = [
            a
            for a, (n, before) in pairs
            if n != before and (pmap.containers[name], a) not in relabelled
        ]
        # Where the shape does not say which axis is new, it is the one that holds the rows.
        for axis in resized or ([pmap.row_axes[name]] if name in pmap.row_axes else []):
            origin, n = (pmap.containers[name], axis), array.shape[axis]
            if origin in relabelled:
                continue
            free = axis == pmap.row_axes.get(name) or any(
                origin in axes[outcome, a] for a in range(outcome.ndim)
            )
            if not free or (origin[0].broadcast[axis] and n != 1):
                raise PredictiveError(
                    f"{name!r} has shape {array.shape}, but its axis {axis} must keep the length "
                    f"it had in training, where the shape was {pmap.data[name].shape}."
                )
            moved.add(origin)
    return moved


def digest(array: np.ndarray) -> str:
    """A hash that equal values share, whatever the signs of their zeros and NaNs."""
    canonical = np.where(np.isnan(array), np.nan, array + 0.0)
    return sha256(np.ascontiguousarray(canonical, "<f8").data).hexdigest()


def same(pmap: ParameterMap, name: str, new: np.ndarray, old: np.ndarray) -> bool:
    """Whether a container's new values are its old ones."""
    if new.shape != old.shape:
        return False
    if name in pmap.withheld and old is pmap.data[name]:
        return digest(new) == pmap.withheld[name]
    return new is old or np.array_equal(new, old, equal_nan=True)


def check_moved(
    pmap: ParameterMap,
    moved: set[Axis],
    given: Collection[str],
    draws_shape: Mapping[str, tuple[int, ...]],
) -> None:
    """Refuse if anything that belongs to the old rows would be combined with the new ones."""
    if not moved:
        return
    axes, outcome = pmap.law.axis_map, pmap.law.anchored
    changed = describe(frozenset(moved))
    for node, lost in sorted(axes.losses, key=lambda loss: not loss[0].varies & VALUE):
        if not moved.isdisjoint(lost):
            _refuse_reduction(pmap, node, describe(lost & moved))
    stale: set[Axis] = set()
    for tie in axes.ties:
        sides = [axes[axis] for axis in tie]
        if any(not moved.isdisjoint(side) for side in sides):
            stale.update(*(side for side in sides if moved.isdisjoint(side)))
    # Behind a loop or a custom operation, only its length shows that something runs along the rows.
    count = min(pmap.data[node.name].shape[axis] for node, axis in moved)
    for side in (axes[outcome, a] for a in range(outcome.ndim)):
        for node, axis in side if not moved.isdisjoint(side) else ():
            if node.kind in ("latent", "constant"):
                shape = node.array.shape if node.op == "constant" else draws_shape[node.name]
                stale.update([(node, axis)] if shape[axis] >= count - 1 > 2 else [])

    def of(*kinds: str) -> Origins:
        return frozenset(x for x in stale if x[0].kind in kinds)

    if latents := of("latent"):
        raise PredictiveError(
            f"{describe(latents)} has one value for each training row, so its draws say nothing "
            f"about the new rows of {changed}. Marginalise it in the model (for a Gaussian "
            "process, use HSGP), or give it a labelled group dim that an index selects from."
        )
    if constants := of("constant", "arange"):
        raise PredictiveError(
            f"The model combines {changed} row by row with constant values "
            f"({describe(constants)}), which belong to the training rows. Wrap every covariate in "
            "pm.Data, and give them all."
        )
    if missing := frozenset(x for x in of("data") if x[0].name not in given):
        raise PredictiveError(
            f"New rows were given for {changed} but not for {describe(missing)}, which runs along "
            "the same rows. Give every container on that axis."
        )
    for node, origins in axes.batch_statistics:
        if not moved.isdisjoint(origins):
            raise PredictiveError(
                f"The model ranks, factorises or averages the rows of {describe(origins & moved)} "
                f"against each other ({node.op}), so new rows would get features on another scale. "
                "Compute those features outside the model, and give them as pm.Data."
            )


def refuse_renamed_rows(origins: Origins, dim: str) -> None:
    """New labels alone do not make new rows, if the rows have latents of their own."""
    if latents := frozenset(x for x in origins if x[0].kind == "latent"):
        raise PredictiveError(
            f"{describe(latents)} has one value for each training row, so its draws say nothing "
            f"about other labels along {dim!r}. If the rows are lasting groups, give them text "
            "labels in the model; to pick some rows, use .sel on the results."
        )


def refuse_other_rows(pmap: ParameterMap) -> None:
    """A model built on other observations than the trace's cannot use its row-level latents."""
    law = pmap.law
    if law.anchored.ndim != 1 or pmap.replicated or pmap.may_be_groups(pmap.dims[0]):
        return
    if latents := frozenset(x for x in law.axis_map[law.anchored, 0] if x[0].kind == "latent"):
        raise PredictiveError(
            f"{describe(latents)} has one value for each training row, but this model observes "
            f"other values of {pmap.var_name!r} than the trace was fitted to. Use the fitted model."
        )


def _refuse_reduction(pmap: ParameterMap, node: Node, names: str) -> None:
    if node.varies & VALUE:
        raise PredictiveError(
            f"{pmap.var_name!r} is one multivariate observation over the rows of {names}, so new "
            "rows would not be conditioned on the old. For a Gaussian process, use gp.conditional "
            "or HSGP."
        )
    if node.varies & DRAW:
        raise PredictiveError(
            f"The model reduces over the rows of {names} together with "
            f"{list(variables([node], 'latent'))}, so its meaning at new rows is not determined. "
            "Compute such a statistic from the data alone."
        )
    raise PredictiveError(
        f"The model picks out particular rows of {names} (a first value or a median, say), and at "
        "new rows it could mean the old or the new ones. Compute that number outside the model."
    )


def check_shapes(ensemble: Ensemble, changed: Collection[str]) -> None:
    """Refuse lengths that disagree, and indexes that are not positions."""
    law, evaluator = ensemble.law, ensemble.evaluator
    try:
        found = iter(evaluator.whole([n for tie in law.tied_lengths for n in tie]))
        for tie in law.tied_lengths:
            lengths = {int(next(found)): axis for axis in tie.values()}
            if len(lengths) > 1:
                sides = (f"{n} for {describe(law.axis_map[axis])}" for n, axis in lengths.items())
                raise PredictiveError(
                    f"Inconsistent row counts or shapes: an axis has length {' but '.join(sides)}."
                )
    except PredictiveError:
        raise
    except ValueError as error:
        raise PredictiveError(f"The shapes of the data and the draws disagree: {error}") from error
    for node, length in law.indexes:
        index, size = evaluator.whole([node, length])
        names = data_read([node])
        # The model was fitted with whatever a negative index meant in its own data.
        least = -size if set(names).isdisjoint(changed) else 0
        bad = index[(index < least) | ~(index < size) | (index != np.floor(index))]
        if bad.size:
            raise PredictiveError(
                f"The index {', '.join(map(repr, names))} holds {bad.flat[0]:g}, which is out of "
                f"range: it must be a whole number from 0 to {size - 1:g}. For an unseen group, "
                "give its label in coords and index that."
            )
