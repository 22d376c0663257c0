"""The differences between ArviZ 0.23 and ArviZ 1, apart from PyMC so as not to import it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import arviz as az
import xarray as xr

ARVIZ_1 = int(az.__version__.split(".")[0]) >= 1


def as_trace(groups: Mapping[str, xr.Dataset]) -> Any:
    """A ``DataTree`` or an ``InferenceData``, whichever this ArviZ works with."""
    return xr.DataTree.from_dict(dict(groups)) if ARVIZ_1 else az.InferenceData(**groups)


def _summary(score: Any) -> str:
    text = f"Held-out log score of {score.n_data_points} points: {score.elpd:.2f} ± {score.se:.2f}"
    if score.integration_error:
        text += f"\nStandard error from integrating unseen groups: {score.integration_error:.2g}"
    if score.warning:
        text += (
            "\nSome pointwise scores are too large in size for ArviZ's stacking weights. "
            'Use az.compare(..., method="BB-pseudo-BMA").'
        )
    return text


if ARVIZ_1:
    from arviz_stats.utils import ELPDData

    @dataclass(kw_only=True, repr=False)
    class HeldOutScore(ELPDData):
        """A kind of its own, so that ``az.compare`` refuses to set it against cross-validation."""

        _kind: ClassVar[str] = "test"
        integration_error: float
        __str__ = _summary

else:

    class HeldOutScore(az.ELPDData):  # type: ignore[no-redef]
        """A series that ``az.compare`` reads as LOO, since it knows only LOO and WAIC."""

        __str__ = _summary


def held_out_score(**fields: Any) -> Any:
    """An ``ELPDData`` that has these fields, named as in ArviZ 1, on either stack."""
    # A score on held-out data needs no correction for the number of parameters.
    fields |= {"p": 0.0, "scale": "log"}
    build: Callable[..., Any] = HeldOutScore
    if ARVIZ_1:
        return build(good_k=None, **fields)
    # ArviZ 0.23 reads the first three entries by position.
    fields = {
        "elpd_loo": fields["elpd"],
        "se": fields["se"],
        "p_loo": fields["p"],
        "loo_i": fields["elpd_i"],
    } | fields
    return build(list(fields.values()), list(fields), object)
