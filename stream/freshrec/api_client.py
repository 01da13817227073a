"""Requests to `freshrec serve`, and their failures in plain words."""

from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec
import urllib3

from freshrec.connections.address import api_access, local_stack
from freshrec.errors import FreshrecError, SettingsError, UnreachableError
from freshrec.query import InvalidQueryError
from freshrec.settings import Settings

Answer = TypeVar("Answer")

_KEPT_CONNECTIONS = 32


class _Problem(msgspec.Struct):
    detail: str


def has_local_server(settings: Settings) -> bool:
    """Whether the local stack runs a server for the store that these settings name, and not for another."""
    stack = local_stack("api", settings)
    if stack is None or stack.prefix != settings.prefix:
        return False
    if not settings.redis:
        return True
    named, ports = urlsplit(settings.redis), [port for _, port in stack.redis_nodes]
    return named.hostname in ("127.0.0.1", "localhost") and named.port in (urlsplit(stack.redis).port, *ports)


class ApiClient:
    """Keeps its connections open. Threads may share one."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        names_a_store = settings.redis or local_stack("redis", settings)
        if names_a_store and not (settings.api or has_local_server(settings)):
            raise UnreachableError(
                "api is not set; set FRESHREC_API to the URL of a `freshrec serve` with this redis and prefix"
            )
        self._url, self._api_key, self._admin_key = api_access(settings)
        if not (self._api_key or self._admin_key):
            raise SettingsError(
                f"api_key: not set; give the key of the server at {self._url}, "
                "as FRESHREC_API_KEY or FRESHREC_ADMIN_KEY"
            )
        self._pool = urllib3.PoolManager(
            maxsize=_KEPT_CONNECTIONS, retries=False, timeout=urllib3.Timeout(total=timeout)
        )

    def get(self, route: str, arguments: Mapping[str, Any], answer: type[Answer]) -> Answer:
        """Ask with `admin_key`, if it is set. An argument that is None is left out."""
        query = urlencode({name: value for name, value in arguments.items() if value is not None})
        return self._ask("GET", f"{route}?{query}", None, self._admin_key or self._api_key, answer)

    def post(self, route: str, arguments: msgspec.Struct, answer: type[Answer]) -> Answer:
        """Ask with `api_key`, if it is set."""
        body = msgspec.json.encode(arguments)
        return self._ask("POST", route, body, self._api_key or self._admin_key, answer)

    def close(self) -> None:
        self._pool.clear()

    def _ask(self, method: str, path: str, body: bytes | None, key: str | None, answer: Any) -> Any:
        url, where = f"{self._url}/v1/{path}", f"The server at {self._url}"
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        try:
            try:
                response = self._pool.urlopen(method, url, False, body=body, headers=headers)
            except urllib3.exceptions.ProtocolError:  # A connection that died while idle.
                response = self._pool.urlopen(method, url, False, body=body, headers=headers)
        except urllib3.exceptions.SSLError as error:
            raise FreshrecError(f"{where} has no trusted TLS ({error}); check the api setting") from None
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
            raise UnreachableError(
                f"{where} does not answer ({cause}); start `freshrec serve`, or correct the api setting"
            ) from None
        try:
            if response.status == 200:
                return msgspec.json.decode(response.data, type=answer)
            detail = msgspec.json.decode(response.data, type=_Problem).detail
        except msgspec.DecodeError:
            kind = UnreachableError if response.status >= 500 else FreshrecError
            raise kind(
                f"{where} answered {response.status}, and not as freshrec does; check the api setting"
            ) from None
        if response.status in (413, 422):
            raise InvalidQueryError(detail)
        if response.status == 503:
            raise UnreachableError(f"{where} cannot answer now. {detail}")
        raise FreshrecError(f"{where} refused. {detail}" if response.status in (401, 403) else detail)
