import numpy as np
import pytest

from freshrec_workers.evaluation.history import read_history
from tests.evaluation.histories import history_of


def test_events_are_sorted_by_time_with_ties_shuffled_by_the_seed_alone(tmp_path):
    rows = [f"u{n},i{n},4,{100 + n % 2}\n" for n in range(40)] + ["late,x,4,\n"]
    (tmp_path / "a").write_text("user,item,rating,ts\n" + "".join(rows))
    (tmp_path / "b").write_text("user,item,rating,ts\n" + "".join(rows[::-1]))
    first, reordered, reseeded = (
        read_history(tmp_path / name, seed=seed).events() for name, seed in (("a", 0), ("b", 0), ("a", 1))
    )
    assert first == reordered != reseeded
    assert [int(event["user"][1:]) % 2 for event in first[:40]] == [0] * 20 + [1] * 20
    assert [event["ts"] for event in first] == [100] * 20 + [101] * 20 + [101.001]


@pytest.mark.parametrize(
    ("ratings", "lowest_like"),
    [(np.arange(1, 11) / 2, 4), (np.arange(11), 8), (np.arange(1, 6), 4), ([0, 1], 1)],
)
def test_a_like_is_the_top_quarter_of_the_scale_or_no_rating_and_a_stray_does_not_move_it(
    ratings, lowest_like
):
    history = history_of(
        [(f"u{n}", "x", rating) for n, rating in enumerate([*np.tile(ratings, 100), 999, None])]
    )
    assert np.nanmin(history.ratings[history.likes()]) == lowest_like
    assert history.likes()[-1]
