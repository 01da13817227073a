"""The scheduler alone, with a real engine, a dict in place of Redis, and a clock that the test moves."""

from collections import Counter

import numpy as np
import pytest

from freshrec.events import Event
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import indices
from freshrec_workers.data.erasures import Erasures
from freshrec_workers.engine import queries
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.intake import Intake
from freshrec_workers.service.following import changes_of
from freshrec_workers.service.scheduling import queues
from freshrec_workers.service.scheduling.lists import take_holders
from freshrec_workers.service.scheduling.scheduler import RefreshScheduler
from freshrec_workers.service.scheduling.work import Kind, Load, Task

CROWD = 1500  # So many that an event does not make every list stale.


class Worker:
    """Holds shard 0. Users whose id begins with "remote" are in shard 1."""

    def __init__(self, **settings):
        self.engine, self.now, self.ts = Engine(EngineSettings(k=5, **settings)), 0.0, 0.0
        self.engine.polish = lambda: False
        self.data, self.intake = self.engine.data, Intake(self.engine, Erasures(b"key"))
        self.shards = [
            table.column("shard", np.int16, fill=-1) for table in (self.data.users, self.data.items)
        ]
        self.scheduler = RefreshScheduler(self.engine, *self.shards, lambda: self.now)
        self.scheduler.take_over([0], indices([]), [])
        self.redis, self.done = {}, Counter()

    def send(self, events, backlog=0):
        """Apply a batch, and return the users whose lists its commit holds."""
        for event in events:
            event.ts = self.ts = self.ts + 1
        applied = self.intake.apply(events)
        for table, shards in zip((self.data.users, self.data.items), self.shards, strict=True):
            shards.values[: len(table)] = [id_.startswith("remote") if id_ else -1 for id_ in table.ids]
        self.scheduler.note(changes_of(applied))
        return self.batch(Load(len(events), backlog))

    def batch(self, load):
        scheduler, listed = self.scheduler, []
        self.now += 1e-5
        if scheduler.expiry.ready_at <= self.now:
            scheduler.note_expiry(self.now, done=True)
        for job in scheduler.plan(load):
            lists = scheduler.lists[job.kind]
            ids, found = [lists.table.ids[key] for key in job.keys], ()
            names = [(job.kind, at) for at in range(len(lists.contents))]
            self.done.update((job.task, job.kind, id_) for id_ in ids)
            if job.task in (Task.REFRESH, Task.REPAIR):
                self.now += 2e-4 * len(ids)
                listed += ids if job.kind == Kind.USERS else []
                for name, tops in zip(names, self.rank(job, ids), strict=True):
                    self.redis |= {(*name, id_): top.items for id_, top in zip(ids, tops, strict=True)}
            if job.task in (Task.REFRESH, Task.REPAIR, Task.READ_BACK):
                found = [[self.redis.get((*name, id_)) for id_ in ids] for name in names]
            elif job.task == Task.NEIGHBOURHOODS:
                self.engine.predictors.neighbours.refresh(job.keys)
            elif job.task == Task.SAVE_PROFILES:
                lists.table.dirty.values[job.keys] = False
            elif job.task == Task.REWRITE:
                self.data.purged.values[job.keys] = False
            scheduler.done(job, found)
        self.rest = scheduler.committed(load)
        return listed

    def rank(self, job, ids):
        if job.kind == Kind.USERS:
            named = self.engine.settings.named_queries.values()
            own = queries.recommend_for(self.engine, job.keys)
            return [own, *(queries.recommend_for(self.engine, job.keys, query) for query in named)]
        if job.kind == Kind.ITEMS:
            return [queries.similar(self.engine, job.keys)]
        return [[queries.popular(self.engine, tag) for tag in ids]]

    def wait(self, idle=False, meanwhile=None):
        lists, everything = self.scheduler.barriers, self.scheduler.idle_barriers
        asked = lists.passed + (not idle), everything.passed + idle
        self.scheduler.note_barriers(*asked)
        for _ in range(5000):
            if (lists.passed, everything.passed) == asked:
                return
            self.send(meanwhile()) if meanwhile else self.batch(Load())
        raise AssertionError("the barrier was never passed")

    def top(self, user, at=0):
        return self.redis[Kind.USERS, at, user]

    def who(self, task, kind=Kind.USERS):
        return {id_ for its_task, its_kind, id_ in self.done if (its_task, its_kind) == (task, kind)}

    def holding(self, item):
        return {key for key, items in self.redis.items() if item in items}


