"""Keeps visitors and users apart in the table that they share.

A visitor's id is marked with a lone surrogate, which is the byte 0xFF when stored. No valid UTF-8 holds
either, so whatever id a browser chooses, it is never a user's.
"""

_VISITOR = "\udcff"


def visitor_id(visitor: str) -> str:
    return _VISITOR + visitor


def is_visitor(id_: str) -> bool:
    return id_.startswith(_VISITOR)


def public_id(id_: str) -> str:
    """The id as events give it. It decides the shard."""
    return id_.removeprefix(_VISITOR)


def id_bytes(id_: str) -> bytes:
    return id_.encode(errors="surrogateescape")


def id_text(stored: bytes) -> str:
    return stored.decode(errors="surrogateescape")
