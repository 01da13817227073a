"""Segment's calls and its e-commerce events (version 2 of its spec), which RudderStack also sends."""

from typing import Any

from freshrec.events import Event
from freshrec_workers.sources.mapping import Mapper, ignored
from freshrec_workers.sources.parsing import value_at

_REVIEWED = "product reviewed"

# The names with the verb first are those of version 1.
TYPES = {
    "Product Clicked": "view",
    "Clicked Product": "view",
    "Product Viewed": "view",
    "Viewed Product": "view",
    "Product Removed": "view",
    "Removed Product": "view",
    "Product Removed from Wishlist": "view",
    "Product Reviewed": "view",  # Where it has a rating, the rating decides.
    "Product Added": "cart",
    "Added Product": "cart",
    "Wishlist Product Added to Cart": "cart",
    "Product Added to Wishlist": "like",
    "Product Shared": "like",
    "Order Completed": "purchase",
    "Completed Order": "purchase",
}


def segment_events(call: dict[str, Any], mapper: Mapper) -> list[Event]:
    if type(batch := call.get("batch")) is list:
        return [event for inner in batch if type(inner) is dict for event in segment_events(inner, mapper)]
    kind = call.get("type") or "track"
    given = {
        "user": call.get("userId"),
        "visitor": call.get("previousId") if kind == "alias" else call.get("anonymousId"),
        "ts": call.get("timestamp") or call.get("originalTimestamp"),
    }
    if kind in ("identify", "alias"):
        merge = mapper.event(call, given | {"op": "merge"})
        return [merge if merge.user is not None and merge.visitor is not None else ignored(kind)]
    if kind != "track":
        return [ignored(kind)]
    name, properties = call.get("event") or kind, call.get("properties")
    given["type"] = name
    if type(products := value_at(properties, "products")) is list:
        given["items"] = [item for item in map(_product_id, products) if item is not None]
    else:
        given["item"] = _product_id(properties)
    if str(name).casefold().replace("_", " ") == _REVIEWED:  # On other events it is the product's average.
        given["rating"] = value_at(properties, "rating")
    return [mapper.event(call, given)]


def _product_id(product: Any) -> Any:
    found = (value_at(product, name) for name in ("product_id", "productId", "id", "sku"))
    return next((id_ for id_ in found if id_ not in (None, "")), None)
