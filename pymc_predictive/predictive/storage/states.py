"""A state as plain data."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

import numpy as np
import pandas as pd

from pymc_predictive.errors import PredictiveError
from pymc_predictive.families.base import Family
from pymc_predictive.families.independent import Independent
from pymc_predictive.families.registry import BY_NAME
from pymc_predictive.predictive.placement import Placement
from pymc_predictive.predictive.state import Kind, State
from pymc_predictive.predictive.storage import limits
from pymc_predictive.predictive.storage.document import (
    Arrays,
    Json,
    expect,
    from_uniform,
    require,
    uniform,
)
from pymc_predictive.predictive.storage.labels import decode_index, encode_index
from pymc_predictive.predictive.storage.programs import decode_nodes, encode_nodes
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import Node
from pymc_predictive.program.parameter_map import ParameterMap

_NAMED = {str: object}
_STATE = {
    "kind": str, "notes": {str: str}, "target": object, "draws": dict, "placement": dict,
}  # fmt: skip
_DRAWS = {"values": _NAMED, "weights": object, "chain": object, "position": object}
_PLACEMENT = {"data": _NAMED, "coords": _NAMED, "seed": int}
_FAMILY = {"name": str, "settings": dict, "fixed": _NAMED, "products": [int]}
_LAW = {
    "name": str, "family": object, "params": {str: int}, "formulas": {str: int}, "rulers": [int],
    "atoms": [int], "conditions": [(int, str)], "batch_ndim": int, "joint_ndim": int,
    "discrete": bool,
}  # fmt: skip
_PLAIN = {
    "var_name": str, "dims": [str], "order": [str], "lengths": {str: int},
    "variable_dims": {str: [{str, None}]}, "upstream": {str: str}, "ignored": [str],
    "outcome_data": [str], "aliases": {str: str}, "replicated": bool, "withheld": {str: str},
    "bound": bool,
}  # fmt: skip
"""The fields of a parameter map that are stored as they are."""
_MAP = _PLAIN | {
    "nodes": list, "law": dict, "populations": {str: {int, str}}, "coords": _NAMED, "data": _NAMED,
}  # fmt: skip


def encode_coords(coords: Mapping[str, pd.Index], arrays: Arrays) -> Json:
    """The labels of some dims."""
    return {dim: encode_index(index, arrays, f"labels_{dim}") for dim, index in coords.items()}


def decode_coords(record: Json, arrays: Arrays) -> dict[str, pd.Index]:
    """Undo `encode_coords`."""
    return {dim: decode_index(index, arrays) for dim, index in record.items()}


def _put_all(values: Mapping[str, np.ndarray], arrays: Arrays, role: str) -> Json:
    return {
        name: arrays.put(np.asarray(x, float), f"{role}_{name}", by_draw=role == "draws")
        for name, x in values.items()
    }


def _get_all(record: Json, arrays: Arrays) -> dict[str, np.ndarray]:
    return {name: arrays.get(reference, "float") for name, reference in record.items()}


def encode_state(state: State, arrays: Arrays) -> Json:
    """Everything but the parameter map."""
    draws, placement = state.draws, state.placement
    return {
        "kind": state.kind,
        "notes": {name: repr(float(value)) for name, value in state.notes.items()},
        "target": _encode_family(state.target, arrays),
        "draws": {
            "values": _put_all(draws.values, arrays, "draws"),
            **{
                name: arrays.put(getattr(draws, name), name, by_draw=True)
                for name in ("weights", "chain", "position")
            },
        },
        "placement": {
            "data": _put_all(placement.data, arrays, "at"),
            "coords": encode_coords(placement.coords, arrays),
            "seed": int(placement.seed),
        },
    }


def decode_state(record: Json, arrays: Arrays, map_for: Callable[[Draws], ParameterMap]) -> State:
    """Undo `encode_state`, given a way to find the map."""
    expect(record, _STATE, "the state")
    require(record["kind"] in get_args(Kind), "the kind")
    at = record["placement"]
    expect(at, _PLACEMENT, "the placement")
    require(at["seed"] >= 0, "the seed")
    draws = _decode_draws(record["draws"], arrays)
    return State(
        record["kind"],
        map_for(draws),
        draws,
        _decode_family(record["target"], arrays),
        Placement(_get_all(at["data"], arrays), decode_coords(at["coords"], arrays), at["seed"]),
        {name: float(text) for name, text in record["notes"].items()},
    )


def _decode_draws(record: Json, arrays: Arrays) -> Draws:
    expect(record, _DRAWS, "the draws")
    weights = arrays.get(record["weights"], "float")
    chain, position = (arrays.get(record[name], "int") for name in ("chain", "position"))
    values = _get_all(record["values"], arrays)
    require(weights.ndim == 1 and chain.shape == position.shape == weights.shape, "the draw count")
    require(all(x.shape[-1:] == weights.shape for x in values.values()), "the draw count")
    require((weights >= 0).all() and abs(weights.sum() - 1) < 1e-6, "the sum of the weights")
    return Draws(values, weights, chain, position)


def _encode_family(family: Family | None, arrays: Arrays) -> Json:
    if family is None:
        return None
    products: list[int] = []
    while isinstance(family, Independent):
        products.insert(0, family.ndim)
        family = family.base
    if BY_NAME.get(family.name) is not type(family):
        raise PredictiveError(
            f"The family {family.name} is not one of pymc_predictive.families, so a file cannot "
            "name it. Pickle this predictive instead."
        )
    fixed = _put_all(family.fixed, arrays, "fixed")
    return {"name": family.name, "settings": family.settings, "fixed": fixed, "products": products}


def _decode_family(record: Json, arrays: Arrays) -> Family | None:
    if record is None:
        return None
    expect(record, _FAMILY, "a family")
    require(record["name"] in BY_NAME, f"the family {record['name']!r}")
    family = BY_NAME[record["name"]](**record["settings"], **_get_all(record["fixed"], arrays))
    require(min(record["products"], default=1) > 0, "a product of families")
    limits.within(sum(record["products"]), limits.RANK, "The rank of a product of families")
    for ndim in record["products"]:
        family = Independent(family, ndim)
    return family


def encode_map(pmap: ParameterMap, arrays: Arrays) -> Json:
    """A parameter map whose nodes are all on the allow-list."""
    law = pmap.law
    nodes, at = encode_nodes(pmap.nodes, arrays)
    kept = {name: x for name, x in pmap.data.items() if name not in pmap.withheld}
    stored = _put_all(kept, arrays, "data")
    return {
        **{name: _as_json(getattr(pmap, name)) for name in _PLAIN},
        "coords": encode_coords(pmap.coords, arrays),
        "data": {
            name: stored[name] if name in kept else uniform(x.shape, x.flat[0] if x.size else 0)
            for name, x in pmap.data.items()
        },
        "populations": {k: x if isinstance(x, str) else at[x] for k, x in pmap.populations.items()},
        "law": {
            "name": law.name,
            "family": _encode_family(law.family, arrays),
            "params": {name: at[x] for name, x in law.params.items()},
            "formulas": {name: at[x] for name, x in law.formulas.items()},
            "rulers": [at[x] for x in law.rulers],
            "atoms": [at[x] for x in law.atoms],
            "conditions": [[at[x], text] for x, text in law.conditions.items()],
            "batch_ndim": law.batch_ndim,
            "joint_ndim": law.joint_ndim,
            "discrete": bool(law.discrete),
        },
        "nodes": nodes,
    }


def _as_json(value: Any) -> Json:
    return dict(value) if isinstance(value, Mapping) else value


def _frozen(value: Json) -> Any:
    if type(value) is dict:
        return {key: _frozen(x) for key, x in value.items()}
    return tuple(value) if type(value) is list else value


def decode_map(record: Json, arrays: Arrays) -> ParameterMap:
    """Undo `encode_map`."""
    expect(record, _MAP, "the parameter map")
    nodes = decode_nodes(record["nodes"], arrays)

    def node(position: int) -> Node:
        require(0 <= position < len(nodes), f"the reference to operation {position}")
        return nodes[position]

    stored = record["law"]
    expect(stored, _LAW, "the law")
    law = Law(
        stored["name"],
        _decode_family(stored["family"], arrays),
        {name: node(k) for name, k in stored["params"].items()},
        tuple(map(node, stored["rulers"])),
        stored["batch_ndim"],
        stored["joint_ndim"],
        {name: node(k) for name, k in stored["formulas"].items()},
        tuple(map(node, stored["atoms"])),
        {node(k): text for k, text in stored["conditions"]},
        stored["discrete"],
    )
    return ParameterMap(
        law=law,
        coords=decode_coords(record["coords"], arrays),
        data={
            name: from_uniform(x) if name in record["withheld"] else arrays.get(x, "float")
            for name, x in record["data"].items()
        },
        populations={k: x if type(x) is str else node(x) for k, x in record["populations"].items()},
        **{name: _frozen(record[name]) for name in _PLAIN},
    )
