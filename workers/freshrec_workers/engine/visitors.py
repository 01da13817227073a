"""Takes visitors' events and merges into their visits, and works out what that means for rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from freshrec import limits
from freshrec.events import Event
from freshrec_workers.data.arrays import MICROSECONDS, NEVER
from freshrec_workers.data.erasures import Erasures, user_hash
from freshrec_workers.data.ids import visitor_id
from freshrec_workers.engine.facts import Row, items_of, kind_of, time_of
from freshrec_workers.engine.messages import Handover, Merge, Message, Unlink, VisitFact
from freshrec_workers.engine.state import Key, Shards, StateStore
from freshrec_workers.engine.visit import NOBODY, Given, Visit, decode_visit, encode_visit

VISIT, LINKS = b"v", b"l"  # How the names of these two kinds of state begin.

_DAY = 86_400 * MICROSECONDS
_FULL = f"visitor: has the most events allowed before a merge, {limits.FACTS_PER_VISITOR:,}"

# A user's links: the visits that have a merge with them, each with a time that none of those is after.
_decode_links = msgspec.msgpack.Decoder(dict[tuple[int, bytes], int]).decode

Step = Event | Merge | Unlink


@dataclass
class Effects:
    """What the intake is to do, in this order."""

    reset: list[str] = field(default_factory=list)  # Visitors whose row starts afresh.
    descriptions: list[Event] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    bounds: list[tuple[str, int, int]] = field(default_factory=list)  # User, origin and `Handover.since`.
    messages: list[Message] = field(default_factory=list)  # For other processes.
    refused: list[tuple[Event, str]] = field(default_factory=list)


class Visitors:
    def __init__(self, state: StateStore, shards: Shards, erasures: Erasures, reach: int) -> None:
        """`reach` is `visitor_retention`, in microseconds."""
        self._state, self._shards, self._erasures, self._reach = state, shards, erasures, reach

    def erased_before(self, events: list[Event]) -> dict[str, int]:
        """When the visitors whom these events erase were last erased. Ask before noting the erasures."""
        visitors = (str(event.visitor) for event in events if event.op == "erase" and not event.user)
        return {visitor: self._erasures.erased_at(visitor_id(visitor)) for visitor in visitors}

    def apply(
        self,
        events: list[Event],
        erased: list[str],
        messages: Iterable[Message],
        erased_before: Mapping[str, int] = {},
    ) -> Effects:
        """Take the events that name a visitor, the users who were just erased, and other shards' messages."""
        effects = Effects()
        sent = self._link([event for event in events if event.user], erased)
        work: dict[Key, list[Step]] = defaultdict(list)
        for message in [*messages, *self._local(sent, effects)]:
            if isinstance(message, Handover):
                self._receive(message, effects)
            elif isinstance(message, Merge):
                work[self._visit_key(message.visitor)].append(message)
            else:
                work[message.shard, message.visit].append(message)
        for event in events:
            if not event.user:
                work[self._visit_key(str(event.visitor))].append(event)
        for (key, steps), stored in zip(work.items(), self._state.get(list(work)), strict=True):
            visitor = next((str(step.visitor) for step in steps if not isinstance(step, Unlink)), None)
            if visit := decode_visit(stored) if stored else visitor and Visit(visitor):
                self._update(visit, steps, erased_before.get(visit.visitor), effects)
                self._save(key, visit)
        return effects

    def expire(self, keys: list[Key], cutoff: int) -> list[str]:
        """Forget what these values hold from before the cutoff. Return the visitors who are gone."""
        gone = []
        for key, stored in zip(keys, self._state.get(keys), strict=True):
            if not (stored and key[1].startswith(VISIT)):
                self._state.delete(key)
            elif (visit := decode_visit(stored)).last_event < cutoff:
                self._state.delete(key)
                gone.append(visitor_id(visit.visitor))
            else:
                visit.forget(max((ts for ts, _ in visit.merges if ts < cutoff), default=NEVER))
                self._save(key, visit)
        return gone

    def _link(self, events: list[Event], erased: list[str]) -> list[Message]:
        """In the users' shards: note whom they merged with, so that an erase can reach those visits."""
        users = list(dict.fromkeys([*(str(event.user) for event in events), *erased]))
        keys = {user: self._key(LINKS, user, user) for user in users}
        stored = dict(zip(users, self._state.get(list(keys.values())), strict=True))
        links = {user: _decode_links(value) if value else {} for user, value in stored.items()}
        messages: list[Message] = []
        for event in events:
            user, visit, ts = str(event.user), self._visit_key(str(event.visitor)), time_of(event)
            is_erased = ts <= self._erasures.erased_at(user)
            messages.append(Merge(visit[0], str(event.visitor), user, ts, is_erased))
            if not is_erased:  # Rounded up to a day, so that most events leave the links as they are.
                links[user][visit] = max(ts + -ts % _DAY, links[user].get(visit, NEVER))
        for user in erased:
            erased_at = self._erasures.erased_at(user)
            messages += [Unlink(*visit, user, erased_at) for visit in links[user]]
            links[user] = {visit: ts for visit, ts in links[user].items() if ts > erased_at}
        for user, its_links in links.items():
            # A link outlives its merge by a whole reach, since the two may expire in different processes.
            newest = max(its_links.values(), default=0)
            kept = {visit: ts for visit, ts in its_links.items() if ts >= newest - 2 * self._reach}
            if not kept:
                self._state.delete(keys[user])
            elif (value := msgspec.msgpack.encode(kept)) != stored[user]:
                self._state.put(keys[user], value, newest + self._reach)
        return messages

    def _update(self, visit: Visit, steps: list[Step], erased_before: int | None, effects: Effects) -> None:
        """In the visitor's shard."""
        id_, reach = visitor_id(visit.visitor), self._reach
        had, had_tags = set(visit.unmerged(reach)), visit.tags
        steps.sort(key=_order)
        if erased_before is not None:
            self._take_until_erased(visit, steps, erased_before, effects)
        if (erased_at := self._erasures.erased_at(id_)) != NEVER:
            visit.forget(erased_at)
        self._take(visit, steps, effects)

        own = visit.unmerged(reach)
        if not had.issubset(own) or (had_tags and not visit.tags):
            effects.reset.append(id_)
            had, had_tags = set(), None
        effects.rows += [(id_, *fact, 0) for fact in own if fact not in had]
        if visit.tags and visit.tags != had_tags:
            effects.descriptions.append(_tagged(id_, *visit.tags))
        visit.trim(reach)

    def _take_until_erased(self, visit: Visit, steps: list[Step], before: int, effects: Effects) -> None:
        """What was merged before an erase of the visitor is the user's, even if both come in one batch."""
        visit.forget(before)
        merges = [ts for ts, _ in visit.merges] + [step.ts for step in steps if isinstance(step, Merge)]
        for erase in (time_of(step) for step in steps if isinstance(step, Event) and step.op == "erase"):
            last = max((ts for ts in merges if ts <= erase), default=NEVER)
            if last > visit.floor:
                self._take(visit, [step for step in steps if _order(step)[0] <= last], effects)
            visit.forget(erase)

    def _take(self, visit: Visit, steps: list[Step], effects: Effects) -> None:
        """`steps` are in order of time, so the limit refuses the same events in a batch of any size."""
        reach, given, known = self._reach, list[Given](), set(visit.facts)
        waiting: list[VisitFact] = []  # They go in after the merges, so that none is given and then revoked.

        def make_room(more: int, ts: int) -> bool:
            if visit.has_room(len(waiting) + more):
                return True
            if waiting or visit.merges:
                given.extend(visit.add(waiting, reach))
                waiting.clear()
                visit.trim(reach)
            return visit.make_room(more, ts - reach)

        for step in steps:
            if isinstance(step, Merge):
                make_room(1, step.ts)
                given += self._merge(visit, step, effects)
            elif isinstance(step, Unlink):
                visit.unlink(step.user, step.ts)
            elif step.op not in ("user", "erase") and (ts := time_of(step)) > visit.floor:
                facts = [(ts, item, kind_of(step), step.rating) for item in items_of(step)]
                if not (new := [fact for fact in facts if fact not in known]) or make_room(len(new), ts):
                    waiting += new
                    known.update(new)
                else:
                    effects.refused.append((step, _FULL))
        given += visit.add(waiting, reach)
        self._send([Handover(self._shards.of(user), user, *rest) for user, *rest in given], effects)  # type: ignore[arg-type]
        if visit.tags and (merge := visit.owner(visit.tags[0], reach)):
            self._hand_tags_over(visit, merge, *visit.tags, effects)
            visit.tags = None
        for step in steps:
            if isinstance(step, Event) and step.op == "user":
                self._tag(visit, step, effects)

    def _merge(self, visit: Visit, merge: Merge, effects: Effects) -> list[Given]:
        atomic = self._shards.atomic
        rivals = set() if atomic else {user for ts, user in visit.merges if ts == merge.ts}
        given = list(visit.merge(merge.ts, merge.user, merge.erased, self._reach))
        bounds = () if atomic else visit.bounds(merge.ts, rivals | {NOBODY if merge.erased else merge.user})
        effects.messages += [
            Handover(self._shards.of(user), user, origin, [], since=since) for user, origin, since in bounds
        ]
        return given

    def _tag(self, visit: Visit, event: Event, effects: Effects) -> None:
        ts = time_of(event)
        if event.tags is None or ts <= visit.floor:
            return
        if merge := visit.owner(ts, self._reach):
            self._hand_tags_over(visit, merge, ts, event.tags, effects)
        elif not visit.tags or ts >= visit.tags[0]:
            visit.tags = ts, event.tags

    def _hand_tags_over(
        self, visit: Visit, merge: tuple[int, str], ts: int, tags: list[str], effects: Effects
    ) -> None:
        merged_at, user = merge
        if user:
            if not self._shards.atomic and ts >= visit.handed_tags.get(merged_at, (ts,))[0]:
                visit.handed_tags[merged_at] = ts, tags
            self._send([Handover(self._shards.of(user), user, 0, [], _tagged(user, ts, tags))], effects)

    def _send(self, handovers: list[Message], effects: Effects) -> None:
        for handover in self._local(handovers, effects):
            assert isinstance(handover, Handover)
            self._receive(handover, effects)

    def _receive(self, handover: Handover, effects: Effects) -> None:
        erased_at = self._erasures.erased_at(handover.user)
        effects.rows += [
            (handover.user, *fact, handover.origin) for fact in handover.facts if fact[0] > erased_at
        ]
        if handover.since is not None:
            effects.bounds.append((handover.user, handover.origin, handover.since))
        if handover.description and time_of(handover.description) > erased_at:
            effects.descriptions.append(handover.description)

    def _local(self, messages: list[Message], effects: Effects) -> list[Message]:
        local = self._shards.held if self._shards.atomic else ()
        effects.messages += [message for message in messages if message.shard not in local]
        return [message for message in messages if message.shard in local]

    def _save(self, key: Key, visit: Visit) -> None:
        if visit.last_event == NEVER:
            self._state.delete(key)
        else:  # It is read again when its oldest merge expires, so that no user's id outstays their link.
            self._state.put(
                key, encode_visit(visit), visit.merges[0][0] if visit.merges else visit.last_event
            )

    def _visit_key(self, visitor: str) -> Key:
        return self._key(VISIT, visitor, visitor_id(visitor))

    def _key(self, kind: bytes, public_id: str, id_: str) -> Key:
        return self._shards.of(public_id), kind + user_hash(self._erasures.key, id_)


def _order(step: Step) -> tuple[int, int]:
    """A merge takes the events of its own time, and an erase reaches the merges of its own."""
    return (time_of(step), 0) if isinstance(step, Event) else (step.ts, 1 + isinstance(step, Unlink))


def _tagged(user: str, ts: int, tags: list[str]) -> Event:
    return Event("user", user, ts=ts / MICROSECONDS, tags=tags)
