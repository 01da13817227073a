"""The signals that are the same for everyone, against their equations in NumPy."""

import numpy as np
import pytest

from freshrec_workers.data.arrays import indices
from freshrec_workers.models.ranking.signals.trending import ignore_rushes
from freshrec_workers.models.ranking.timeline import ATTENTION, FIRST_LIKE, LIKE, age_of
from tests.models.ranking.streams import entries_of, event, fed, planted


class Case:
    """The features of one user's candidates in a planted store, which newcomers have just visited."""

    def __init__(self, user):
        store = fed(planted() + [event(f"new{n}", f"t2-{n % 3 * 9}", 5) for n in range(30)])
        self.data, self.stats = store.engine.data, store.engine.ranker.stats
        self.stats.timeline.survey()
        pipeline = self.pipeline = store.engine.ranker.pipeline
        self.user = self.data.users.index[user]
        matrix = pipeline.for_users(indices([0, self.user]), True)
        self.items = matrix.items_of(1)
        features = np.exp(matrix.features[:, 1, : len(self.items)])
        self.values = dict(zip(pipeline.features, features, strict=True))
        self.postings = [entries_of(self.data, item, True) for item in self.items]
        self.entries, self.likes = self.total(np.ones_like), self.total(lambda ratings: ratings >= 4)
        self.support = np.minimum(self.likes / 2, 1)
        self.slots = self.stats.timeline.slots[::-1]
        established = self.slots["reputation"].sum()
        self.odds = (len(self.slots) + 1 - established) / established

    def total(self, part):
        return np.array(
            [self.stats.trust.values[one["other"]] @ part(one["rating"]) for one in self.postings]
        )

    def count(self, kind, half_life, newest=None):
        """Over everyone, as credited, and over established accounts."""
        slots = self.slots[:newest]
        weights = slots["weights"][:, kind] * 0.5 ** (np.arange(len(slots)) / half_life)
        everyone, established = (
            np.bincount(slots["item"], weights * share, len(self.data.items))[self.items]
            for share in (1, slots["reputation"])
        )
        return (
            everyone,
            np.minimum(everyone, established * (1 + 4 * self.odds) + (self.odds / 6) ** 3),
            established,
        )

    def check(self, feature, expected):
        assert np.ptp(expected) > 0
        np.testing.assert_allclose(self.values[feature], expected, rtol=2e-3)


@pytest.fixture(scope="module", params=["u5", "u60"])
def case(request):
    return Case(request.param)


def test_trending(case):
    everyone, _, established = case.count(ATTENTION, 1600)
    plausible = 4 * case.odds * established + 30 * (case.odds / 6) ** 3 + 3
    share = np.minimum(plausible / np.maximum(everyone - established, 1e-9), 1) ** 3
    assert share.min() < 0.9
    counts = {f"attention-{life}": (ATTENTION, life) for life in (100, 400, 1600, 6400, 50_000)}
    for feature, count in (counts | {"trending": (LIKE, 2000), "likes-16000": (LIKE, 16_000)}).items():
        _, credited, established = case.count(*count)
        value = share * credited + (1 - share) * np.minimum(credited, established * (1 + case.odds))
        case.check(feature, 1 + 4 * case.support * value)
    weights = case.slots["weights"].sum(axis=0) + 1
    most = (1 + 29 * share) * weights[FIRST_LIKE] / weights[LIKE] * value
    case.check("first-likes", 1 + 4 * case.support * np.minimum(case.count(FIRST_LIKE, 16_000)[0], most))


def test_a_rush_of_new_accounts_teaches_the_ranker_nothing(case):
    users = indices([case.data.users.index[user] for user in ("new0", "u5")])
    matrix = case.pipeline.for_users(users, False)
    labels = np.ones(matrix.features.shape[1:], np.float32)
    ignore_rushes(matrix.candidates, case.stats, labels)
    ignored = {
        case.data.items.ids[item] for item in matrix.candidates.items[0, : labels.shape[1]][labels[0] < 0]
    }
    assert "t2-18" in ignored
    assert "t0-0" not in ignored
    assert (labels[1] == 1).all()


def test_recency(case):
    for life in (3, 10, 30):
        case.check(f"attention-{life}", 1 + 4 * case.support * case.count(ATTENTION, life, 256)[1])
    slots, newest = case.slots[:256], np.zeros(len(case.data.items))
    weights = slots["weights"][:, ATTENTION] * np.maximum(slots["reputation"], min((case.odds / 6) ** 3, 1))
    np.maximum.at(newest, slots["item"], weights * 256 / (4 + np.arange(256)))
    case.check("recency", 1 + case.support * newest[case.items])


def test_approval(case):
    (entries, likes, *_), scale = case.stats.totals.overall[0], case.data.scale
    above = case.total(lambda ratings: ratings - scale.mean) / (case.entries + 4) / (scale.high - scale.low)
    case.check("popular", 1 + case.likes)
    case.check("like-share", (case.likes * (entries + 1) / (likes + 1) + 4) / (case.entries + 4))
    case.check("mean-rating", (1 + above) ** 4)


def test_only_a_list_with_no_own_items_asks_for_proof(case):
    assert (case.values["proven"] == 1).all()
    matrix = case.pipeline.for_users(indices([-1]), True)
    items = matrix.items_of(0)
    proven = np.exp(matrix.features[case.pipeline.features.index("proven"), 0, : len(items)])
    likes = case.stats.totals.sums.values[items, 1]
    np.testing.assert_allclose(proven, (np.minimum(likes, 3) + 0.25) / 3.25, rtol=1e-5)
    assert proven.min() < 1


def test_novelty(case):
    milestones, likes = case.stats.timeline.milestones(), np.maximum(case.likes, 1e-9)
    oldest = age_of(case.slots["ts"][-1], milestones)
    ages = np.array([age_of(one["ts"][0], milestones) for one in case.postings])
    case.check("novelty", (200 + oldest) / (200 + np.maximum(ages, np.minimum(2000 / likes**3, oldest))))
    last_seen = entries_of(case.data, case.user)["ts"][-1]
    known = np.minimum([(one["ts"] <= last_seen).sum() for one in case.postings], case.entries)
    expected = 1 + case.likes / case.entries * (case.entries - known) / (known + 2)
    exact = np.array([len(one) <= 32 for one in case.postings])  # Longer postings are searched roughly.
    np.testing.assert_allclose(case.values["missed"][exact], expected[exact], rtol=2e-3)
    assert expected[exact].max() > 1
