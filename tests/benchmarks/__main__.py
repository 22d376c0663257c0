"""Run the benchmarks: ``python -m tests.benchmarks [section ...]``."""

import argparse
import logging
import os
import platform
from importlib import import_module, metadata
from pathlib import Path

SECTIONS = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {SECTIONS}; all by default")
    chosen = parser.parse_args().sections or SECTIONS
    logging.disable(logging.WARNING)
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("pymc", "numpy", "numba"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    for name in chosen:
        import_module(f"tests.benchmarks.bench_{name}").main()
