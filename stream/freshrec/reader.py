"""Reading published lists from Redis, and asking a server for any other."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import msgspec
import redis

from freshrec.connections.redis import connect_redis, redis_failure
from freshrec.errors import FreshrecError
from freshrec.events import to_id
from freshrec.keys import ListKeys
from freshrec.lists import Audience, Source, TopList
from freshrec.query import InvalidQueryError, to_audience_query, to_query
from freshrec.settings import Settings
from freshrec.settings.sources import given_or_loaded

if TYPE_CHECKING:
    from freshrec.api_client import ApiClient

Id = str | int

_decode = msgspec.json.Decoder(TopList).decode


class Reader:
    """Reads lists, and writes nothing. Threads may share one. Keywords are settings.

    `recommend` and `audience` ask `freshrec serve`. The other methods read Redis: where a list is absent
    they give the popular one, as `.source` tells. An empty list is an answer.
    """

    def __init__(self, settings: Settings | None = None, *, timeout: float = 2.0, **flags: Any) -> None:
        self.settings = given_or_loaded(settings, flags)
        self._keys, self._timeout = ListKeys(self.settings.prefix), timeout
        if self.settings.redis or not self.settings.api:  # An app may know the server alone.
            self._redis = connect_redis(self.settings, timeout)

    def top(self, user: Id | None = None, *, visitor: Id | None = None) -> TopList:
        """This user's list, or this visitor's. Given both, it is the user's."""
        if user is None and visitor is not None:
            return self._list(self._keys.visitor(_id(visitor, "visitor")), "user")
        return self._list(self._keys.top(_id(user, "user")), "user")

    def top_many(self, users: Iterable[Id]) -> dict[Id, TopList]:
        """Each user's list, by the id as it was given, in one round trip."""
        if isinstance(users, str):
            raise TypeError("top_many takes several ids; use top for one")
        users = list(users)
        keys = [self._keys.top(_id(user, "user")) for user in users]
        *values, popular = self._ask("mget", *keys, self._keys.popular())
        return {
            user: _parsed(popular, "popular") if value is None else _parsed(value, "user")
            for user, value in zip(users, values, strict=True)
        }

    def named(self, name: str, user: Id | None = None) -> TopList:
        """A list that the `lists` setting names: this user's, or else a stranger's."""
        if ":" in name:  # It would name a user's list.
            raise InvalidQueryError("name: the name of a list holds no colon")
        if user is not None and (value := self._ask("get", self._keys.named(name, _id(user, "user")))):
            return _parsed(value, "user")
        return _parsed(self._ask("get", self._keys.named(name)), "popular")

    def similar(self, item: Id) -> TopList:
        """Other items for the page of this one."""
        item = _id(item, "item")
        found = self._list(self._keys.similar(item), "similar")
        return found.without(item) if item in found.items else found

    def popular(self, tag: str | None = None) -> TopList:
        """What is popular, among the items with this tag if one is given."""
        if tag is None:
            return _parsed(self._ask("get", self._keys.popular()), "popular")
        return self._list(self._keys.popular(_id(tag, "tag")), "tag")

    def recommend(
        self,
        user: Id | None = None,
        *,
        visitor: Id | None = None,
        items: Iterable[Id] | None = None,
        among: Iterable[Id] | None = None,
        tags: Iterable[str] | None = None,
        any_tags: Iterable[str] | None = None,
        not_tags: Iterable[str] | None = None,
        where: Iterable[str] | None = None,
        exclude: Iterable[Id] | None = None,
        exclude_seen: bool | Iterable[str] | None = None,
        k: int | None = None,
        offset: int = 0,
        details: bool = False,
    ) -> TopList:
        """A list for any page, ranked now. `Query` describes the arguments."""
        query = to_query(
            {"user": user, "visitor": visitor, "items": items, "among": among, "where": where}
            | {"tags": tags, "any_tags": any_tags, "not_tags": not_tags}
            | {"exclude": exclude, "exclude_seen": exclude_seen, "k": k, "offset": offset, "details": details}
        )
        return self._api.post("recommend", query, TopList)

    def audience(self, item: Id, k: int = 100) -> Audience:
        """The users most likely to like an item that they have not met. It needs `admin_key`."""
        query = to_audience_query({"item": item, "k": k})
        return self._api.get("audience", msgspec.structs.asdict(query), Audience)

    def close(self) -> None:
        for name in vars(self).keys() & {"_redis", "_api"}:
            getattr(self, name).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _redis(self) -> redis.Redis:
        return connect_redis(self.settings, self._timeout)

    @cached_property
    def _api(self) -> "ApiClient":
        from freshrec.api_client import ApiClient

        return ApiClient(self.settings, self._timeout)

    def _list(self, key: str, source: Source) -> TopList:
        value = self._ask("get", key)
        return self.popular() if value is None else _parsed(value, source)

    def _ask(self, command: str, *keys: str) -> Any:
        try:
            try:
                return getattr(self._redis, command)(*keys)
            except redis.ConnectionError:  # A connection that died while idle; a read is safe to repeat.
                return getattr(self._redis, command)(*keys)
        except redis.RedisError as error:
            raise redis_failure(self.settings, error) from None


def _id(value: Any, field: str) -> str:
    return value if type(value) is str and value.isascii() else to_id(value, field)


def _parsed(value: bytes | None, source: Source) -> TopList:
    if value is None:
        return TopList([], [], source="none")
    try:
        found = _decode(value)
    except msgspec.DecodeError:
        raise FreshrecError("a key holds something other than a list; correct the prefix setting") from None
    found.source = source
    return found
