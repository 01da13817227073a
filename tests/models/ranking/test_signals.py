"""Each signal's kernels against its equation in NumPy."""

import numpy as np
import pytest

from freshrec_workers.data.arrays import indices
from freshrec_workers.models.ranking.signals import factors, neighbours
from freshrec_workers.models.ranking.signals.registry import SIGNALS
from freshrec_workers.models.ranking.signals.together import CoOccurrence
from freshrec_workers.models.ranking.timeline import WINDOW, age_of
from tests.models.ranking.streams import described, entries_of, event, fed, planted, strength_of


class Case:
    """One user's matrix in a planted store."""

    def __init__(self, user, **settings):
        tags = [
            described(f"t{t}-{r}", tags=[f"taste {t}", f"rank {r % 3}"]) for t in range(4) for r in range(30)
        ]
        lands = [{"op": "user", "user": f"u{n}", "tags": [f"land {n % 3}"], "ts": 1} for n in range(120)]
        store = fed(tags + lands + planted(), **settings)
        self.data, self.ranker = store.engine.data, store.engine.ranker
        self.user, pipeline = self.data.users.index[user], self.ranker.pipeline
        matrix = pipeline.for_users(indices([0, self.user]), store.engine.settings.exclude_seen)
        self.items = matrix.items_of(1)
        self.values = dict(
            zip(pipeline.features, np.exp(matrix.features[:, 1, : len(self.items)]), strict=True)
        )
        self.origins = {
            s.name: o[1, : len(self.items)].copy() for s, o in zip(SIGNALS, matrix.origins, strict=True)
        }
        own = entries_of(self.data, self.user)[::-1]
        self.own, self.strengths = own["other"], self.strength(own)
        self.counts = self.data.rows.items["size"]

    def strength(self, entries):
        return strength_of(entries["rating"], self.data.scale)

    def check(self, feature, expected):
        assert np.ptp(expected) > 0
        np.testing.assert_allclose(self.values[feature], expected, rtol=2e-3)

    def vote(self, votes, row, weights):
        votes[row["other"]] += weights * (0.1 + 0.9 * self.strength(row))

    def check_votes(self, name, by_origin):
        votes = by_origin.sum(axis=0)[self.items]
        self.check(name, 1 + 10 * votes / votes.max())
        self.check(f"{name}-lift", 1 + 30 * votes / np.sqrt(1 + self.counts[self.items]))

    def check_origins(self, name, by_origin):
        for item, origin in zip(self.items, self.origins[name], strict=True):
            if origin >= 0:
                assert (
                    by_origin[self.own.tolist().index(origin), item] >= 0.999 * by_origin[:, item].max() > 0
                )
        assert (self.origins[name] >= 0).any()


@pytest.fixture(scope="module", params=["u5", "u110"])
def case(request):
    return Case(request.param)


def test_trending(case):
    timeline = case.ranker.stats.timeline
    for feature, counts in zip(SIGNALS[0].features, (timeline.sums.values * timeline.decay()).T, strict=True):
        case.check(feature, 1 + 4 * counts[case.items])


def test_approval(case):
    ratings, scale = (
        [entries_of(case.data, i, True)["rating"] for i in range(len(case.data.items))],
        case.data.scale,
    )
    likes, counts = np.array([[(r >= 4).sum(), len(r)] for r in ratings]).T
    above = np.array([(r - scale.mean).sum() for r in ratings]) / (counts + 4) / (scale.high - scale.low)
    case.check("popular", 1 + likes[case.items])
    case.check(
        "like-share", ((likes * (counts.sum() + 1) / (likes.sum() + 1) + 4) / (counts + 4))[case.items]
    )
    case.check("mean-rating", (1 + above[case.items]) ** 4)


def test_novelty(case):
    milestones, rated = case.ranker.stats.timeline.milestones(), case.counts[case.items] > 0
    firsts = [entries_of(case.data, item, True)["ts"].min(initial=2**62) for item in case.items]
    ages = 200 + np.array([age_of(ts, milestones) for ts in firsts])
    last_seen = entries_of(case.data, case.user)["ts"][-1]
    then = np.array([(entries_of(case.data, item, True)["ts"] <= last_seen).sum() for item in case.items])
    case.check("novelty", np.where(rated, (200 + WINDOW) / ages, 1))
    case.check("missed", (case.counts[case.items] + 2) / (then + 2))


