import numpy as np
import pytest

from benchmarks.peers.counting import MostLiked
from benchmarks.peers.voting import Ease, OwnItems, Stan, Trending
from tests.evaluation.histories import history_of, tastes

EVENTS = [
    *((f"u{n}", "old", 5) for n in range(3)),
    *((f"u{n}", "disliked", 1) for n in range(4)),
    ("a", "new", 5),
]


@pytest.mark.parametrize("make", [MostLiked, Trending])
def test_counting_peers_list_liked_items_that_the_user_has_not_seen(make):
    history = history_of([*EVENTS, ("stranger", "unreleased", 5)])
    peer = make(history)
    peer.apply(history[:4])
    peer.apply(history[4:-1])
    stranger, a, u0 = peer.lists(["stranger", "a", "u0"], next(iter(peer.models)))
    assert (stranger[:2], a[0], u0[0]) == (["old", "new"], "old", "new")
    assert "new" not in a and "old" not in u0


def test_own_items_lead_where_seen_ones_may_be_listed():
    history = history_of([*EVENTS, ("a", "x", 5), ("a", "y", 5), ("a", "x", 5)])
    peer = OwnItems(history, exclude_seen=False)
    peer.apply(history)
    assert peer.lists(["a"], next(iter(peer.models)))[0][:4] == ["x", "y", "new", "old"]


def test_stan_and_ease_match_their_equations():
    history = history_of(list({event[:2]: event for event in tastes(600)}.values()))
    stan, ease = Stan(history), Ease(history)
    for peer in (stan, ease):
        peer.apply(history[:100])
        peer.apply(history[100:])
    rows = [history.items[history.users == user].tolist() for user in range(len(history.user_ids))]
    own, votes = rows[0][::-1], np.zeros(len(history.item_ids))
    for user, row in enumerate(rows):
        if user and (shared := [back for back, item in enumerate(own) if item in row]):
            silence = len(history) - np.flatnonzero(history.users == user)[-1]
            weight = np.exp(-np.array(shared) / 20).sum() / len(row) ** 0.5 * np.exp(-silence / 50_000)
            votes[row] += weight * np.exp(-abs(np.arange(len(row)) - row.index(own[shared[0]])) / 40)
    np.testing.assert_allclose(stan.votes(0, (20, 40)), votes)

    matrix = np.zeros((len(rows), len(votes)))
    matrix[history.users, history.items] = 1
    item = next(item for item in range(len(votes)) if item not in own)
    others = np.where(np.arange(len(votes)) == item, 0, matrix)
    weights = np.linalg.solve(others.T @ others + 300 * np.eye(len(votes)), others.T @ matrix[:, item])
    assert ease.votes(0, 3)[item] == pytest.approx(0.5 ** (np.arange(len(own)) / 3) @ weights[own], rel=1e-3)
