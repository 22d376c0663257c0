import json
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """Answers computed independently of this package; each entry names its method."""
    return json.loads((Path(__file__).parent / "reference_values.json").read_text())
