"""Samplers that are compiled once, and then fit the same model to one data set after another."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep

from pymc_predictive.bridge.simulation import Arrays, Simulator
from pymc_predictive.errors import PredictiveError


@dataclass(frozen=True)
class Settings:
    """The arguments of ``pm.sample`` of the same names."""

    draws: int
    tune: int
    chains: int
    target_accept: float


class Fit(NamedTuple):
    """Arrays whose leading axes are chain and draw."""

    posterior: Arrays
    diverging: np.ndarray


Refit = Callable[[np.random.Generator], Fit]
"""Fits a model to the observations that it holds now."""


def choose(model: Any, sampler: str) -> str:
    """Resolve "auto" to "nutpie" or "pymc", and refuse a choice that cannot work."""
    if sampler == "pymc":
        return sampler
    usable = find_spec("nutpie") and set(assign_step_methods(model)[1]) == {pm.NUTS}
    if sampler == "nutpie" and not usable:
        raise PredictiveError(
            'sampler="nutpie" needs nutpie to be installed, and every latent to be continuous with '
            'a gradient. Use sampler="pymc".'
        )
    return "nutpie" if usable else "pymc"


def _recorded(model: Any) -> list[str]:
    return [x.name for x in (*model.free_RVs, *model.deterministics)]


def nutpie_refit(simulator: Simulator, settings: Settings) -> Refit:
    """Nutpie's NUTS, read from its raw trace: converting that takes longer than sampling."""
    import nutpie
    import pyarrow

    compiled = nutpie.compile_pymc_model(simulator.model)
    names = _recorded(simulator.model)

    def column(batches: list[Any], name: str, shape: tuple[int, ...]) -> np.ndarray:
        columns = [batch.column(name) for batch in batches]
        flat = [x.flatten() if hasattr(x, "flatten") else x for x in columns]
        arrays = [x.to_numpy(zero_copy_only=False).reshape(-1, *shape) for x in flat]
        return np.stack([x[-settings.draws :] for x in arrays])

    def refit(rng: np.random.Generator) -> Fit:
        data = {x.name: x.get_value(borrow=True) for x in simulator.containers.values()}
        raw = nutpie.sample(
            compiled.with_data(**data),
            draws=settings.draws,
            tune=settings.tune,
            chains=settings.chains,
            target_accept=settings.target_accept,
            cores=1,
            seed=int(rng.integers(2**63)),
            save_warmup=False,
            progress_bar=False,
            return_raw_trace=True,
        )
        draws, stats = (list(map(pyarrow.record_batch, x)) for x in raw.get_arrow_trace())
        posterior = {name: column(draws, name, compiled.shapes[name]) for name in names}
        return Fit(posterior, column(stats, "diverging", ()))

    return refit


def pymc_refit(simulator: Simulator, settings: Settings) -> Refit:
    """The step methods that ``pm.sample`` would assign, without its per-call setup."""
    model, names = simulator.model, _recorded(simulator.model)
    initial_point = make_initial_point_fn(model=model, jitter_rvs=set(), return_transformed=True)
    _, selected = assign_step_methods(model)
    options = {"nuts": {"target_accept": settings.target_accept}} if pm.NUTS in selected else {}
    step = instantiate_steppers(
        model, [], selected, step_kwargs=options, initial_point=initial_point(0)
    )
    step = CompoundStep(step if isinstance(step, list) else [step])
    untuned = step.sampling_state
    outputs = model.replace_rvs_by_values([model[name] for name in names])
    record = pm.compile(model.value_vars, outputs, on_unused_input="ignore")
    record.trust_input = True

    def chain(rng: np.random.Generator) -> tuple[list[Any], list[bool]]:
        # Nothing of an earlier chain may remain, or results would depend on the order of fits.
        step.sampling_state = untuned
        step.reset_tuning()
        if hasattr(step, "setup_chain"):
            step.setup_chain(rng, settings.tune, settings.draws)
        else:
            step.set_rng(rng)
        point = initial_point(int(rng.integers(2**30)))
        for _ in range(settings.tune):
            point, _ = step.step(point)
        step.stop_tuning()
        draws, diverging = [], []
        for _ in range(settings.draws):
            point, stats = step.step(point)
            draws.append(record(*(np.array(point[x.name], x.dtype) for x in model.value_vars)))
            diverging.append(any(x.get("diverging", False) for x in stats))
        return draws, diverging

    def refit(rng: np.random.Generator) -> Fit:
        with np.errstate(all="ignore"):
            chains, diverging = zip(*map(chain, rng.spawn(settings.chains)), strict=True)
        posterior = {
            name: np.array([[draw[k] for draw in draws] for draws in chains])
            for k, name in enumerate(names)
        }
        return Fit(posterior, np.array(diverging))

    return refit


REFITS = {"nutpie": nutpie_refit, "pymc": pymc_refit}
