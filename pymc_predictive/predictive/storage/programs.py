"""A graph of nodes as plain data, and the rules that each stored operation must meet."""

from collections.abc import Callable, Sequence
from typing import Any

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.storage import limits
from pymc_predictive.predictive.storage.document import Arrays, Json, conforms, require
from pymc_predictive.program.linalg import MATRIX_FUNCTIONS
from pymc_predictive.program.node import Node, constant, flatten, make, variable
from pymc_predictive.program.ops import ELEMENTWISE, OPS, REDUCTIONS, SAMPLERS, SCANS

Ranks = list[int]
_INPUT_KINDS = ("latent", "data", "dim", "value")
# A contraction's labels go to einsum, which has 52 and keeps two for values and draws.
_LABELS = 50
_ARITY = {name: getattr(function, "nin", 1) for name, function in ELEMENTWISE.items()}
_ARITY |= {"where": 3, "polygamma": 2}
_PARAMETERS = dict.fromkeys(SAMPLERS, 2) | {"standard_normal": 0, "random": 0, "hypergeometric": 3}
_PARAMETERS |= dict.fromkeys(("standard_gamma", "poisson", "geometric"), 1)


def _distinct_below(numbers: Sequence[int], count: int) -> bool:
    return len(set(numbers)) == len(numbers) and all(0 <= k < count for k in numbers)


def _shuffle(ranks: Ranks, order: list[int]) -> bool:
    return len(ranks) == 1 and _distinct_below([a for a in order if a != -1], ranks[0])


def _fill(ranks: Ranks, axes: list[int]) -> bool:
    return ranks[1:] == [1] * len(axes) and _distinct_below(axes, ranks[0])


def _reduce(ranks: Ranks, name: str, axes: list[int]) -> bool:
    known = name in REDUCTIONS and (name != "argmax" or len(axes) == 1)
    return known and len(ranks) == 1 and _distinct_below(axes, ranks[0])


def _along_one(ranks: Ranks, axis: int) -> bool:
    return len(ranks) == 1 and 0 <= axis < ranks[0]


def _contract(ranks: Ranks, first: list[int], second: list[int], output: list[int]) -> bool:
    distinct = all(_distinct_below(labels, _LABELS) for labels in (first, second, output))
    return distinct and ranks == [len(first), len(second)] and set(output) <= {*first, *second}


def _take(ranks: Ranks, axis: int) -> bool:
    return len(set(ranks[1:])) == 1 and 0 <= axis <= ranks[0] - len(ranks[1:])


def _slice(ranks: Ranks, axis: int, present: list[bool]) -> bool:
    return len(present) == 3 and ranks[1:] == [0] * sum(present) and 0 <= axis < ranks[0]


def _scatter(ranks: Ranks, lead: int, add: bool) -> bool:
    return len(ranks) == 3 and 0 <= lead <= ranks[0] and ranks[1] == lead + ranks[2]


def _join(ranks: Ranks, axis: int) -> bool:
    return len(set(ranks)) == 1 and 0 <= axis < ranks[0]


def _of_matrices(ranks: Ranks) -> bool:
    return len(ranks) == 1 and ranks[0] >= 2


def _variate(ranks: Ranks, method: str, key: int) -> bool:
    return len(ranks) - 1 == _PARAMETERS.get(method) and 0 <= key < 2**63


def _with_inputs(count: int) -> Callable[[Ranks], bool]:
    return lambda ranks: len(ranks) == count


RULES: dict[str, tuple[tuple[Any, ...], Callable[..., bool]]] = {
    **{name: ((), _with_inputs(count)) for name, count in _ARITY.items()},
    "shuffle": (([int],), _shuffle),
    "fill": (([int],), _fill),
    "reduce": ((str, [int]), _reduce),
    "scan": ((int, str), lambda ranks, axis, name: name in SCANS and _along_one(ranks, axis)),
    "contract": (([int], [int], [int]), _contract),
    "take": ((int,), _take),
    "pick": ((int,), lambda ranks, axis: len(ranks) == 2 and _join(ranks, axis)),
    "slice": ((int, [bool]), _slice),
    "scatter": ((int, bool), _scatter),
    "join": ((int,), _join),
    "reshape": (([bool],), lambda ranks, ones: ranks[1:] == [0] * len(ones)),
    "matrix": ((str,), lambda ranks, name: name in MATRIX_FUNCTIONS and _of_matrices(ranks)),
    "diagonal": ((), _of_matrices),
    "length": ((int,), _along_one),
    "zeros": ((), lambda ranks: ranks == [0]),
    "arange": ((), lambda ranks: ranks == [0]),
    "nonzero": ((), lambda ranks: ranks == [1]),
    "anchor": ((), _with_inputs(1)),
    "random": ((str, int), _variate),
    "noise": ((str, int), _variate),
}
"""For each operation, the schema of its attributes and a test of those and its inputs' ranks."""


def is_storable(node: Node) -> bool:
    """Whether this node's own operation is on the allow-list."""
    return not node.inputs or node.op in OPS


def encode_nodes(outputs: Sequence[Node], arrays: Arrays) -> tuple[Json, dict[Node, int]]:
    """A list of [operation, input positions, attributes], and where the outputs are in it."""
    records, positions = flatten(outputs)
    listed = [
        [op, inputs, [arrays.put(attrs[0].array, "constant"), attrs[0].name]]
        if op == "constant"
        else [op, inputs, _plain(attrs)]
        for op, inputs, attrs in records
    ]
    return listed, dict(zip(outputs, positions, strict=True))


def _plain(attribute: Any) -> Json:
    if isinstance(attribute, tuple):
        return list(map(_plain, attribute))
    return attribute.item() if hasattr(attribute, "item") else attribute


def decode_nodes(records: list[Json], arrays: Arrays) -> list[Node]:
    """The nodes that `encode_nodes` listed, each checked before it is built."""
    limits.within(len(records), limits.NODES, "The number of operations")
    nodes: list[Node] = []
    depths: list[int] = []
    used: set[str] = set()
    for k, record in enumerate(records):
        require(conforms(record, (str, [int], list)), f"operation {k}")
        op, positions, attrs = record
        what = f"operation {k} ({op[:40]!r})"
        require(all(0 <= at < k for at in positions), f"an input of {what}")
        require(bool(positions) != (op in ("input", "constant")), f"the input count of {what}")
        depths.append(1 + max((depths[at] for at in positions), default=0))
        limits.within(depths[-1], limits.DEPTH, "The depth of the program")
        if op == "input":
            require(conforms(attrs, (str, str, [bool])) and attrs[0] in _INPUT_KINDS, what)
            node = variable(*attrs)
        elif op == "constant":
            # A node copies its array, so one that many nodes named would multiply the file's size.
            require(conforms(attrs, ({str, dict}, str)) and str(attrs[0]) not in used, what)
            node = constant(arrays.get(attrs[0], "float", "bool"), attrs[1])
            if type(attrs[0]) is str:
                used.add(attrs[0])
        else:
            node = _operation(op, [nodes[at] for at in positions], attrs, what)
        limits.within(node.ndim, limits.RANK, f"The rank of {what}")
        nodes.append(node)
    return nodes


def _operation(op: str, inputs: list[Node], attrs: list[Json], what: str) -> Node:
    if op not in RULES:
        raise PredictiveError(f"Its {what} is not on the allow-list, and so is never run.")
    schema, allows = RULES[op]
    require(conforms(attrs, schema) and allows([x.ndim for x in inputs], *attrs), what)
    return make(op, inputs, *(tuple(x) if type(x) is list else x for x in attrs))
