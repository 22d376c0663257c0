"""Files of format 1, from each version of PyMC. Later versions must keep opening these bytes."""

from pathlib import Path

FOLDER = Path(__file__).parent
