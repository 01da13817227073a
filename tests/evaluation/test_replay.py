import time
from dataclasses import replace
from math import log2

import numpy as np
import pytest

from freshrec.errors import FreshrecError
from freshrec_workers.data.arrays import DISLIKE, PURCHASE, VIEW
from freshrec_workers.evaluation.metrics import Scores
from freshrec_workers.evaluation.replay import System, replay
from freshrec_workers.evaluation.systems import RecommenderSystem
from tests.evaluation.histories import history_of, tastes


class Recent(System):
    """Lists the items of the latest events, and notes every call."""

    def __init__(self):
        self.events, self.batches, self.asked = [], [], []

    def apply(self, prepared):
        self.events += prepared
        self.batches.append(len(prepared))

    def lists(self, users, model):
        self.asked += [(len(self.events), user) for user in users]
        return [list(dict.fromkeys(event["item"] for event in self.events[::-1]))[:20] for _ in users]


def test_the_replay_follows_the_protocol_written_out_plainly():
    events, system = tastes(1234), Recent()
    scores = replay(history_of(events), system).scores["default"]

    asked, ndcgs, new = [], [], []
    for start in range(987, 1234, 100):
        before, hits = events[:start], {}
        for user, item, rating in events[start : start + 100]:
            if rating >= 4 and not any(event[:2] == (user, item) for event in before):
                hits.setdefault(user, set()).add(item)
        listed = list(dict.fromkeys(item for _, item, _ in before[::-1]))[:10]
        for user, liked in hits.items():
            gain = sum(1 / log2(at + 2) for at, item in enumerate(listed) if item in liked)
            ndcgs.append(gain / sum(1 / log2(at + 2) for at in range(min(len(liked), 10))))
            asked.append((start, user))
            new.append(all(event[0] != user for event in before))

    assert system.batches == [987, 100, 100, 47]
    assert system.asked == asked
    assert scores.ndcgs == pytest.approx(ndcgs)
    assert scores.new_users == new
    assert 0 < sum(new) < len(new) and 0 < np.mean(ndcgs) < 1
    assert scores.ndcg().error == pytest.approx(np.std(ndcgs, ddof=1) / len(ndcgs) ** 0.5)
    assert scores.ndcg(new_users=True).value == pytest.approx(np.mean(np.array(ndcgs)[new]))


@pytest.mark.parametrize("protocol", ["next", "repeats"])
def test_a_list_is_taken_just_before_each_hit(protocol, monkeypatch):
    events, system = [(user, item, None) for user, item, _ in tastes(1000)], Recent()
    kinds = np.resize([VIEW, PURCHASE, DISLIKE], 1000)
    history = replace(history_of(events), kinds=kinds)
    scores = replay(history, system, protocol=protocol).scores["default"]

    probes = [
        at
        for at in range(800, 1000)
        if kinds[at] != DISLIKE and (protocol == "repeats" or events[at] not in events[:at])
    ]
    ndcgs = {}
    for at in probes:
        listed = list(dict.fromkeys(item for _, item, _ in events[:at][::-1]))[:10]
        ndcgs[at] = 1 / log2(listed.index(events[at][1]) + 2) if events[at][1] in listed else 0
    assert system.asked == [(at, events[at][0]) for at in probes]
    assert scores.ndcgs == pytest.approx(list(ndcgs.values())) and any(scores.ndcgs)
    assert scores.purchase_ndcgs == pytest.approx([ndcgs[at] for at in probes if kinds[at] == PURCHASE])
    assert [event["type"] for event in system.events[:3]] == ["view", "purchase", "dislike"]

    monkeypatch.setattr("freshrec_workers.evaluation.protocols.PROBES", 20)
    first, again, other = Recent(), Recent(), Recent()
    for sampled, seed in ((first, 0), (again, 0), (other, 1)):
        replay(history, sampled, protocol=protocol, seed=seed)
    assert first.asked == again.asked != other.asked
    assert len(first.asked) == 20 and set(first.asked) < set(system.asked)


@pytest.mark.parametrize("model", ["popular", "trending"])
def test_a_yardstick_scores_as_it_would_if_it_were_the_ranker(model):
    history = history_of(tastes(1500))
    beside = replay(history, RecommenderSystem(["learned", model], k=10)).scores
    alone = replay(history, RecommenderSystem(ranker=model, k=10)).scores
    assert any(alone[model].new_users)
    assert beside[model].lists == alone[model].lists != beside["learned"].lists


def test_a_list_of_ten_hits_is_perfect_however_many_more_there_are():
    scores = Scores()
    scores.add(list("abcdefghij"), set("abcdefghijklmnopqrst"), new_user=False)
    scores.add([], {"a"}, new_user=True)
    assert (scores.ndcgs, scores.recalls) == (pytest.approx([1, 0]), [0.5, 0])


def test_coverage_and_diversity():
    history = history_of(
        [("a", "x", 5), ("a", "x", 4), ("b", "x", 5), ("a", "y", 5), ("c", "z", 5), ("c", "w", 1)]
    )
    scores = Scores()
    scores.add(["x", "y", "z"], {"x"}, new_user=False)
    assert scores.coverage(history) == 3 / 4
    assert scores.diversity(history) == pytest.approx(1 - 0.5**0.5 / 3)


def test_only_the_system_s_own_work_is_timed(monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "process_time", lambda: clock[0])

    class Slow(Recent):
        def prepare(self, events, first):
            clock[0] += 1000
            return super().prepare(events, first)

        def apply(self, prepared):
            clock[0] += 1
            super().apply(prepared)

    assert replay(history_of(tastes(1000)), Slow()).cpu_seconds == 3


def test_events_with_nothing_to_score_are_refused():
    with pytest.raises(FreshrecError, match="no list can be scored"):
        replay(history_of([("a", "x", 5)] * 10), Recent())
