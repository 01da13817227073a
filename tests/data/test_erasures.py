"""Erasures that came with other stores' exports."""

import pytest

from freshrec import limits
from freshrec.errors import InvalidEventError
from freshrec_workers import Recommender
from freshrec_workers.data import erasures


def erased(number, user, ts):
    key = number.to_bytes(16, "big")
    return {
        "op": "erased",
        "erasure": {"key": key.hex(), "hash": erasures.user_hash(key, user).hex()},
        "ts": ts,
    }


def test_many_keys_are_refused_and_the_rest_cost_hashes_only_once_for_each_user(monkeypatch):
    recommender = Recommender()
    with pytest.raises(InvalidEventError, match=f"{500 - limits.ERASURE_KEYS} events.*most keys"):
        recommender.apply([erased(n, f"gone{n}", 50) for n in range(500)])
    hashed, user_hash = [], erasures.user_hash
    monkeypatch.setattr(erasures, "user_hash", lambda *given: hashed.append(given) or user_hash(*given))
    for ts in range(20):
        recommender.apply([{"user": "a", "item": f"i{ts}", "ts": ts}])
    assert len(hashed) == limits.ERASURE_KEYS

    # The erasures are in force, and a known key still takes more.
    recommender.apply([erased(3, "a", 50)])
    recommender.apply([{"user": user, "item": "old", "ts": 1} for user in ("a", "gone7", "b")])
    assert list(recommender.engine.data.users.index) == ["b"]
