"""An evaluation as tables of text, for the terminal and the report alike."""

from dataclasses import dataclass

from freshrec_workers.evaluation.evaluate import Evaluation
from freshrec_workers.evaluation.metrics import Mean

_TAKEN = {
    "next": "each taken just before a user chose an item new to them",
    "repeats": "each taken just before a user chose an item, new to them or not",
    "steps": "each scored on the new items that its user chose within the next 100 events",
}


@dataclass(frozen=True)
class TextTable:
    title: str
    note: str
    columns: list[str]
    rows: list[list[str]]


def list_table(evaluation: Evaluation) -> TextTable:
    some = next(iter(evaluation.lists.values()))
    bought = ["purchases"] if some.ndcg_purchases.count else []
    like = "" if evaluation.like_from is None else f" A like is a rating of {evaluation.like_from:g} or more."
    return TextTable(
        "Lists",
        f"Lists of 10 in the last fifth of the events, {_TAKEN[evaluation.protocol]}; "
        f"{some.ndcg_new.count / some.ndcg.count:.0%} of them are for new users. Higher is better.{like}",
        ["model", "lists", "nDCG@10", "new users", "established", *bought, "recall", "coverage", "diversity"],
        [
            [
                model,
                f"{found.ndcg.count:,}",
                *map(with_error, (found.ndcg, found.ndcg_new, found.ndcg_established)),
                *(with_error(found.ndcg_purchases) for _ in bought),
                figure(found.recall),
                f"{found.coverage:.1%}",
                figure(found.diversity, 3),
            ]
            for model, found in evaluation.lists.items()
        ],
    )


def item_table(evaluation: Evaluation) -> TextTable:
    return TextTable(
        "Most recommended",
        "The items that stood in most of those lists.",
        ["item", "share of lists"],
        [[found.title or found.item, f"{found.share:.1%}"] for found in evaluation.most_recommended],
    )


def rating_table(evaluation: Evaluation) -> TextTable:
    count = max((found.count for found in evaluation.ratings.values()), default=0)
    return TextTable(
        "Ratings",
        f"{count:,} ratings, each predicted from all the events before it. Lower is better.",
        ["model", "RMSE", "new users", "established", "MAE"],
        [
            [model, *map(figure, (found.rmse, found.rmse_new, found.rmse_established, found.mae))]
            for model, found in evaluation.ratings.items()
        ],
    )


def fold_table(evaluation: Evaluation) -> TextTable:
    return TextTable(
        "Cross-validation",
        "Each random fold is predicted from all the others. Lower is better.",
        ["model", "RMSE", "MAE"],
        [[model, figure(found["rmse"]), figure(found["mae"])] for model, found in evaluation.folds.items()],
    )


def figure(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def with_error(mean: Mean) -> str:
    return figure(mean.value) + ("" if mean.error is None else f" ±{mean.error:.3f}")
