"""A shop's stream, made from ratings: with types, visitors and mistakes, arriving late and more than once."""

START = 1e9
MEAN_DELAY = 300  # Seconds. Ratings are one second apart.
LONGEST_DELAY = 10 * MEAN_DELAY
_VISIT = 200  # Seconds for which a device keeps its visitor's id.
_SEGMENT_NAMES = {"view": "Product Viewed", "cart": "Product Added", "purchase": "Order Completed"}


def disturbed(ratings, chance):
    """The ratings at distinct times, with other events between them; and all that as it arrives."""
    events = []
    for at, rating in enumerate(ratings):
        ts, earlier = START + at + 0.5, chance.choice(ratings[max(at - 500, 0) : at + 1])
        user, item = {"user": earlier["user"], "ts": ts}, {"item": earlier["item"], "ts": ts}
        device = {"visitor": f"{chance.randrange(12)}-{at // _VISIT}"}
        typed = {"type": chance.choice(["view", "view", "cart", "like", "purchase", "dislike"])}
        several = {"items": list(dict.fromkeys([earlier["item"], rating["item"]])), "ts": ts}
        others = [
            (0.03, user | item | {"op": "delete"}),
            (0.03, user | item | {"rating": 1}),
            (0.06, user | item | typed),
            (0.01, user | several | {"type": "purchase"}),
            (0.01, user | item | {"op": "dismiss"}),
            (0.1, device | item | typed),
            (0.01, device | item | {"op": "delete"}),
            (0.003, device | several | {"op": "shown"}),
            (0.02, device | user | {"op": "merge"}),
            (0.02, device | user | item | typed),
            (0.0003, user | {"op": "erase"}),
            (0.002, item | {"op": "item", "hidden": chance.random() < 0.7}),
            (0.0005, item | {"op": "item", "expires": chance.choice([1.5 * START, None])}),
            (0.001, item | {"op": "remove"}),
        ]
        events.append(rating | {"ts": START + at})
        events += [event for share, event in others if chance.random() < share][:1]
    # Retention counts back from the newest interaction, so nothing may take that one back.
    events.append({"user": "last", "item": "last", "ts": START + len(ratings)})
    arriving = events + chance.sample(events, len(events) // 10)
    arriving.sort(key=lambda event: event["ts"] + min(chance.expovariate(1 / MEAN_DELAY), LONGEST_DELAY))
    return events, arriving


def as_segment_call(event):
    """The event as Segment would send it, or None if it has no such form."""
    call = {"userId": event.get("user"), "anonymousId": event.get("visitor"), "timestamp": event["ts"]}
    if event.get("op") == "merge":
        return call | {"type": "identify"}
    if event.get("type") not in _SEGMENT_NAMES:
        return None
    products = [{"product_id": item} for item in event.get("items") or [event["item"]]]
    return call | {
        "type": "track",
        "event": _SEGMENT_NAMES[event["type"]],
        "properties": {"products": products},
    }
