"""The first entries of the latest users who carry this user's tags."""

from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import NEVER, Array, Indices, indices
from freshrec_workers.data.descriptions import Tags
from freshrec_workers.data.kernel import bare_kernel, kernel
from freshrec_workers.data.rows import Rows
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.latest import Latest, has_tag, tags_of
from freshrec_workers.models.ranking.signals.voting import NO_ORIGIN, Voting, set_slice

TAGS, PEERS, ENTRIES = 6, 64, 20  # Of the user's tags, of the users with each, and of their first entries.


class Newcomers(Voting):
    name = "newcomers"
    features: ClassVar = {"newcomers": 0.6, "newcomers-lift": 0.3}
    quotas = (30,)
    most_slices = PEERS * TAGS
    falloff = 1 / (1 + np.arange(ENTRIES, dtype=np.float32) / 10)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._descriptions = self.data.user_descriptions
        self._latest = Latest(self._descriptions, PEERS)

    def described(self, users: Indices, items: Indices) -> None:
        self._latest.add(users[self.data.rows.users["size"][users] > 0])

    def learn(self, changes: Array) -> None:
        if len(self._descriptions.tag_table):
            self._latest.add(_beginners(self.data.rows, changes))

    def derive(self) -> None:
        rows, users = self.data.rows, indices(list(self._descriptions.of))
        users = users[rows.users["size"][users] > 0]
        self._latest.replace(users[np.argsort(rows.entries["ts"][rows.users["start"][users]], kind="stable")])

    def walk(self, candidates: Candidates, slices: Array, counts: Indices) -> bool:
        if not len(self._descriptions.tag_table):
            return False
        tags, latest = self._descriptions.tags, self._latest.members.values
        return _walk(candidates, self.data.rows, self.stats.trust.values, tags, latest, slices, counts)


@kernel
def _beginners(rows: Rows, changes: Array) -> Indices:
    """The users whose oldest entry is among the changes."""
    users, count = np.empty(len(changes), np.int32), 0
    for change in changes:
        row = rows.users[change["user"]]
        if (
            row["size"]
            and change["old_ts"] == NEVER
            and rows.entries[row["start"]]["other"] == change["item"]
        ):
            users[count] = change["user"]
            count += 1
    return users[:count]


@bare_kernel
def _walk(
    candidates: Candidates,
    rows: Rows,
    trust: Array,
    tags: Tags,
    latest: Indices,
    slices: Array,
    counts: Indices,
) -> bool:
    spans, pool = tags
    users, found = rows.users, False
    for n, user in enumerate(candidates.users):
        count, own_tags = 0, tags_of(spans, pool, user)[:TAGS] if user >= 0 else pool[:0]
        for tag in own_tags:
            first = count
            for other in latest[tag]:
                if other >= 0 and other != user and trust[other] and has_tag(spans, pool, other, tag):
                    start, length = users[other]["start"], min(users[other]["size"], ENTRIES)
                    set_slice(slices[n, count], start, start + length, trust[other], 0, NO_ORIGIN)
                    count += 1
            for at in range(first, count):
                slices[n, at]["weight"] *= 1 / (count - first + 3) / len(own_tags)
        counts[n] = count
        found |= count > 0
    return found
