"""The notebooks run from top to bottom, on the reference run and on any other."""

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from jumpswitch import paths, store

pytestmark = pytest.mark.integration

NOTEBOOKS = paths.ROOT / "notebooks"


def run_notebook(name):
    """Execute a notebook, and return each of its outputs by MIME type."""
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": NOTEBOOKS}}).execute()
    return [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]


def join_html(outputs):
    return "".join(output.get("text/html", "") for output in outputs)


def test_notebooks_default_to_reference_run(monkeypatch):
    assert (paths.ROOT / "results/reference" / store.INFO).exists()
    monkeypatch.delenv("JUMPSWITCH_RUN", raising=False)
    assert sum("image/png" in output for output in run_notebook("speedups")) == 6
    outputs = run_notebook("counters")
    assert "RSB misses" in join_html(outputs)
    assert "RSB MPKI" in join_html(outputs)
    assert any("image/png" in output for output in outputs), "the sweep of jumpswitch.slots"


def test_profiles_notebook_shows_functions_flame_graphs_and_a_trace(monkeypatch):
    monkeypatch.delenv("JUMPSWITCH_RUN", raising=False)
    page = join_html(run_notebook("profiles"))
    assert "__x86_indirect_thunk" in page and "conditional" in page
    assert page.count("<details") >= 2


def test_notebooks_accept_any_run_and_counters_includes_nested_runs(
    synthetic, tmp_path, monkeypatch
):
    model = synthetic.make_matrix(["lmbench.null"])
    synthetic.save(tmp_path, model)
    synthetic.save(tmp_path / "gem5", pd.concat([model, model.assign(engine="gem5")]))
    monkeypatch.setenv("JUMPSWITCH_RUN", str(tmp_path))

    outputs = run_notebook("speedups")
    assert sum("image/png" in output for output in outputs) == 1
    assert "speedup over base" in join_html(outputs)
    assert "claims" not in join_html(outputs)
    tables = join_html(run_notebook("counters"))
    assert "simulated by gem5" in tables
    assert "rsb_misses (gem5)" in tables
