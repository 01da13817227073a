"""What producers and apps import: events, keys, settings, and the clients."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from freshrec.errors import FreshrecError, InvalidEventError, SettingsError, UnreachableError

if TYPE_CHECKING:
    from freshrec.async_producer import AsyncProducer
    from freshrec.async_reader import AsyncReader
    from freshrec.lists import Audience, ItemDetails, TopList
    from freshrec.producer import Producer
    from freshrec.query import InvalidQueryError
    from freshrec.reader import Reader

__all__ = [
    "AsyncProducer",
    "AsyncReader",
    "Audience",
    "FreshrecError",
    "InvalidEventError",
    "InvalidQueryError",
    "ItemDetails",
    "Producer",
    "Reader",
    "SettingsError",
    "TopList",
    "UnreachableError",
]

# Loaded on first use, so that an app that only reads never imports a Kafka client.
_MODULES = {
    "AsyncProducer": "async_producer",
    "AsyncReader": "async_reader",
    "Audience": "lists",
    "InvalidQueryError": "query",
    "ItemDetails": "lists",
    "Producer": "producer",
    "Reader": "reader",
    "TopList": "lists",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'freshrec' has no attribute {name!r}")
    return getattr(import_module(f"freshrec.{_MODULES[name]}"), name)