def likes(user, *items):
    return [Event(None, user, item) for item in items]


def crowd():
    """Groups of ten users, each with items of its own."""
    return [
        e for n in range(CROWD) for e in likes(f"u{n}", *(f"i{n // 10}-{(n + at) % 6}" for at in range(3)))
    ]


def settled(*events, **settings):
    worker = Worker(**settings)
    worker.send([*events, *crowd()])
    worker.send(likes("loner", *(f"own{n % 300}" for n in range(1200))))  # Everyone else falls silent.
    worker.wait(idle=True)
    worker.done.clear()
    return worker


@pytest.mark.parametrize("neighbour", ["B", "remote-B"])
def test_a_neighbours_event_refreshes_my_list_and_not_the_crowds(neighbour):
    worker = settled(*likes("A", "p", "q", "r"), *likes(neighbour, "p", "q", "r"))
    assert worker.send(likes(neighbour, "new")) == ([neighbour] if neighbour == "B" else [])
    worker.wait(idle=True)
    assert "new" in worker.top("A")
    assert "A" in worker.who(Task.NEIGHBOURHOODS)
    assert len(worker.who(Task.REFRESH)) < CROWD / 10
    assert "remote-B" not in worker.who(Task.REFRESH)


def test_in_a_backlog_a_users_events_share_one_refresh_and_live_users_go_ahead_of_it():
    worker = Worker()
    for left in (20_000, 10_000, 5000):
        assert len(worker.send(crowd(), backlog=left)) < 20
    assert worker.send(likes("live", "x"))[0] == "live"
    worker.done.clear()
    worker.wait()
    assert all(worker.top(f"u{n}") for n in range(CROWD))
    assert max(count for (task, *_), count in worker.done.items() if task == Task.REFRESH) == 1


def test_wait_covers_the_rating_models_even_while_events_keep_coming():
    worker, newcomers = Worker(), iter(range(10_000))
    worker.send(crowd())
    assert not worker.who(Task.NEIGHBOURHOODS) >= {"u1400"}

    def one_more():
        worker.now += 0.02
        return likes(f"late{next(newcomers)}", "x")

    worker.wait(meanwhile=one_more)
    everyone = {f"u{n}" for n in range(CROWD)}
    assert worker.who(Task.NEIGHBOURHOODS) >= everyone
    assert worker.who(Task.SAVE_PROFILES) >= everyone
    assert "i0-0" in worker.who(Task.SAVE_PROFILES, Kind.ITEMS)


def test_background_lists_keep_to_their_share_while_events_flow_and_then_all_are_served():
    worker = settled(Event("item", item="x", hidden=True))
    worker.send([Event("item", item="x", hidden=False)])  # Every list is stale now.
    began = worker.now
    for _ in range(5):
        worker.send(likes("u0", "i0-0"))
        for _ in range(100):
            worker.now += 0.001
            worker.batch(Load())
    spent = 2e-4 * sum(count for (task, *_), count in worker.done.items() if task == Task.REFRESH)
    assert 0.01 < spent / (worker.now - began) < 0.15
    for _ in range(1000):
        worker.now += min(worker.rest, 1)
        worker.batch(Load())
    assert worker.scheduler.idle
    assert worker.rest == np.inf
    assert len(worker.who(Task.REFRESH)) == CROWD + 1


def test_hiding_an_item_ranks_only_the_lists_that_hold_it_and_reads_none():
    worker = settled(Event("item", item="i7-0", tags=["sale"]))
    holders = worker.holding("i7-0")
    assert {kind for kind, *_ in holders} == set(Kind)
    worker.send([Event("item", item="i7-0", hidden=True)])
    worker.wait()
    assert not worker.holding("i7-0")
    assert {(kind, 0, id_) for task, kind, id_ in worker.done if task == Task.REPAIR} <= holders
    assert not worker.who(Task.READ_BACK)
    assert all(len(worker.redis[key]) == 5 for key in holders if key[0] == Kind.USERS)


def test_background_work_keeps_to_its_share_while_hidden_items_are_in_lists():
    worker = settled()
    hidden = {item for n in range(0, CROWD, 2) for item in worker.top(f"u{n}")[:1]}
    others = [Event(None, f"remote{n}", "elsewhere") for n in range(100)]  # They make every list stale.
    worker.send([*others, *(Event("item", item=item, hidden=True) for item in hidden)])
    worker.now += 1
    while any(worker.holding(item) for item in hidden):
        worker.batch(Load())
    assert len(worker.who(Task.REPAIR)) > CROWD / 2
    assert len(worker.who(Task.REFRESH)) < len(worker.who(Task.REPAIR)) / 4


