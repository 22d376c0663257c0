"""Read the data of a model that one of this package's functions has built."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_predictive.errors import PredictiveError

Sampler = Callable[[dict[str, np.ndarray], Any, np.random.Generator], dict[str, np.ndarray]]
"""What `risk` takes as its ``sampler``."""


def observations(model: Any, latents: list[str], builder: str) -> np.ndarray:
    """The model's present observations, after a check that it is the expected model."""
    found = [rv.name for rv in getattr(model, "free_RVs", [])]
    if found != latents or "observed" not in model.named_vars:
        raise PredictiveError(
            f"Expected a model from models.{builder}, with the latents {latents}, but got a "
            f"{type(model).__name__} with {found}."
        )
    return model["observed"].get_value(borrow=True)
