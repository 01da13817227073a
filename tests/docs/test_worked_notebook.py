from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "docs/notebook.ipynb"
CHECKS = """
assert (quality["personal"].iloc[-3:] > 1.5 * quality["popular"].iloc[-3:]).all(), quality
titles = recommender.recommend_many([41], k=5).to_frame().title
assert all(title.split()[1] in goods["kitchen"] for title in titles), titles
"""


def test_the_notebook_leads_from_a_raw_file_to_titled_lists_and_a_plot(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    NotebookClient(notebook, timeout=600).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    first, *_, loaded = (data["text/html"] for data in shown if "text/html" in data)
    assert first == loaded
    assert any(thing in first for thing in ("kettle", "whisk", "pan", "teapot", "grater"))
    assert sum("image/png" in data for data in shown) == 1
