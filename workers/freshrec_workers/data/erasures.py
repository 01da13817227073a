"""Who was erased and when, without their ids."""

import hashlib
from functools import lru_cache

from freshrec import limits
from freshrec_workers.data.arrays import NEVER
from freshrec_workers.data.ids import id_bytes

KEY_BYTES = 16
_CACHED_USERS = 1 << 16


class Erasures:
    """Times by keyed hash. An export brings the keys of other stores, so there can be several."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        self.times: dict[bytes, dict[bytes, int]] = {}
        # Asking the other stores' keys takes a hash for each, and their erasures seldom change.
        self._imported_at = lru_cache(_CACHED_USERS)(self._look_up_imported)

    def erased_at(self, user: str) -> int:
        if not self.times:
            return NEVER
        own = self.times.get(self.key)
        ts = own.get(user_hash(self.key, user), NEVER) if own else NEVER
        return max(ts, self._imported_at(user)) if len(self.times) > bool(own) else ts

    def has_room_for(self, key: bytes) -> bool:
        """Each key makes every new user dearer, so their number is limited."""
        others = len(self.times) - (self.key in self.times)
        return key == self.key or key in self.times or others < limits.ERASURE_KEYS

    def note(self, key: bytes, digest: bytes, ts: int) -> None:
        times = self.times.setdefault(key, {})
        times[digest] = max(ts, times.get(digest, NEVER))
        if key != self.key:
            self._imported_at.cache_clear()

    def _look_up_imported(self, user: str) -> int:
        others = (key for key in self.times if key != self.key)
        return max(self.times[key].get(user_hash(key, user), NEVER) for key in others)


def user_hash(key: bytes, user: str) -> bytes:
    return hashlib.blake2b(id_bytes(user), key=key, digest_size=KEY_BYTES).digest()
