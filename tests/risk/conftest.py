import numpy as np
import pymc as pm
import pytest


@pytest.fixture
def normal_mean():
    """Four unit-variance observations of a mean with a standard normal prior."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", initval=0.3), 1, observed=np.zeros(4))
    return model


@pytest.fixture
def conjugate():
    """The exact posterior of `normal_mean`. A closure, as a notebook's function would be."""
    draws = 50

    def sampler(observed, model, rng):
        noise = rng.normal(size=draws)
        return {"mu": observed["y"].sum() / 5 + (noise - noise.mean()) / noise.std() / np.sqrt(5)}

    return sampler
