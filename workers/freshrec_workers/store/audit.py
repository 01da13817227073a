"""Finds out whether Redis still holds all that the workers stored. Events alone could restore a loss."""

from freshrec_workers.store.feed import entries_since, written_logs
from freshrec_workers.store.layout import ShardState
from freshrec_workers.store.records import STORED_FACT
from freshrec_workers.store.store import DamagedError, Store, lost_state


def expect_whole(store: Store) -> None:
    """Raise `DamagedError` if any state is lost, or is still being restored."""
    progress = store.progress()
    if progress.meta.repair is not None or any(map(_is_being_restored, progress.states.values())):
        raise DamagedError("A replay is still restoring lost state; let a worker run, and `freshrec wait`")
    if progress.meta.recovering or store.has_failed_over():
        raise DamagedError(
            "A primary of the Redis Cluster was replaced; let a worker run, and `freshrec wait`"
        )
    if lost := audit(store):
        raise lost_state(lost)


def audit(store: Store) -> list[str]:
    """The kinds of state of which something is lost. Workers may be writing meanwhile."""
    lost = store.losses()
    if not all(_has_its_rows(store, shard) for shard in range(store.meta.shards)):
        lost.append("rows")
    return lost


def _has_its_rows(store: Store, shard: int) -> bool:
    """Compare the lengths of the logs with their sum in the state. The feed tells of those that change."""
    keys, before = store.shard(shard), _state(store, shard)
    sizes: dict[int, int] = {}
    for page in store.pages(keys.names):
        sizes.update(zip(map(int, page), store.log_sizes(shard, page.values()), strict=True))
    after = _state(store, shard)
    for entry in entries_since(store, shard, (before.feed_length, before.feed_token), after):
        sizes |= dict.fromkeys(entry.forgotten, 0)
        sizes |= {
            number: length * STORED_FACT.itemsize for number, _, length in written_logs([entry]).tolist()
        }
    return sum(sizes.values()) == after.logged * STORED_FACT.itemsize


def _is_being_restored(state: ShardState) -> bool:
    return (state.offset or 0) < min(state.repaired_at, state.read_to)


def _state(store: Store, shard: int) -> ShardState:
    return store.progress().state(shard)
