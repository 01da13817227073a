"""The rules for events, written plainly and apart from the product, and random streams to try them on."""

import random

import numpy as np

KINDS = ("rating", "interaction", "dismiss", "delete")


def kind_of(event):
    return event.get("op") or ("interaction" if event.get("rating") is None else "rating")


def expected_state(events):
    """{user: {(item, kind): (ts, rating)}} after a clean pass."""
    state = {}
    for event in _not_erased(events):
        if (kind := kind_of(event)) not in KINDS:
            continue
        facts = state.setdefault(event["user"], {})
        if kind == "delete":
            for other in KINDS:
                facts.pop((event["item"], other), None)
        facts[event["item"], kind] = (event["ts"], event.get("rating"))
    return state


def expected_descriptions(events):
    """{("item" or "user", id): the newest value of each field}."""
    described = {}
    for event in _not_erased(events):
        if given := {name: event[name] for name in ("title", "tags", "hidden") if name in event}:
            described.setdefault((event["op"], event[event["op"]]), {}).update(given)
    return described


def _not_erased(events):
    events = sorted(events, key=lambda event: event["ts"])
    erased = {event["user"]: event["ts"] for event in events if kind_of(event) == "erase"}
    return [event for event in events if event["ts"] > erased.get(event.get("user"), float("-inf"))]


def expected_signature(keys):
    """The minhash signature of the items with these keys, as it is stored."""
    keys = np.array(keys, np.uint64)[:, None]
    x = keys.astype(np.uint32) + ((keys >> 32).astype(np.uint32) | 1) * np.arange(128, dtype=np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        x = (x ^ x >> shift) * np.uint32(factor)
    codes = (((x >> 2) + 1).astype(np.float32).view(np.int32) >> 12) - (127 << 11)
    return codes.min(axis=0, initial=0xFFFF)


def expected_ratings(events):
    """{user: {item: rating}}, for the users who have any."""
    ratings = {
        user: {item: rating for (item, kind), (_, rating) in facts.items() if kind == "rating"}
        for user, facts in expected_state(events).items()
    }
    return {user: row for user, row in ratings.items() if row}


def as_state(facts, item_ids):
    """One user's FACT array, in the form that `expected_state` gives."""
    return {
        (item_ids[item], KINDS[kind]): (ts / 1e6, rating if kind == 0 else None)
        for _, item, kind, rating, ts, _ in facts.tolist()
    }


def random_events(seed, count=300, users=8, items=12, times=None, erases=0.0):
    """Ratings, re-ratings, interactions, dismissals and deletes, at distinct times unless `times` is few."""
    rng = random.Random(seed)
    events = []
    for at in range(count):
        event = {"user": f"u{rng.randrange(users)}", "ts": 1000 + (rng.randrange(times) if times else at)}
        if rng.random() < erases:
            events.append(event | {"op": "erase"})
            continue
        event["item"] = f"i{rng.randrange(items)}"
        [kind] = rng.choices(KINDS, (6, 2, 1, 1))
        if kind == "rating":
            event["rating"] = rng.randint(1, 10) / 2
        elif kind != "interaction":
            event["op"] = kind
        events.append(event)
    return events