def test_a_takeover_finds_the_lists_that_the_last_holder_left_wrong():
    worker = settled()
    worker.scheduler.take_over([], indices([]), [])
    worker.send([Event("item", item="i7-0", hidden=True)])
    worker.redis[Kind.USERS, 0, "u1"] = ["never heard of"]
    del worker.redis[Kind.USERS, 0, "u2"]
    assert worker.holding("i7-0")
    worker.scheduler.take_over([0], indices([worker.data.users.index["u3"]]), [])
    worker.wait()
    assert not worker.holding("i7-0")
    assert len(worker.top("u1")) == len(worker.top("u2")) == 5
    assert "u3" in worker.who(Task.REFRESH) & worker.who(Task.NEIGHBOURHOODS)
    assert len(worker.who(Task.REFRESH) | worker.who(Task.REPAIR)) < CROWD / 2


def test_an_item_that_fails_a_named_lists_filter_leaves_it_and_a_change_that_passes_costs_nothing():
    stock = [Event("item", item=f"i1-{n}", attributes={"stock": 1}) for n in range(6)]
    worker = settled(*stock, lists={"stocked": {"where": ["stock>0"], "k": 6}})
    assert "i1-0" in worker.top("u500", 1)
    worker.send([Event("item", item="i1-0", attributes={"stock": 2})])
    worker.wait()
    assert not worker.who(Task.REPAIR)
    worker.send([Event("item", item="i1-0", attributes={"stock": 0})])
    worker.wait()
    assert not [key for key in worker.holding("i1-0") if key[:2] == (Kind.USERS, 1)]


def test_an_erased_users_work_is_dropped_and_their_index_starts_afresh():
    worker = settled(*likes("A", "p", "q"), *likes("gone", "p", "q"), similarity="jaccard")
    index = worker.data.users.index["gone"]
    worker.send(likes("u0", "x") * 200 + likes("gone", "z"), backlog=1000)
    worker.send([Event("erase", "gone")], backlog=1000)
    worker.done.clear()
    worker.wait()
    assert "" not in worker.who(Task.REFRESH) | worker.who(Task.NEIGHBOURHOODS)
    assert index not in worker.engine.predictors.neighbours.previous.values[worker.data.users.index["A"]]
    assert worker.send(likes("new", "p"))[0] == "new"
    assert worker.data.users.index["new"] == index


def test_those_who_lose_a_removed_item_are_stored_again_and_refreshed():
    worker = settled(*likes("A", "p", "q"))
    worker.send([Event("remove", item="p")])
    worker.wait()
    assert worker.who(Task.REWRITE) == {"A"}
    assert "A" in worker.who(Task.REFRESH) & worker.who(Task.NEIGHBOURHOODS)


def test_a_round_is_cut_short_to_look_at_the_priorities_again_unless_someone_waits(monkeypatch):
    monkeypatch.setattr(queues, "ROUND", 2)
    priorities = np.array([1, 0, 5, 3.0, 2, 0.5])
    queue = queues.PriorityQueue(lambda: priorities, lambda: 0.0, queues.TimeBudget(lambda: 0.0, 1))
    queue.outdated = True
    assert queue.take(9).tolist() == [2, 3]
    priorities[[2, 3]], mark = 0, queue.mark()
    assert queue.take(2).tolist() == [4, 0]
    assert not queue.passed(mark)
    assert queue.take(9).tolist() == [5]
    assert queue.passed(mark)
    assert queue.ready_at == np.inf


def test_holders_equal_a_plain_search():
    rows = np.random.default_rng(0).integers(-1, 40, (40, 5), np.int32)
    assert (
        take_holders(rows, {0, 39}, 40).tolist()
        == np.flatnonzero(np.isin(rows, [0, 39]).any(axis=1)).tolist()
    )


def test_what_a_backlog_has_left_goes_in_longer_slices_while_no_event_comes():
    worker = Worker()
    worker.send(crowd(), backlog=10_000)
    soon = len(worker.batch(Load()))
    worker.now += 1
    later = len(worker.batch(Load()))
    worker.send(likes("live", "i0-0"))
    assert later > 3 * soon
    assert 0 < len(worker.batch(Load())) <= soon + 4
