"""An evaluation as one HTML page that needs no other file."""

from html import escape
from importlib.resources import files
from pathlib import Path

from freshrec_workers.evaluation.evaluate import Evaluation
from freshrec_workers.evaluation.plots import bar_plot, line_plot
from freshrec_workers.evaluation.tables import TextTable, fold_table, item_table, list_table, rating_table
from freshrec_workers.evaluation.verdict import YARDSTICKS


def report(evaluation: Evaluation) -> str:
    lists, ratings = evaluation.lists, evaluation.ratings
    title = escape(f"freshrec on {Path(evaluation.files[0].file).name}")
    own = next(iter(lists))
    compared = dict.fromkeys([own, *YARDSTICKS])
    sections = [
        _section(
            list_table(evaluation),
            bar_plot(
                "nDCG@10, with its standard error", {model: found.ndcg for model, found in lists.items()}
            ),
            line_plot("nDCG@10 as events go by", {m: lists[m].curve for m in compared}, "lists so far"),
        ),
        _section(item_table(evaluation)),
    ]
    if ratings:
        curves = {model: found.curve for model, found in reversed(ratings.items())}
        sections.append(
            _section(rating_table(evaluation), line_plot("RMSE as events go by", curves, "ratings so far"))
        )
    if evaluation.folds:
        sections.append(_section(fold_table(evaluation)))
    # A report gets passed around, so it holds none of the file's rows.
    understood = "\n".join(line for summary in evaluation.files for line in summary.lines(examples=False))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{files(__package__).joinpath("report.css").read_text("utf-8")}</style>
<h1>{title}</h1>
<p class="lead">{escape(evaluation.verdict)}</p>
{"".join(sections)}
<h2>What was read</h2>
<pre>{escape(understood)}</pre>
</html>
"""


def _section(table: TextTable, *plots: str) -> str:
    rows = _row("th", table.columns) + "".join(_row("td", row) for row in table.rows)
    return f"""<h2>{escape(table.title)}</h2>
<p>{escape(table.note)}</p>
<div class="table"><table>{rows}</table></div>
<div class="plots">{"".join(plots)}</div>
"""


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"
