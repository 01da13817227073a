import multiprocessing
from functools import partial

import pytest

from freshrec.errors import FreshrecError
from freshrec.settings import EngineSettings
from freshrec_workers.evaluation import evaluate
from freshrec_workers.evaluation.aside import aside
from freshrec_workers.evaluation.metrics import Scores
from freshrec_workers.evaluation.verdict import verdict
from tests.evaluation.histories import history_of, tastes


def test_a_second_process_gives_the_same_figures_and_is_gone_afterwards(monkeypatch):
    history = history_of(tastes(500))
    alone = evaluate.evaluate(history, EngineSettings())
    monkeypatch.setattr(evaluate, "_WORTH_A_PROCESS", 0)
    assert evaluate.evaluate(history, EngineSettings()) == alone
    assert alone.ratings["blend"].rmse < alone.ratings["mean"].rmse
    assert multiprocessing.active_children() == []


def test_a_second_process_that_dies_is_an_error_and_no_endless_wait():
    with aside(partial(int, "not a job")) as result, pytest.raises(FreshrecError, match="ended early"):
        result(lambda share: None)


@pytest.mark.parametrize(
    ("hits", "words"),
    [
        (200, "better than a list of the items that are trending, 2.00 times"),
        (102, "not clearly"),
        (20, "worse than a"),
    ],
)
def test_the_verdict_compares_with_the_better_yardstick(hits, words):
    scores = {"learned": Scores(), "popular": Scores(), "trending": Scores()}
    for n in range(400):
        for model, hit in (("learned", n < hits), ("popular", n % 8 == 0), ("trending", n % 4 == 0)):
            scores[model].add(["x" if hit else "y"], {"x"}, new_user=False)
    assert words in verdict("learned", scores)
    assert f"{hits / 400:.1%} of what users went on to choose, against 25.0%" in verdict("learned", scores)


def test_repeats_lets_lists_hold_seen_items_and_the_most_recommended_have_their_titles():
    history = history_of([(f"u{n % 30}", f"i{n % 30 // 2}", None) for n in range(600)])
    history.descriptions.extend({"op": "item", "item": f"i{n}", "title": f"Title{n}"} for n in range(15))
    found = evaluate.evaluate(history, EngineSettings(), protocol="repeats")
    assert found.lists["learned"].ndcg.value > 0.9
    assert all(listed.title == f"Title{listed.item[1:]}" for listed in found.most_recommended)
    with pytest.raises(FreshrecError, match="no list can be scored"):
        evaluate.evaluate(history, EngineSettings())


def test_folds_need_ratings():
    history = history_of([(user, item, None) for user, item, _ in tastes(100)])
    with pytest.raises(FreshrecError, match="leave out --folds"):
        evaluate.evaluate(history, EngineSettings(), folds=5)
