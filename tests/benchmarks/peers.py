"""The mixture's log density in hand-written JAX, each at its fastest batch size."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, logsumexp

from tests.benchmarks.harness import seconds

jax.config.update("jax_enable_x64", True)


def linear(d, row):
    z = (row["y"] - d["a"] - d["b"] @ row["X"]) / d["s"]
    return logsumexp(-0.5 * z * z - jnp.log(d["s"])) - 0.5 * np.log(2 * np.pi)


def logistic(d, row):
    return jnp.log(jax.nn.sigmoid((2 * row["y"] - 1) * (d["a"] + d["b"] @ row["X"])).sum())


def poisson(d, row):
    eta = d["a"] + d["b"] @ row["X"] + d["uT"][row["g"]]
    return logsumexp(row["y"] * eta - jnp.exp(eta)) - gammaln(row["y"] + 1.0)


def spiked(d, row):
    spike = 1 + d["lam"] * (d["u"] ** 2).sum(1)
    terms = d["lam"] / spike * (d["u"] @ row["y"]) ** 2 - jnp.log(spike)
    return logsumexp(0.5 * terms) - 0.5 * (row["y"] @ row["y"] + len(row["y"]) * np.log(2 * np.pi))


BY_NAME = {
    "linear": linear,
    "logistic": logistic,
    "hierarchical Poisson": poisson,
    "spiked": spiked,
}


def jax_logp(name, problem):
    """The best time over batch sizes, with compilation left out, and the answer."""
    draws = {key: jnp.asarray(x) for key, x in problem.draws.items()}
    draws |= {"uT": draws["u"].T} if "u" in draws else {}
    rows, count = problem.new | {"y": problem.y}, len(draws[next(iter(problem.draws))])

    def timed(batch):
        @jax.jit
        def run(draws, rows):
            found = jax.lax.map(lambda row: BY_NAME[name](draws, row), rows, batch_size=batch)
            return found - np.log(count)

        return seconds(lambda: np.asarray(run(draws, rows)), budget=0.3)

    return min(map(timed, (25, 50, 100, 250, 1000)), key=lambda pair: pair[0])
