"""From a PyMC model to three predictives: their held-out score, then their KL loss.

The diabetes data is from Efron, Hastie, Johnstone and Tibshirani, "Least angle regression" (2004),
as shipped with scikit-learn.
"""

import logging

import numpy as np
import pymc as pm
from sklearn.datasets import load_diabetes

import pymc_predictive as pp

SAMPLING = {"chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


def diabetes():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [40])

    with pm.Model(coords={"feature": X.columns}):
        x = pm.Data("X", X.iloc[train], dims=("patient", "feature"))
        standard = (x - x.mean(axis=0)) / x.std(axis=0)
        mean = pm.Normal("a", 150, 50) + standard @ pm.Normal("b", 0, 20, dims="feature")
        pm.Normal("y", mean, pm.HalfNormal("sigma", 50), observed=y.iloc[train], dims="patient")
        idata = pm.sample(**SAMPLING)
        predictives = {
            "plugin": pp.plugin(idata),
            "extended plugin": pp.extended_plugin(idata),
            "mixture": pp.mixture(idata),
        }

    print(f"Diabetes: log score per held-out patient (higher is better), {len(test)} patients")
    for name, predictive in predictives.items():
        score = predictive.at({"X": X.iloc[test]}).logp(y.iloc[test])
        error = score.std(ddof=1) / np.sqrt(len(test))
        print(f"  {name:16}{score.mean():8.4f} +- {error:.4f}{predictive.nbytes:9,} bytes")


def fisher_circle(angle=0.7, count=3):
    points = np.random.default_rng(1).normal([np.cos(angle), np.sin(angle)], size=(count, 2))

    with pm.Model(coords={"point": range(count), "xy": ["x", "y"]}):
        w = pm.VonMises("w", mu=0, kappa=1e-6)  # Uniform on the circle.
        centre = pm.math.stack([pm.math.cos(w), pm.math.sin(w)])
        pm.Normal("x", centre, 1, observed=points, dims=("point", "xy"))
        idata = pm.sample(**SAMPLING)
        predictives = {
            "plugin": pp.plugin(idata, event_dims="xy"),
            "extended plugin": pp.extended_plugin(
                idata, event_dims="xy", family=pp.families.Normal(sigma=1)
            ),
            "mixture": pp.mixture(idata, event_dims="xy"),
        }
        loss = pp.kl(pp.truth({"w": angle}, event_dims="xy"), predictives)

    print(f"Fisher circle: KL loss from the truth in nats (lower is better), {count} points")
    for name in predictives:
        row = loss.sel(predictive=name)
        print(f"  {name:16}{row['kl']:8.4f} +- {row['mcse']:.4f}  {row['method'].item()}")
    exact = ", ".join(f"{risk:.4f}" for risk in pp.models.circle_risk(count).values)
    print(f"  One data set can favour any of them. Averaged over all, the losses are {exact}.")


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    diabetes()
    fisher_circle()
