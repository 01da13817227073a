"""The types of interaction, and the spellings that stand for them."""

import re
from collections.abc import Mapping
from functools import lru_cache

TYPES = ("view", "cart", "like", "purchase", "dislike")
IGNORE = "ignore"

_USUAL = {
    "view": ("click", "play", "remove_from_cart", "pv", "read", "watch"),
    "cart": ("add_to_cart",),
    "like": ("favorite", "favourite", "fav", "star", "bookmark", "thumbs_up", "comment", "follow"),
    "purchase": ("buy", "transaction"),
    "dislike": ("thumbs_down", "skip"),
}
_SEPARATORS = re.compile(r"[\s_-]")


@lru_cache(1024)
def _folded(spelling: str) -> str:
    return _SEPARATORS.sub("", spelling).casefold()


class EventTypes:
    """What each spelling of `type` means. Letter case, spaces, dashes and underscores make no difference.

    >>> EventTypes({"Order Completed": "purchase"}).meaning("order_completed")
    'purchase'
    """

    def __init__(self, mapped: Mapping[str, str] | None = None) -> None:
        usual = {spelling: name for name, others in _USUAL.items() for spelling in (name, *others)}
        self._meanings = {_folded(key): meaning for key, meaning in (usual | dict(mapped or {})).items()}

    def meaning(self, spelling: str) -> str | None:
        """One of TYPES, an op or IGNORE; or None for an unknown spelling."""
        return self._meanings.get(_folded(spelling))


USUAL_TYPES = EventTypes()
