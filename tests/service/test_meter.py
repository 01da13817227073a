from types import SimpleNamespace

from freshrec.events import Event
from freshrec.keys import ListKeys
from freshrec.settings import EngineSettings
from freshrec_workers.data.erasures import Erasures
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.intake import Intake
from freshrec_workers.service.meter import Meter


def metered():
    engine, meter = Engine(EngineSettings(scale=(1, 5))), Meter()
    replica = SimpleNamespace(engine=engine, data=engine.data, store=SimpleNamespace(lists=ListKeys("p")))
    intake = Intake(engine, Erasures(b"key"))
    return meter, lambda *events: meter.applied(replica, intake.apply(list(events)))


def test_events_are_counted_by_type_and_a_merge_counts_none_again():
    meter, send = metered()
    send(Event(visitor="v", item="x", type="cart", ts=1.0), Event(None, "A", "y", 4.0, 2.0))
    send(Event("merge", "A", visitor="v", ts=3.0), Event(None, "A", "z", ts=9000.0, arrived=1800.0))
    send(*(Event(None, "B", str(n), type=f"odd{n}", ts=4.0) for n in range(60)))
    assert meter.types == {"cart": 1, "rating": 1, "like": 1, "view": 60}
    assert (len(meter.unknown_types), meter.unknown_types["(others)"]) == (51, 10)
    assert (meter.ahead, meter.ahead_seconds) == (1, 7200)


def test_an_impression_is_taken_up_once_by_a_later_like():
    meter, send = metered()
    send(Event(None, "A", "before", ts=1.0))
    send(Event("shown", "A", items=["before", "bought", "disliked", "hated", "passed"], ts=2.0))
    send(Event(None, "A", "bought", type="view", ts=3.0), Event(None, "B", "passed", ts=3.0))
    send(Event(None, "A", "bought", type="purchase", ts=4.0), Event(None, "A", "hated", 1.0, 4.0))
    send(Event(None, "A", "disliked", type="dislike", ts=5.0), Event(None, "A", "before", ts=1.5))
    assert (meter.shown, meter.taken_up) == (5, 1)


def test_live_quality_scores_no_dislike_and_reads_a_visitors_own_list():
    meter, send = metered()
    assert send(Event(None, "A", "x", type="dislike", ts=1.0)) == []
    assert send(Event(visitor="A", item="x", type="view", ts=1.0)) == ["p:popular", "p:visitor:A"]
    meter.quality.score([b'{"items":["y"]}', b'{"items":["y","x"]}'])
    assert (meter.quality.shown.total[1], meter.quality.popular.total[-1]) == (1, 1)
