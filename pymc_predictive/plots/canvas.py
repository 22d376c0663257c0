"""What the pictures share: axes, names and literal text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.core import Predictive, state_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Predictives = Predictive | Mapping[str, Predictive]
TRUTH = "0.25"
"""The truth is grey, and takes no colour from the cycle."""


def axes(ax: "Axes | None") -> "Axes":
    """The user's axes, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def literal(name: Any) -> str:
    """Text that matplotlib neither typesets as mathematics nor hides from a legend."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def by_name(predictives: Any) -> dict[str, Any]:
    """A dict as it is, or one predictive under its kind."""
    if not isinstance(predictives, Mapping):
        return {state_of(predictives).kind: predictives}
    if not predictives:
        raise PredictiveError("There is no predictive to plot.")
    return dict(predictives)
