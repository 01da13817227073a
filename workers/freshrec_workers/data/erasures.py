"""Who was erased and when, without their ids."""

import hashlib

from freshrec_workers.data.arrays import NEVER
from freshrec_workers.data.ids import id_bytes

KEY_BYTES = 16


class Erasures:
    """Times by keyed hash. An export brings the keys of other stores, so there can be several."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        self.times: dict[bytes, dict[bytes, int]] = {}

    def erased_at(self, user: str) -> int:
        if not self.times:
            return NEVER
        return max(times.get(user_hash(key, user), NEVER) for key, times in self.times.items())

    def note(self, key: bytes, digest: bytes, ts: int) -> None:
        times = self.times.setdefault(key, {})
        times[digest] = max(ts, times.get(digest, NEVER))


def user_hash(key: bytes, user: str) -> bytes:
    return hashlib.blake2b(id_bytes(user), key=key, digest_size=KEY_BYTES).digest()
