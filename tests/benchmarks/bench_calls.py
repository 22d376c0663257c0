"""Every other call on small and large inputs, and how time and memory grow."""

import tempfile
import time
import tracemalloc

import pymc as pm

import pymc_predictive as pp
from tests.benchmarks.harness import duration, ratio, seconds, table
from tests.benchmarks.problems import regression


def calls(problem, folder):
    trace, model, y = problem.trace, problem.model, problem.y
    point = {name: x[0] for name, x in problem.draws.items()}
    mix, truth = pp.mixture(trace, model), pp.truth(point, model)
    new = mix.at(problem.new)
    return {
        "`mixture`": lambda: pp.mixture(trace, model),
        "`plugin`": lambda: pp.plugin(trace, model),
        "`at`": lambda: mix.at(problem.new),
        "`cdf`": lambda: new.cdf(y),
        "`var`": lambda: mix.at(problem.new).var(),
        "`kl`": lambda: pp.kl(truth.at(problem.new), new),
        "`to_netcdf`": lambda: new.to_netcdf(f"{folder}/file.nc"),
        "`from_netcdf`": lambda: pp.from_netcdf(f"{folder}/file.nc"),
    } | (
        {
            "`extended_plugin`": lambda: pp.extended_plugin(trace, model),
            "`projection`": lambda: pp.projection(trace, model),
        }
        if not isinstance(model["y"].owner.op, pm.StudentT)
        else {}
    )


def once(call):
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    return duration(first if first > 0.5 else seconds(call, budget=0.1)[0])


def other_calls():
    cases = [
        ("linear", 10, 1000),
        ("linear", 2000, 4000),
        ("hierarchical Poisson", 2000, 4000),
        ("StudentT", 2000, 4000),
    ]
    with tempfile.TemporaryDirectory() as folder:
        columns = [
            {name: once(call) for name, call in calls(regression(*case), folder).items()}
            for case in cases
        ]
    header = ["Call", *(f"{name}, {rows:,} x {draws:,}" for name, rows, draws in cases)]
    table(
        "Other calls (new rows x draws)",
        header,
        ([name, *(c.get(name, "") for c in columns)] for name in columns[0]),
    )


def growth():
    base = None
    for rows, draws in [(20_000, 4000), (200_000, 4000), (20_000, 40_000), (1_000_000, 4000)]:
        problem = regression("linear", rows, draws)
        mix = pp.mixture(problem.trace, problem.model)
        took = seconds(lambda mix=mix, p=problem: mix.at(p.new).logp(p.y), budget=0)[0]
        tracemalloc.start()
        mix.at(problem.new).logp(problem.y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        base = base or took / (rows * draws)
        yield (
            f"{rows:,}",
            f"{draws:,}",
            duration(took),
            ratio(took / (rows * draws) / base),
            f"{peak / 1e6:.0f} MB",
        )


def main():
    table(
        "Growth of `at` plus `logp`",
        ["Rows", "Draws", "Time", "Time per pair", "Peak memory"],
        growth(),
    )
    other_calls()
