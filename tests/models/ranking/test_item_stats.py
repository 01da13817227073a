"""The timeline, the totals and their top items follow from the rows."""

import random

import numpy as np
import pytest

from freshrec_workers.data.arrays import FACT
from freshrec_workers.models.ranking import timeline as timelines
from freshrec_workers.models.ranking.timeline import AGES, BURST, HALF_LIVES, WEIGHTS, age_of
from tests.models.ranking.streams import described, entries_of, event, fed, strength_of
from tests.reference import random_events

LIKE_COUNTS = [5, 6]


def all_entries(data):
    rows = [entries_of(data, user) for user in range(len(data.users))]
    users, entries = np.repeat(np.arange(len(rows)), [len(row) for row in rows]), np.concatenate(rows)
    order = np.argsort(entries["ts"], kind="stable")
    return users[order], entries[order]


def expected_counts(data):
    """Over everyone, and then over established accounts."""
    users, entries = all_entries(data)
    counts = np.zeros((len(data.items), 2, len(HALF_LIVES)))
    for at, (user, entry) in enumerate(zip(users, entries, strict=True)):
        liked, own = not entry["rating"] < data.scale.like_from, np.flatnonzero(users[: at + 1] == user)
        attention = strength_of(entry["rating"], data.scale) / np.sqrt((own >= at - BURST).sum())
        weights = np.array([attention, liked, liked * 3 / (2 + len(own))])
        past, served = len(own) - 1, min((at - own[0] - 1) / (at // 4 + 1), 1)
        reputation = min(max(served * min(past / 4, 1), past / 100), 1) ** 2
        decayed = weights[list(WEIGHTS)] * 0.5 ** ((len(users) - 1 - at) / HALF_LIVES)
        counts[entry["other"]] += np.outer([1, reputation], decayed)
    return counts.reshape(len(counts), -1)


def counts_of(store):
    timeline = store.engine.ranker.stats.timeline
    return timeline.sums.values[: len(store.engine.data.items)] * np.tile(timeline.decay(), 2)


def distinct_pairs(count, seed=0):
    rng = random.Random(seed)
    return [event(f"u{n % 97}", f"i{n % 101}", rng.randint(1, 5)) for n in rng.sample(range(97 * 101), count)]


@pytest.mark.parametrize("step", [1, 300])
def test_counts_match_numpy(step):
    store = fed(distinct_pairs(900), step, scale=(1, 5))
    np.testing.assert_allclose(counts_of(store), expected_counts(store.engine.data), atol=1e-5)


@pytest.mark.parametrize("arrival", ["by partition", "reversed", "shuffled"])
def test_age_does_not_depend_on_the_order_of_arrival(arrival):
    events = distinct_pairs(3000)
    order = {
        "by partition": sorted(events, key=lambda e: int(e["user"][1:]) % 12),
        "reversed": events[::-1],
        "shuffled": random.Random(1).sample(events, len(events)),
    }
    store = fed(order[arrival], step=5, scale=(1, 5))
    store.polish()
    expected = expected_counts(store.engine.data)
    np.testing.assert_allclose(counts_of(store)[:, LIKE_COUNTS], expected[:, LIKE_COUNTS], rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_repeats_deletes_and_erases_leave_what_the_rows_give(seed):
    events = random_events(seed, count=1500, users=30, items=40, erases=0.01)
    store = fed(random.Random(seed).sample(events, len(events)) * 2, step=11, scale=(0.5, 5))
    store.polish()
    data, totals = store.engine.data, store.engine.ranker.stats.totals
    users, entries = all_entries(data)
    ratings = entries["rating"]
    parts = (
        np.ones(len(ratings)),
        ~(ratings < data.scale.like_from),
        ~np.isnan(ratings),
        np.nan_to_num(ratings),
    )

    def check_totals():
        trust = store.engine.ranker.stats.trust.values[users]
        expected = np.array([np.bincount(entries["other"], trust * part, len(data.items)) for part in parts])
        np.testing.assert_allclose(totals.sums.values[: len(data.items)], expected.T, atol=1e-9)

    check_totals()
    # A removed entry may leave a gap, which ages the others a little.
    np.testing.assert_allclose(counts_of(store)[:, 6], expected_counts(data)[:, 6], rtol=0.05, atol=1e-9)
    store.engine.ranker.derive()
    check_totals()
    np.testing.assert_allclose(counts_of(store), expected_counts(data), atol=1e-5)


@pytest.mark.parametrize("loop", [1, 7, 300])
def test_a_loop_of_repeats_counts_as_its_last_round(loop):
    honest, repeats = distinct_pairs(2000), [event("looper", f"i{n % loop}") for n in range(9000)]
    once, looped = fed(honest + repeats[-loop:]), fed(honest + repeats, step=250)
    ids = once.engine.data.items.ids
    assert ids == looped.engine.data.items.ids
    assert looped.engine.ranker.stats.timeline.size <= 2000 + loop * 9 // 8
    np.testing.assert_allclose(
        counts_of(looped)[:, 5], counts_of(once)[:, 5], rtol=0.02 if loop > 7 else 1e-6
    )


def test_counts_stay_right_past_the_window():
    size = timelines.WINDOW + 120_000
    store = fed([], scale=(1, 5))
    store.engine.add([str(n) for n in range(size // 2)], [str(n) for n in range(50)])
    facts = np.zeros(size, FACT)
    facts["user"], facts["ts"], facts["rating"] = np.arange(size) // 2, np.arange(size), 4
    facts["item"] = np.arange(size) % 2 + 2 * np.random.default_rng(0).integers(25, size=size)
    stats = store.engine.ranker.stats
    stats.learn(store.engine.data.matrix.merge(facts, np.empty(size, np.uint8), limited=False))
    expected = np.bincount(facts["item"], 0.5 ** (np.arange(size)[::-1] / 2000))
    np.testing.assert_allclose(counts_of(store)[:, 5], expected, rtol=1e-6)
    stats.derive()
    np.testing.assert_allclose(counts_of(store)[:, 5], expected, rtol=1e-6)


def test_an_age_is_the_number_of_newer_entries_to_a_quarter_of_a_doubling():
    store = fed(distinct_pairs(2000))
    times = all_entries(store.engine.data)[1]["ts"][::-1]
    milestones = store.engine.ranker.stats.timeline.milestones()
    ages = [age_of(ts, milestones) for ts in times]
    assert ages == AGES[np.searchsorted(AGES, np.arange(1, len(times) + 1))].tolist()


def test_top_items_match_a_full_sort_as_items_rise_fall_and_are_hidden():
    rng, store = np.random.default_rng(0), fed([], scale=(1, 5))
    timeline, data = store.engine.ranker.stats.timeline, store.engine.data
    store.apply([event(f"u{n % 89}", f"i{n}", 5) for n in range(1500)])
    for round_ in range(12):
        [leading, *_], _ = timeline.top_items.best()
        hide = [described(data.items.ids[item], hidden=True) for item in leading[: 150 * (round_ % 4 == 1)]]
        likes = [event(f"u{rng.integers(89)}", f"i{rng.integers(1500)}", 5) for _ in range(100)]
        store.apply(
            hide + likes + [event(f"u{n % 89}", f"i{n}", op="delete") for n in rng.permutation(1500)[:30]]
        )
        shown = timeline.sums.values[:1500][~data.item_descriptions.hidden.values[:1500]]
        for field, items, size in zip((1, 5, 6), *timeline.top_items.best(), strict=True):
            assert timeline.sums.values[items[:size], field].tolist() == sorted(shown[:, field])[::-1][:400]
