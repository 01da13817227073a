from types import SimpleNamespace

from freshrec.topic import Topic
from freshrec_workers.service import lag
from freshrec_workers.store.layout import ShardState
from tests.live import send, until


def test_shards_have_caught_up_only_with_every_record_inbox_and_source_read(settings, monkeypatch):
    monkeypatch.setattr(lag, "_GRACE", 0.05)
    send(settings, [{"user": "A", "item": "x"}], partition=3)
    with Topic(settings) as topic:
        ends = topic.end_offsets()
    check = lag.LagCheck(settings, lambda: None)

    def caught_up(offsets, inboxes, in_sources=0):
        monkeypatch.setattr(lag, "sources_behind", lambda store: in_sources)
        progress = SimpleNamespace(state=lambda at: ShardState(offset=offsets[at]), inboxes=inboxes)
        return until(lambda: [v for v in [check.caught_up(None, progress)] if v is not None])[0]

    assert caught_up(ends, [0] * 12)
    assert not caught_up([0] * 12, [0] * 12)
    assert not caught_up(ends, [1] + [0] * 11)
    assert not caught_up(ends, [0] * 12, in_sources=1)
    check.close()