def test_neighbours(case):
    shared, origins = np.zeros(len(case.data.users)), {}
    for back, (item, liking) in enumerate(zip(case.own, case.strengths, strict=True)):
        postings = entries_of(case.data, item, True)
        agreement = 1.0001 - np.abs(liking - case.strength(postings))
        shared[postings["other"]] += (0.3 + 0.7 * liking) / (1 + back / 50) ** 2 * agreement
        origins = dict.fromkeys(postings["other"], back) | origins
    shared[case.user] = 0
    weights = ((shared > 0.01) * shared / (5 + case.data.rows.users["size"][: len(shared)]) ** 0.625) ** 2
    votes = np.zeros((len(case.own), len(case.data.items)))
    for other in np.flatnonzero(weights):
        row = entries_of(case.data, other)
        falloff = neighbours.NeighbourVotes.falloff[-len(row) :]
        case.vote(votes[origins[other]], row, weights[other] / weights.sum() * falloff)
    case.check_votes("neighbours", votes)


def test_together(case):
    reach = CoOccurrence.reach
    recency = 1 / (1 + np.arange(min(reach.own, len(case.own))) / reach.memory)
    votes = np.zeros((len(recency), len(case.data.items)))
    for back, item in enumerate(case.own[: reach.own]):
        postings = entries_of(case.data, item, True)[-reach.postings :]
        pull = recency[back] / recency.sum() * case.strengths[back] / (len(postings) + 2) ** 0.6
        for other, liking in zip(postings["other"], case.strength(postings), strict=True):
            row = entries_of(case.data, other)
            places = np.arange(len(row)) - row["other"].tolist().index(item) + reach.before
            near = (places >= 0) & (places < len(CoOccurrence.falloff)) & (other != case.user)
            weight = pull * (0.3 + 0.7 * liking) / (5 + len(row)) ** 0.25
            case.vote(votes[back], row[near], weight * CoOccurrence.falloff[places[near]])
    case.check_votes("together", votes)
    case.check_origins("together", votes)


def test_newcomers(case):
    land = case.data.user_descriptions.of[case.user].tags
    peers = [
        user
        for user, said in case.data.user_descriptions.of.items()
        if said.tags == land and user != case.user
    ]
    votes = np.zeros((1, len(case.data.items)))
    for row in (entries_of(case.data, peer) for peer in peers):
        case.vote(votes[0], row, 1 / (len(peers) + 3) / (1 + np.arange(len(row)) / 10))
    case.check_votes("newcomers", votes)


def test_tags(case):
    descriptions = case.data.item_descriptions
    has = np.zeros((len(case.data.items), len(descriptions.tag_table)))
    for item, said in descriptions.of.items():
        has[item, [descriptions.tag_table.index[tag] for tag in said.tags]] = 1
    weights, offered = case.strengths**2 / (1 + np.arange(len(case.own)) / 20), has[case.items]
    lifts = weights @ has[case.own] * (len(offered) + 2) / (offered.sum(axis=0) + 2)
    mass = 5 + weights @ has[case.own].any(axis=1)
    case.check("tags", np.where(offered.any(axis=1), (offered @ lifts / 2 + 5) / mass, 1))


def test_repeats():
    case = Case("u5", exclude_seen=False)
    own = dict(zip(case.own, 0.001 + 3 * case.strengths**4, strict=True))
    case.check("repeats", [own.get(item, 1) for item in case.items])


def test_factor_scores(case):
    vectors = case.data.items.columns["ranking_factors"].values
    mean, counts = case.data.learned["ranking_factor_moments"][-1], case.counts[case.items]
    back = np.arange(len(case.own))
    for feature, recency in (("factors-recent", (1 + back / 2) ** -2), ("factors", 1 / (1 + back / 30))):
        weights = case.strengths * recency
        taste = weights @ (vectors[case.own] - mean) / (1 + weights.sum())
        case.check(feature, (1 + vectors[case.items] @ taste * counts / (counts + 3) / 4) ** 8)


def test_a_factor_step_moves_only_the_events_item():
    store = fed(planted())
    data = store.engine.data
    vectors = data.items.columns["ranking_factors"].values
    before, moments = vectors.copy(), data.learned["ranking_factor_moments"].copy()
    row, item = entries_of(data, data.users.index["u0"])[-factors.CONTEXT :], data.items.index["t2-0"]
    store.apply([event("u0", "t2-0", 5)])

    context = strength_of(row["rating"], data.scale) @ before[row["other"]]
    context /= np.linalg.norm(context)
    step = context - moments[-1] - factors.SPREAD * moments[:-1] @ before[item]
    before[item] += step / np.sqrt(data.rows.items[item]["size"] + 3)
    before[item] /= np.linalg.norm(before[item])
    moments += factors.MEMORY * (np.outer([*context, 1], context) - moments)
    np.testing.assert_allclose(vectors, before, atol=1e-5)
    np.testing.assert_allclose(data.learned["ranking_factor_moments"], moments, atol=1e-6)
