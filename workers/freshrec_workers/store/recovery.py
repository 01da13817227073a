"""Makes a store in a Redis Cluster whole after a primary was replaced, and may have lost its last writes.

Each shard is still consistent in itself, and its offset has gone back with it. What may be missing is what
other shards sent to it, and any write to a list.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from freshrec.events import Event
from freshrec.topic import shard_of
from freshrec_workers.data.arrays import MICROSECONDS, NEVER
from freshrec_workers.data.erasures import Erasures
from freshrec_workers.engine.messages import Handover, Message, VisitFact
from freshrec_workers.engine.visit import Visit, decode_visit, encode_visit
from freshrec_workers.engine.visitors import VISIT
from freshrec_workers.store import inbox
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.layout import VISITOR_MARK
from freshrec_workers.store.loading import load_erasures
from freshrec_workers.store.sole_lease import SoleLease
from freshrec_workers.store.store import Store


def recover(store: Store, pause: Callable[[float], Any], starts: list[int], reach: int) -> None:
    """`starts` are the topic's first offsets, and `reach` is `visitor_retention` in microseconds."""
    histories = store.histories()
    lease, erasures = SoleLease(store, 0, pause), load_erasures(store)
    _rewind(lease, starts)
    for shard in lease.shards:
        _hand_over_again(lease, shard, erasures, reach)
    _drop_orphaned_lists(lease, {user for shard in lease.shards for user in _make_due(lease, shard)})
    store.note_histories(histories)
    lease.finish(Commit(), recovering=False)


def _rewind(lease: SoleLease, starts: list[int]) -> None:
    """Read again from where every shard is known to have had all that the records before brought it."""
    marks = [lease.states[shard].merged for shard in lease.shards]
    for partition, state in lease.states.items():
        if state.offset is not None and partition < len(starts):
            safe = min(mark[partition] if partition < len(mark) else 0 for mark in marks)
            state.offset = min(state.offset, max(safe, starts[partition]))
    offsets = [state.offset or 0 for state in lease.states.values()]
    for state in lease.states.values():
        state.forwarded, state.merged, state.lists = offsets, offsets, ""
        state.messages += 1  # So that `wait` covers the handovers.
    lease.step(Commit())


def _hand_over_again(lease: SoleLease, shard: int, erasures: Erasures, reach: int) -> None:
    store, keys = lease.store, lease.store.shard(shard)
    shard_of_user = partial(shard_of, shards=store.meta.shards)
    for part in lease.parts(keys.values):
        commit, messages = Commit(), list[Message]()
        for name, value in part.items():
            if name.startswith(VISIT) and (visit := decode_visit(value)).merges:
                for user in {user for _, user in visit.merges if user}:
                    if (erased_at := erasures.erased_at(user)) != NEVER:
                        visit.unlink(user, erased_at)
                if (unlinked := encode_visit(visit)) != value:
                    commit.call("HSET", keys.values, name, unlinked)
                messages += _handovers(visit, reach, shard_of_user)
        inbox.send_messages(store, commit, messages)
        lease.step(commit)


def _handovers(visit: Visit, reach: int, shard_of_user: Callable[[str], int]) -> Iterator[Handover]:
    facts: dict[tuple[int, str] | None, list[VisitFact]] = {}
    for fact in visit.facts:
        facts.setdefault(visit.owner(fact[0], reach), []).append(fact)
    for at, (ts, user) in enumerate(visit.merges):
        if user:
            since = visit.merges[at - 1][0] if at else None
            metadata = None
            if tags := visit.handed_tags.get(ts):
                metadata = Event("user", user, ts=tags[0] / MICROSECONDS, tags=tags[1])
            yield Handover(
                shard_of_user(user), user, visit.origin(ts), facts.get((ts, user), []), metadata, since
            )


def _make_due(lease: SoleLease, shard: int) -> Iterator[bytes]:
    """Any user's list may be older than their row now. Yields their ids."""
    keys = lease.store.shard(shard)
    for names in lease.parts(keys.names):
        commit = Commit()
        commit.pairs("HSET", keys.due, list(names), [b""] * len(names))
        lease.step(commit)
        yield from names.values()


def _drop_orphaned_lists(lease: SoleLease, users: set[bytes]) -> None:
    """Delete the lists of those who are not stored: their deletion was lost, or else their events were."""
    store, lists = lease.store, lease.store.lists
    items = {
        item for keys in store.shard_keys for part in lease.parts(keys.item_names) for item in part.values()
    }
    items.update(
        item for keys in store.shard_keys for part in lease.parts(keys.item_descriptions) for item in part
    )
    tags = {tag for part in lease.parts(store.shard(0).tags) for tag in part}
    names = {name.encode() for state in lease.states.values() for name in state.named_lists}

    def named_list_is_kept(rest: bytes) -> bool:
        name, of_user, user = rest.partition(b":")
        return name in names and (not of_user or user in users)

    kinds: dict[str, Callable[[bytes], bool]] = {
        lists.top(""): users.__contains__,
        lists.visitor(""): lambda id_: VISITOR_MARK + id_ in users,
        lists.similar(""): items.__contains__,
        lists.popular(""): tags.__contains__,
        lists.named(""): named_list_is_kept,
    }
    starts = {start.encode(): is_kept for start, is_kept in kinds.items()}
    for part in lease.scan(f"{lists.prefix}:*"):
        commit = Commit()
        for start, is_kept in starts.items():
            commit.delete(key for key in part if key.startswith(start) and not is_kept(key[len(start) :]))
        lease.step(commit)
