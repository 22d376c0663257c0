"""Everything that the manual shows runs: ``pytest tests/manual``."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pymc as pm
import pytest

import pymc_predictive as pp
from tests.likelihoods import catalogue

ROOT = Path(__file__).parents[2]
PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in p.read_text()
]


def run(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    (tmp_path / "page.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    )
    run(tmp_path, "page.py")


@pytest.mark.parametrize(
    "notebook", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.name
)
def test_notebook(notebook, tmp_path, monkeypatch):
    stored = nbformat.read(notebook, as_version=4)
    assert all(cell.execution_count for cell in stored.cells if cell.cell_type == "code")
    monkeypatch.setenv("SMALL_RUN", "1")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    nbclient.NotebookClient(stored, resources={"metadata": {"path": tmp_path}}).execute()


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/api.md").read_text()
    assert [name for name in pp.__all__ if name not in reference] == []


def test_the_table_of_likelihoods_is_complete():
    table = set(re.findall(r"\w+", (ROOT / "docs/supported.md").read_text()))
    assert set(pm.distributions.__all__) - table <= catalogue.NOT_LIKELIHOODS | {"Lognormal"}
