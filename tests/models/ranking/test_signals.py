"""Each signal's kernels against its equation in NumPy."""

import numpy as np
import pytest

from freshrec_workers.data.arrays import indices
from freshrec_workers.models.ranking.signals import content, factors, neighbours, tags
from freshrec_workers.models.ranking.signals.registry import SIGNALS
from freshrec_workers.models.ranking.signals.together import ITEM_DAMPING, CoOccurrence, Transitions
from freshrec_workers.models.ranking.timeline import age_of
from freshrec_workers.models.ranking.totals import LIKES
from tests.models.ranking.streams import described, entries_of, event, fed, planted, strength_of


class Case:
    """One user's matrix in a planted store."""

    def __init__(self, user, **settings):
        catalogue = [
            described(
                f"t{t}-{r}",
                tags=[f"taste {t}", f"rank {r % 3}"],
                title=f"kind{t} size{r % 7} no{r % 11}",
                vector=(np.eye(20)[t] + np.random.default_rng([t, r]).normal(1, 0.2, 20)).tolist(),
            )
            for t in range(4)
            for r in range(30)
        ]
        lands = [{"op": "user", "user": f"u{n}", "tags": [f"land {n % 3}"], "ts": 1} for n in range(120)]
        store = fed(catalogue + lands + planted(), defence=False, **settings)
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
        signal = next(signal for signal in self.ranker.signals if signal.name == "neighbours")
        self.voters = dict(
            zip(*(column[len(signal.voters(1)[0]) :] for column in signal.voters(2)), strict=True)
        )
        own = entries_of(self.data, self.user)[::-1]
        self.own, self.strengths = own["other"], self.strength(own)
        self.counts = self.data.rows.items["size"]

    def strength(self, entries):
        return strength_of(entries["rating"], self.data.scale)

    def check(self, feature, expected):
        assert np.ptp(expected) > 0
        np.testing.assert_allclose(self.values[feature], expected, rtol=2e-3)

    def vote(self, votes, row, weights):
        votes[row["other"]] += weights * self.strength(row)

    def check_votes(self, name, by_origin):
        votes = by_origin.sum(axis=0)[self.items]
        self.check(name, 1 + 10 * votes / np.delete(by_origin.sum(axis=0), self.own).max())
        self.check(f"{name}-lift", 1 + 30 * votes / np.sqrt(1 + self.counts[self.items]))

    def check_origins(self, name, by_origin):
        for item, origin in zip(self.items, self.origins[name], strict=True):
            if origin >= 0:
                assert (
                    by_origin[self.own.tolist().index(origin), item] >= 0.999 * by_origin[:, item].max() > 0
                )


@pytest.fixture(scope="module", params=["u5", "u110"])
def case(request):
    return Case(request.param)


def test_neighbours(case):
    shared = np.zeros(len(case.data.users))
    for back, (item, liking) in enumerate(zip(case.own, case.strengths, strict=True)):
        postings = entries_of(case.data, item, True)
        agreement = 1.0001 - np.abs(liking - case.strength(postings))
        shared[postings["other"]] += (0.3 + 0.7 * liking) / (1 + back / 50) ** 2 * agreement
    shared[case.user] = 0
    weights = ((shared > 0.01) * shared / (5 + case.data.rows.users["size"][: len(shared)]) ** 0.625) ** 2
    votes = np.zeros((1, len(case.data.items)))
    for other in np.flatnonzero(weights):
        row = entries_of(case.data, other)
        falloff = neighbours.NeighbourVotes.falloff[-len(row) :]
        case.vote(votes[0], row, weights[other] / weights.sum() * falloff)
    case.check_votes("neighbours", votes)
    assert case.voters == pytest.approx(
        {other: weights[other] / weights.sum() for other in np.flatnonzero(weights)}, rel=1e-3
    )


@pytest.mark.parametrize("signal", [CoOccurrence, Transitions])
def test_co_occurrence(case, signal):
    reach = signal.reach
    recency = 1 / (1 + np.arange(min(reach.own, len(case.own))) / reach.memory)
    votes = np.zeros((len(recency), len(case.data.items)))
    for back, item in enumerate(case.own[: reach.own]):
        postings = entries_of(case.data, item, True)[-max(reach.postings >> back, reach.fewest) :]
        pull = recency[back] / recency.sum() * case.strengths[back] / (len(postings) + 2) ** ITEM_DAMPING
        for other, liking in zip(postings["other"], case.strength(postings), strict=True):
            row = entries_of(case.data, other)
            places = np.arange(len(row)) - row["other"].tolist().index(item) + reach.before
            near = (places >= 0) & (places < len(signal.falloff)) & (other != case.user)
            weight = pull * liking**0.5 / (5 + len(row)) ** 0.25
            case.vote(votes[back], row[near], weight * signal.falloff[places[near]])
    case.check_votes(signal.name, votes)
    case.check_origins(signal.name, votes)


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


def carried(case, terms_of):
    said = case.data.item_descriptions.of
    terms = sorted({term for one in said.values() for term in terms_of(one)})
    return np.array(
        [np.isin(terms, terms_of(said[item]) if item in said else []) for item in range(len(case.data.items))]
    )


def profiles(case):
    return case.strengths**2 * content.RECENCY[:, : len(case.own)]


