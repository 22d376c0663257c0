"""Timing and reporting that all benchmarks share."""

import time

import numpy as np


def seconds(call, budget=1.0, most=200):
    """The median time of a call, after one that is not counted, and that call's result."""
    result = call()
    times = []
    while (len(times) < 3 and sum(times) < 2) or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def duration(value):
    """Seconds, to three digits."""
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def ratio(value):
    return f"{value:,.0f}x" if value >= 100 else f"{value:.3g}x"


def table(title, header, rows):
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
