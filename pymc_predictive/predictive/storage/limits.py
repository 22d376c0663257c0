"""What a file may ask of the process that opens it."""

from pymc_predictive.errors import PredictiveError

HEADER_BYTES = 2**26
ARRAY_ELEMENTS = 2**28
ARRAYS = 10_000
NODES = 50_000
DEPTH = 5_000
RANK = 16
# What a program builds for one draw: in any one array, and in all of them together.
STEP_ELEMENTS = 2**27
PROGRAM_ELEMENTS = 2**32


def within(count: float, limit: int, what: str) -> None:
    """Refuse a count that is past its limit."""
    if count > limit:
        raise PredictiveError(f"{what} is {count:,}, past the limit of {limit:,}.")