def test_tags(case):
    has = carried(case, lambda said: said.tags) * 1.0
    pools, depths = case.ranker.stats.timeline.top_items.best()
    trending = np.concatenate(
        [pool[: min(depth, tags.IN_FASHION)] for pool, depth in zip(pools, depths, strict=True)]
    )
    usual, offered = (has[trending].sum(axis=0) + 2) / (len(trending) + 2), has[case.items]
    for feature, weights, shrinkage in zip(
        ("tags-recent", "tags"), profiles(case), tags.SHRINKAGE, strict=True
    ):
        lifts, mass = weights @ has[case.own] / usual, shrinkage + weights @ has[case.own].any(axis=1)
        case.check(feature, np.where(offered.any(axis=1), (offered @ lifts / 2 + shrinkage) / mass, 1))


def unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def test_words(case):
    has = carried(case, lambda said: said.title.split())
    vectors = unit(has * np.log((1 + has.any(axis=1).sum()) / has.sum(axis=0)))
    cosines = vectors[case.own] @ vectors[case.items].T
    for feature, weights, recency in zip(
        ("words-recent", "words"), profiles(case), content.RECENCY, strict=True
    ):
        case.check(feature, 1 + content.GAIN * weights @ cosines / recency[: len(case.own)].sum())
    named = [(case.own.tolist().index(own), at) for at, own in enumerate(case.origins["words"]) if own >= 0]
    assert named and all(cosines[pair] >= 0.399 for pair in named)


def test_vectors(case):
    said, vectors = case.data.item_descriptions.of, np.zeros((len(case.data.items), 20))
    given = unit(np.array([np.frombuffer(one.vector, "<f4") for one in said.values()]))
    vectors[list(said)] = unit(given - given.sum(axis=0) / (len(given) + 5))
    for feature, weights in zip(("vectors-recent", "vectors"), profiles(case), strict=True):
        cosines = vectors[case.items] @ unit(weights @ vectors[case.own])
        case.check(feature, 1 + content.GAIN * np.maximum(cosines, 0) ** 3)


def test_niche(case):
    likes = case.ranker.stats.totals.sums.values[:, LIKES] + 2
    weights = (case.strengths / np.arange(1, len(case.own) + 1))[:8]
    usual = np.average(np.log(likes[case.own[:8]]), weights=weights)
    case.check("niche", np.exp(-abs(np.log(likes[case.items]) - usual)))


def test_repeats():
    kinds = [("a", "purchase"), ("b", "view"), ("c", "dislike"), ("b", "view"), ("d", "cart")]
    events = [event("me", item, type=kind) for item, kind in kinds]
    ranker = fed([event("other", "x"), *events], exclude_seen=False).engine.ranker
    matrix = ranker.pipeline.for_users(indices([1]), False)
    order = np.argsort(matrix.items_of(0))
    values = dict(zip(ranker.pipeline.features, np.exp(matrix.features[:, 0, order]), strict=True))
    fresh = 1 + 1000 / (30 + age_of(events[0]["ts"] * 10**6, ranker.stats.timeline.milestones()))
    for feature, expected in {  # For x, a, b, c and d.
        "repeats": [1, np.e, np.e, 1, np.e],
        "repeats-last": [1, 1, 1, 1, 3],
        "repeats-recent": [1, 8.5, 16, 1, 31],
        "repeats-count": [1, 1, 2, 1, 1],
        "repeats-viewed": [1, 1, 3, 1, 1],
        "repeats-in-cart": [1, 1, 1, 1, 3],
        "repeats-bought": [1, 3, 1, 1, 1],
        "repeats-disliked": [1, 1, 1, 1e-6, 1],
    }.items():
        np.testing.assert_allclose(values[feature], expected, rtol=1e-4, err_msg=feature)
    assert values["repeats-fresh"][1] == pytest.approx(fresh, rel=1e-4)


def test_factor_scores(case):
    vectors = case.data.items.columns["ranking_factors"].values
    mean, counts = case.data.learned["ranking_factor_moments"][-1], case.counts[case.items]
    back = np.arange(len(case.own))
    for feature, recency in (("factors-recent", (1 + back / 2) ** -2), ("factors", 1 / (1 + back / 30))):
        weights = case.strengths * recency
        taste = weights @ (vectors[case.own] - mean) / (1 + weights.sum())
        case.check(feature, (1 + vectors[case.items] @ taste * counts / (counts + 3) / 4) ** 8)


def test_a_factor_step_moves_only_the_item_of_a_new_entry():
    store = fed(planted(), defence=False)
    data = store.engine.data
    vectors = data.items.columns["ranking_factors"].values
    before, moments = vectors.copy(), data.learned["ranking_factor_moments"].copy()
    row, item = entries_of(data, data.users.index["u0"])[-factors.CONTEXT :], data.items.index["t2-0"]
    store.apply([event("u0", "t2-0", 5)])
    store.apply([event("u0", "t2-0", 4)])

    context = strength_of(row["rating"], data.scale) @ before[row["other"]]
    context /= np.linalg.norm(context)
    step = context - moments[-1] - factors.SPREAD * moments[:-1] @ before[item]
    before[item] += step / np.sqrt(data.rows.items[item]["size"] + 3)
    before[item] /= np.linalg.norm(before[item])
    moments += factors.MEMORY * (np.outer([*context, 1], context) - moments)
    np.testing.assert_allclose(vectors, before, atol=1e-5)
    np.testing.assert_allclose(data.learned["ranking_factor_moments"], moments, atol=1e-6)
