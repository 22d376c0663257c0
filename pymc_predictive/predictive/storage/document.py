"""A predictive as plain data: a JSON header, and the arrays that it names."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.storage import limits

Json = Any
DTYPES = {"float": np.dtype(float), "int": np.dtype(np.int64), "bool": np.dtype(bool)}


def require(holds: Any, what: str) -> None:
    """Refuse a header that breaks a rule of the format."""
    if not holds:
        raise PredictiveError(f"The stored predictive is malformed: {what} is not valid.")


def conforms(value: Json, schema: Any) -> bool:
    """Whether a value fits a schema.

    A schema is a type, None, ``object`` for anything, a set of alternative types, ``[item]``, a
    tuple of items, ``{str: item}``, or a dict of fields. A bool is no int here.
    """
    if isinstance(schema, list):
        return type(value) is list and all(conforms(x, schema[0]) for x in value)
    if isinstance(schema, tuple):
        fits = type(value) is list and len(value) == len(schema)
        return fits and all(map(conforms, value, schema))
    if isinstance(schema, dict):
        if type(value) is not dict or not (str in schema or value.keys() == schema.keys()):
            return False
        return all(conforms(x, schema.get(key, schema.get(str))) for key, x in value.items())
    if isinstance(schema, set):
        return any(conforms(value, one) for one in schema)
    return schema is object or value is schema is None or type(value) is schema


def expect(value: Json, fields: dict[str, Any], what: str) -> None:
    """Refuse a record unless it has exactly these fields, each of which fits its schema."""
    require(type(value) is dict and value.keys() == fields.keys(), f"the set of fields of {what}")
    for key, schema in fields.items():
        require(conforms(value[key], schema), f"the field {key!r} of {what}")


@dataclass
class Arrays:
    """The arrays of one file. The header names each one's variable, or holds it inline."""

    variables: dict[str, np.ndarray] = field(default_factory=dict)
    by_draw: set[str] = field(default_factory=set)
    """The variables whose last axis runs over the draws."""

    def put(self, array: np.ndarray, hint: str, by_draw: bool = False) -> Json:
        """Add an array, under a name that resembles the hint."""
        check_shape(array.shape, repr(hint))
        kind = {"b": "bool", "i": "int"}.get(array.dtype.kind, "float")
        # NetCDF has no fixed dim of length 0, and a variable costs far more than one number.
        if not array.size or not (array.ndim or by_draw):
            return uniform(array.shape, array.flat[0] if array.size else 0, kind)
        name = re.sub(r"\W+", "_", hint, flags=re.ASCII)[:60]
        if name in self.variables:
            name = f"{name}_{len(self.variables)}"
        while name in self.variables:
            name += "_"
        self.variables[name] = np.asarray(array, DTYPES[kind])
        if by_draw:
            self.by_draw.add(name)
        return name

    def get(self, reference: Json, *kinds: str) -> np.ndarray:
        """The read-only array behind a reference, which must be of one of these kinds."""
        if type(reference) is str:
            require(reference in self.variables, f"the array name {reference!r}")
            array = self.variables[reference]
        else:
            array = from_uniform(reference)
            require(not (array.size and array.ndim), "the shape of an inline array")
        require(array.dtype in [DTYPES[kind] for kind in kinds], f"the type of {reference!r}")
        return array


def uniform(shape: tuple[int, ...], value: Any, kind: str = "float") -> Json:
    """An array of one repeated value. The value is text, since JSON has no NaN or infinity."""
    return {"shape": list(shape), "type": kind, "value": repr(float(value))}


def from_uniform(record: Json) -> np.ndarray:
    """The array that `uniform` described, which takes no memory."""
    expect(record, {"shape": [int], "type": str, "value": str}, "an inline array")
    shape = record["shape"]
    require(record["type"] in DTYPES and min(shape, default=0) >= 0, "an inline array")
    check_shape(shape, "an inline array")
    value = (int if record["type"] == "int" else float)(float(record["value"]))
    return np.broadcast_to(np.array(value, DTYPES[record["type"]]), shape)


def check_shape(shape: Any, what: str) -> None:
    """Refuse an array's shape if it is past the limits. An empty axis excuses no other."""
    limits.within(len(shape), limits.RANK, f"The rank of {what}")
    size = 1
    for n in shape:
        size *= max(n, 1)
    limits.within(size, limits.ARRAY_ELEMENTS, f"The size of {what}")
