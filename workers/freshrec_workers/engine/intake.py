"""Applies checked events to an engine, and reports what they changed."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from freshrec import limits
from freshrec.event_types import IGNORE
from freshrec.events import Erasure, Event
from freshrec.settings.events import seconds_in
from freshrec_workers.data.arrays import MICROSECONDS, NEVER, REVOKE, Array, Indices, indices
from freshrec_workers.data.descriptions import BLANK, Description
from freshrec_workers.data.erasures import Erasures, user_hash
from freshrec_workers.data.ids import is_visitor, public_id, visitor_id
from freshrec_workers.data.merging import CHANGED, OVER_LIMIT
from freshrec_workers.engine import facts as convert
from freshrec_workers.engine.applied import Applied
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.facts import KNOWN_TYPES, OP_KINDS, Row, time_of
from freshrec_workers.engine.messages import Message
from freshrec_workers.engine.skew import Arrivals
from freshrec_workers.engine.state import ONE_SHARD, MemoryState, Shards, StateStore, UserSource
from freshrec_workers.engine.visitors import Visitors

_ENTERED = 100
TOO_MANY_ITEMS = f"user: has the most items allowed, {limits.ITEMS_PER_USER:,}"
_TOO_MANY_KEYS = f"erasure: the store has the most keys of other stores allowed, {limits.ERASURE_KEYS}"
_TOO_MANY_NAMES = f"attributes: the item has had the most names allowed, {limits.ATTRIBUTE_NAMES_PER_ITEM}"


class Intake:
    """Changes only the users of the shards that this process holds."""

    def __init__(
        self,
        engine: Engine,
        erasures: Erasures,
        state: StateStore | None = None,
        shards: Shards = ONE_SHARD,
        source: UserSource | None = None,
    ) -> None:
        self.engine, self.erasures, self.state = engine, erasures, state or MemoryState()
        self._shards, self._users, self._items = shards, engine.data.users, engine.data.items
        self._source = source or UserSource()
        self._visitor_retention = round(seconds_in(engine.settings.visitor_retention) * MICROSECONDS)
        self._visitors = Visitors(self.state, shards, erasures, self._visitor_retention)
        self._arrivals = Arrivals(self.state, shards, erasures.key)

    def apply(self, events: list[Event], backlog: int = 0, messages: Sequence[Message] = ()) -> Applied:
        """Apply events, each of which has its time by now, and the messages of other shards."""
        self.engine.recycle()
        applied = Applied()
        special = [e for e in events if e.op or e.type or e.visitor or e.items or e.arrived]
        applied.ahead = self._arrivals.correct(events, [event for event in special if event.arrived])
        sources, rows, kept = events, list[Row](), list[Array]()
        if special or messages:
            self._count_types(special, applied)
            erased_before = self._visitors.erased_before(special)
            # An erase removes what is older whenever that arrives, so it may as well go first.
            erased, kept = self._erase(
                [event for event in special if event.op in ("erase", "erased")], applied
            )
            describing = [e for e in special if e.op in ("item", "remove") or (e.op == "user" and e.user)]
            visiting = [event for event in special if event.visitor]
            if visiting or erased or messages:
                effects = self._visitors.apply(visiting, erased, messages, erased_before)
                self._forget(effects.reset, applied)
                applied.messages, rows = effects.messages, effects.rows
                rows += self._revoke_beyond(effects.bounds, rows)
                applied.refused += effects.refused
                describing += effects.descriptions
            self._describe(self._not_erased(describing), applied)
            sources = [event for event in events if event.user and (not event.op or event.op in OP_KINDS)]
        if sources or rows:
            self._learn(self._not_erased(sources), rows, not special, backlog, applied)
        if kept:
            applied.facts = np.concatenate([*kept, applied.facts])
        return applied

    def apply_facts(self, users: list[str], items: list[str], facts: Array) -> int:
        """Apply users' FACTs that index these ids, all at once. Return how many were over the limit."""
        self.engine.recycle()
        if self.erasures.times:
            facts = facts[facts["ts"] > np.array(list(map(self.erasures.erased_at, users)))[facts["user"]]]
        facts, named = facts.copy(), []
        for field, ids in (("user", users), ("item", items)):
            used, places = np.flatnonzero(np.bincount(facts[field])), np.empty(len(ids), np.int32)
            places[used] = np.arange(len(used))
            facts[field] = places[facts[field]]
            named.append([ids[at] for at in used.tolist()])
        for field, found in zip(("user", "item"), self._indices(*named), strict=True):
            facts[field] = indices(found)[facts[field]]
        return len(self._learn_facts(facts, 0, Applied()))

    def expire(self, items_in_use: Array | None = None) -> Applied:
        """Forget the visitors, events, users and items that are past their retention.

        It counts back from the newest interaction, so call it only while no shard is far behind the others.
        """
        self.engine.recycle()
        applied = Applied()
        if self.engine.newest == NEVER:
            return applied
        cutoff = self.engine.newest - self._visitor_retention
        if keys := self.state.older_than(cutoff):
            self._forget(self._visitors.expire(keys, cutoff), applied)
            applied.more_to_expire = True
        applied.forgotten_items = self.engine.expire(self._holds, items_in_use)
        return self.forget_empty(indices(np.arange(len(self._users))), applied)

    def forget_empty(self, users: Indices, applied: Applied) -> Applied:
        """Forget those of the users who are held here, and of whom nothing is left."""
        self._source.fetch(self._empty(users))
        self._forget(self._empty(users), applied)
        return applied

    def _empty(self, users: Indices) -> list[str]:
        data = self.engine.data
        described = data.user_descriptions.of
        return [
            user
            for index in users[data.matrix.sizes(users) == 0].tolist()
            if (user := self._users.ids[index])
            and described.get(index, BLANK).tags_ts <= data.matrix.cutoff
            and self._holds(user)
        ]

    def _learn(
        self, sources: list[Event], rows: list[Row], plain: bool, backlog: int, applied: Applied
    ) -> None:
        events = sources
        if not plain and any(event.items for event in sources):
            pairs = [(event, item) for event in sources for item in convert.items_of(event)]
            sources = [event for event, _ in pairs]
            events = [replace(event, item=item) if event.items else event for event, item in pairs]
        found = self._indices([event.user for event in events], [event.item for event in events])
        facts = convert.facts_of_events(events, *found, plain)
        if rows:
            found = self._indices([row[0] for row in rows], [row[2] for row in rows])
            facts = np.concatenate([facts, convert.facts_of_rows(rows, *found)])
        if over := self._learn_facts(facts, backlog, applied):
            refused = {id(sources[at]): sources[at] for at in over if at < len(sources)}
            applied.refused += [(event, TOO_MANY_ITEMS) for event in refused.values()]

    def _learn_facts(self, facts: Array, backlog: int, applied: Applied) -> list[int]:
        """Return the places of those that were over the limit."""
        # A batch holds one partition after another, and models learn best in the order of time.
        order = np.argsort(facts["ts"], kind="stable") if len(facts) > 1 else np.zeros(len(facts), np.intp)
        facts = facts.take(order)
        applied.entered = self.engine.data.matrix.upcoming(facts[:_ENTERED])
        outcomes = self.engine.learn(facts, backlog, limited=True)
        applied.facts = facts.compress(outcomes == CHANGED)
        return order[outcomes == OVER_LIMIT].tolist() if len(applied.facts) < len(facts) else []

    def _indices(self, users: list[Any], items: list[Any]) -> tuple[list[int], list[int]]:
        """Indices for ids, which are added if need be."""
        found: list[list[Any]] = []
        for table, ids in ((self._users, users), (self._items, items)):
            known = list(map(table.index.get, ids))
            if None in known:
                missing = [at for at, index in enumerate(known) if index is None]
                new = list(dict.fromkeys([ids[at] for at in missing]))
                if table is self._users:
                    self._source.meet(new)
                    self.engine.add([user for user in new if user not in table.index], [])
                else:
                    self.engine.add([], new)
                for at in missing:
                    known[at] = table.index[ids[at]]
            found.append(known)
        return found[0], found[1]

    def _revoke_beyond(self, bounds: list[tuple[str, int, int]], rows: list[Row]) -> list[Row]:
        """Revoke what users have, or are about to get, from merges that do not reach so far back."""
        data, since_of = self.engine.data, dict[tuple[str, int], int]()
        for user, origin, since in bounds:
            since_of[user, origin] = max(since, since_of.get((user, origin), since))
        given = list(rows) if bounds else []
        self._source.fetch(user for user, _ in since_of)
        for user in {user for user, _ in since_of if user in self._users.index}:
            facts = data.matrix.facts_of(self._users.index[user])
            for _, item, kind, _, ts, origin in facts[facts["origin"] != 0].tolist():
                given.append((user, ts, data.items.ids[item], kind, None, origin))
        return [
            (user, since_of[user, origin], item, REVOKE, None, origin)
            for user, ts, item, kind, _, origin in given
            if kind != REVOKE and ts <= since_of.get((user, origin), NEVER)
        ]

    def _count_types(self, events: list[Event], applied: Applied) -> None:
        applied.unknown_types = Counter(str(e.type) for e in events if not e.op and e.type not in KNOWN_TYPES)
        applied.ignored = Counter(event.type or IGNORE for event in events if event.op == IGNORE)

    def _describe(self, events: list[Event], applied: Applied) -> None:
        given = [
            (event, metadata) for event in events if (metadata := convert.description_of(event)) != BLANK
        ]
        if not given:
            return
        self._source.fetch(str(event.user) for event, _ in given if event.user)
        self._indices([e.user for e, _ in given if e.user], [e.item for e, _ in given if e.item])
        data, users, items = self.engine.data, dict[int, Description](), dict[int, Description]()
        for event, metadata in given:
            if event.user:
                index = self._users.index[str(event.user)]
                users[index] = users.get(index, BLANK).merged(metadata)
                continue
            index = self._items.index[str(event.item)]
            merged = (items.get(index) or data.item_descriptions.of.get(index, BLANK)).merged(metadata)
            if len(merged.timed_attributes) > limits.ATTRIBUTE_NAMES_PER_ITEM:
                applied.refused.append((event, _TOO_MANY_NAMES))
            else:
                items[index] = merged
        changed_users, applied.described_items = self.engine.describe(users, items)
        applied.described_users += changed_users

    def _not_erased(self, events: list[Any]) -> list[Event]:
        if not self.erasures.times:
            return events
        erased_at = {user: self.erasures.erased_at(user) for user in {e.user for e in events} - {None}}
        return [e for e in events if (ts := erased_at.get(e.user, NEVER)) == NEVER or time_of(e) > ts]

    def _erase(self, events: list[Event], applied: Applied) -> tuple[list[str], list[Array]]:
        """Note the erasures and forget their users. Return those, and their newer facts, which stay."""
        ids: dict[str, None] = {}
        imported: dict[bytes, set[bytes]] = {}
        refused: set[Erasure] = set()
        for event in events:
            if event.erasure:
                key, digest = bytes.fromhex(event.erasure.key), bytes.fromhex(event.erasure.hash)
                # It comes once for each shard, and each must look among its own users.
                if not self.erasures.has_room_for(key):
                    if 0 in self._shards.held and event.erasure not in refused:
                        refused.add(event.erasure)
                        applied.refused.append((event, _TOO_MANY_KEYS))
                    continue
                imported.setdefault(key, set()).add(digest)
            else:
                id_ = str(event.user or visitor_id(str(event.visitor)))
                if self.erasures.erased_at(id_) >= time_of(event):
                    continue
                key, digest, ids[id_] = self.erasures.key, user_hash(self.erasures.key, id_), None
            self.erasures.note(key, digest, time_of(event))
            shard = self._shards.held[0] if event.erasure else self._shards.of(event.key)
            applied.erasures.append((shard, key, digest, time_of(event)))
        for key, digests in imported.items():
            known = chain(self._users.index, self._source.absent(self._shards.held))
            matching = (user for user in known if user_hash(key, user) in digests)
            ids |= dict.fromkeys(filter(self._holds, matching))
        users = [id_ for id_ in ids if not is_visitor(id_)]  # A visitor's row follows from their visit.
        return users, self._forget_older(users, applied)

    def _forget_older(self, users: list[str], applied: Applied) -> list[Array]:
        data, staying = self.engine.data, []
        self._source.fetch(users)
        for user in filter(self._users.index.__contains__, users):
            index, erased_at = self._users.index[user], self.erasures.erased_at(user)
            facts, metadata = data.matrix.facts_of(index), data.user_descriptions.of.get(index)
            newer, kept_metadata = (
                facts[facts["ts"] > erased_at],
                metadata if metadata and metadata.tags_ts > erased_at else None,
            )
            if len(newer) < len(facts) or metadata is not kept_metadata or not (len(facts) or metadata):
                staying.append((user, newer, kept_metadata))
        self._forget([user for user, _, _ in staying], applied)
        kept = []
        for user, newer, kept_metadata in staying:
            if len(newer) or kept_metadata:
                [index], _ = self._indices([user], [])
                newer["user"] = index
                self.engine.learn(newer)
                kept.append(newer)
                if kept_metadata:
                    applied.described_users += self.engine.describe({index: kept_metadata}, {})[0]
        return kept

    def _forget(self, users: list[str], applied: Applied) -> None:
        self._source.meet([user for user in dict.fromkeys(users) if user not in self._users.index])
        if known := {self._users.index[user]: user for user in users if user in self._users.index}:
            self.engine.forget(indices(list(known)))
            applied.forgotten |= known

    def _holds(self, user: str) -> bool:
        return self._shards.of(public_id(user)) in self._shards.held
