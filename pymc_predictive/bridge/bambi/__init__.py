"""Read a Bambi model by writing it out as a PyMC model with data containers.

Bambi's own PyMC model will not do: it holds the design as constants, and is centred where the
trace is not.
"""

ROWS = "__obs__"
"""Bambi's name for the dim of the observations."""
