"""The rules for events, written plainly and apart from the product, and random streams to try them on."""

import random

import numpy as np

# By the number under which each is stored. A like is an "interaction".
KINDS = (
    "rating",
    "interaction",
    "dismiss",
    "delete",
    "view",
    "cart",
    "purchase",
    "dislike",
    "revoke",
    "shown",
)
INTERACTIONS = ("interaction", "view", "cart", "purchase")
ENTRIES = ("rating", "dislike", *INTERACTIONS)
VISITOR = "\udcff"  # How the product marks a visitor's id.
DAY = 86_400
MOST_REPEATS = 8


def kind_of(event):
    if event.get("op") or event.get("rating") is not None:
        return event.get("op") or "rating"
    return {"like": "interaction", None: "interaction"}.get(event.get("type"), event.get("type"))


def expected_state(events, **retentions):
    """{user: {(item, kind): (ts, value)}} after a clean pass.

    The value is a rating, or else the times of the earlier facts of that kind that still count, if any.
    """
    state = {}
    for event in surviving(events, **retentions):
        if (kind := kind_of(event)) not in KINDS:
            continue
        facts, item, ts = state.setdefault(event["user"], {}), event["item"], event["ts"]
        for other in KINDS[:-1] if kind == "delete" else ():
            facts.pop((item, other), None)
        value = event.get("rating")
        if kind in (*INTERACTIONS, "shown") and (item, kind) in facts:
            last, earlier = facts[item, kind]
            times = sorted({last, *(earlier or ())} - {ts})
            value = tuple(times if kind == "shown" else times[1 - MOST_REPEATS :]) or None
        facts[item, kind] = ts, value
    return state


def expected_entry(facts, item):
    """The time, type and repeats of a user's entry for an item, or None if they have none."""
    own = {kind: facts[item, kind] for kind in ENTRIES if (item, kind) in facts}
    times = {kind: ts for kind, (ts, _) in own.items()}
    if "rating" in own:
        return max(ts for kind, ts in times.items() if kind != "dislike"), "rating", 1
    if "dislike" in own and all(times["dislike"] >= ts for kind, ts in times.items() if kind != "view"):
        return max(times.values()), "dislike", 1
    repeats = sum(1 + len(earlier or ()) for kind, (_, earlier) in own.items() if kind != "dislike")
    strongest = [kind for kind in ("purchase", "interaction", "cart", "view") if kind in own]
    return (max(times.values()), strongest[0], min(repeats, MOST_REPEATS)) if own else None


def expected_descriptions(events, **retentions):
    """{("item" or "user", id): the newest value of each field}. A removed item has {"removed": True}."""
    described = {}
    for event in surviving(events, **retentions):
        if event.get("op") == "remove":
            described["item", event["item"]] = {"removed": True}
        elif given := {name: event[name] for name in ("title", "tags", "hidden", "expires") if name in event}:
            fields = described.setdefault((event["op"], event[event["op"]]), {})
            fields.pop("removed", None)
            fields.update(given)
    return described


def surviving(events, visitor_retention=30 * DAY, retention=None):
    """The events that count in the end, oldest first, each with one item and the `user` whose it is."""
    events = sorted(events, key=lambda event: event["ts"])
    events = [e | {"item": item} if item else e for e in events for item in e.get("items", [None])]
    newest = max((event["ts"] for event in events if kind_of(event) in ENTRIES), default=0)
    events = _with_owners(events, newest - visitor_retention, visitor_retention)
    erased = {event["user"]: event["ts"] for event in events if kind_of(event) == "erase"}
    removed = {event["item"]: event["ts"] for event in events if kind_of(event) == "remove"}
    never, cutoff = float("-inf"), newest - (retention or float("inf"))
    return [
        event
        for event in events
        if event["ts"] > erased.get(event.get("user"), never)
        and (kind_of(event) not in KINDS or cutoff <= event["ts"] > removed.get(event["item"], never))
    ]


def _with_owners(events, forgotten_before, reach):
    merges, activity, owned = {}, {}, []
    for event in events:
        if "visitor" in event and "user" in event:
            merges.setdefault(event["visitor"], []).append((event["ts"], event["user"]))
        elif "visitor" in event:
            activity.setdefault(event["visitor"], []).append(event["ts"])
    for event in events:
        if "user" in event or "visitor" not in event:
            owned.append(event)
        elif later := [merge for merge in merges.get(event["visitor"], ()) if merge[0] >= event["ts"]]:
            ts, user = min(later)
            owned += [event | {"user": user}] if ts - event["ts"] <= reach else []
        else:
            since = [ts for ts in activity[event["visitor"]] if ts >= event["ts"]]
            if since[-1] >= forgotten_before and max(np.diff(since), default=0) <= reach:
                owned.append(event | {"user": VISITOR + event["visitor"]})
    return owned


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


def state_of_log(log):
    """One user's stored (item, kind, rating, microseconds, origin), as `expected_state` gives them."""
    revoked = {}
    for item, kind, _, ts, origin in log:
        if KINDS[kind] == "revoke":
            revoked[item, origin] = max(ts, revoked.get((item, origin), ts))
    events = []
    for item, kind, rating, ts, origin in log:
        if ts > revoked.get((item, origin), ts - 1):
            name = KINDS[kind]
            what = {"rating": rating} if name == "rating" else {"type" if name in ENTRIES else "op": name}
            events.append({"user": "", "item": item, "ts": ts / 1e6} | what)
    return expected_state(events).get("", {})


def as_state(facts, item_ids):
    """The same for one user's FACT array."""
    return state_of_log([(item_ids[item], *rest) for _, item, *rest in facts.tolist()])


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
        [kind] = rng.choices(KINDS[:4], (6, 2, 1, 1))
        if kind == "rating":
            event["rating"] = rng.randint(1, 10) / 2
        elif kind != "interaction":
            event["op"] = kind
        events.append(event)
    return events


def shop_event(rng, ts, users=6, items=10, visitors=5):
    """An event of any kind that a shop sends. Visitors have the same ids as users."""
    user, visitor, item = (
        f"u{rng.randrange(users)}",
        f"u{rng.randrange(visitors)}",
        f"i{rng.randrange(items)}",
    )
    [who] = rng.choices([{"user": user}, {"visitor": visitor}, {"user": user, "visitor": visitor}], (8, 8, 1))
    several = {"items": [f"i{n}" for n in rng.sample(range(items), 3)]}
    choices = [
        (
            50,
            who | {"item": item, "type": rng.choice(["view", "view", "cart", "like", "purchase", "dislike"])},
        ),
        (6, who | several | {"type": "purchase"}),
        (12, who | {"item": item, "rating": rng.randint(1, 5)}),
        (4, who | several | {"op": "shown"}),
        (5, who | {"item": item, "op": rng.choice(["delete", "dismiss"])}),
        (4, {"op": "merge", "user": user, "visitor": visitor}),
        (0.3, {"op": "erase", "user": user}),
        (0.5, {"op": "remove", "item": item}),
        (2, {"op": "item", "item": item, "tags": [f"t{rng.randrange(4)}"]}),
    ]
    weights, events = zip(*choices, strict=True)
    return rng.choices(events, weights)[0] | {"ts": ts}
