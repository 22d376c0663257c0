"""The models behind the reference values, with data that has a given mean of the statistic."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_predictive import families


def circle(y=((1.0, 0.0),), sigma=1.5, prior=lambda: pm.Uniform("w", -np.pi, np.pi)):
    with pm.Model(coords={"replicate": range(len(y)), "axis": ["east", "north"]}) as model:
        w = prior()
        mean = pt.stack([pt.cos(w), pt.sin(w)])
        pm.Normal("y", mean, sigma, observed=np.array(y), dims=("replicate", "axis"))
    return model


def normal_cv(y=(1.0,)):
    with pm.Model() as model:
        w = pm.Gamma("w", 3, 1.5)
        pm.Normal("y", w, w, observed=np.array(y))
    return model


def poisson3(y=((1, 1, 1),)):
    with pm.Model() as model:
        w = pm.Normal("w", [1, 0], [1, 0.5])
        logs = pt.stack([w[0], w[1], w[0] * w[1] + w[0] ** 2 / 2])
        pm.Poisson("y", pt.exp(logs), observed=np.array(y))
    return model


def spiked(size, y=None):
    """A spiked covariance, with its direction in a chart of the sphere."""
    with pm.Model() as model:
        strength = pm.HalfNormal("strength", 5)
        direction = pt.concatenate([[1.0], pm.Normal("z", shape=size - 1)])
        u = direction / pt.linalg.norm(direction)
        cov = np.eye(size) + strength * pt.outer(u, u)
        pm.MvNormal("y", np.zeros(size), cov, observed=np.ones((2, size)) if y is None else y)
    return model


@dataclass(frozen=True)
class Case:
    build: Callable
    options: dict = field(default_factory=dict)

    def point(self, entry):
        return {"w": np.squeeze(entry["omega"])}


CASES = {
    "geometry_circle": Case(circle, dict(event_dims="axis", family=families.Normal(sigma=1.5))),
    "geometry_normal_cv": Case(normal_cv),
    "geometry_poisson3": Case(poisson3, dict(event_dims=-1)),
}
