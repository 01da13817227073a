"""Who may do what."""

from enum import IntEnum
from hmac import compare_digest

from freshrec.connections.address import api_keys
from freshrec.errors import SettingsError
from freshrec.settings import Settings
from freshrec_workers.api.problems import RequestError

# The ops that `api_key` may send. None is a rating or an interaction.
APP_OPS = frozenset((None, "shown", "dismiss", "delete", "merge", "user", "ignore"))


class Role(IntEnum):
    """Each may do all that the ones before it may."""

    ANYONE = 0
    APP = 1
    ADMIN = 2


class Keys:
    def __init__(self, settings: Settings) -> None:
        keys = zip((Role.APP, Role.ADMIN), api_keys(settings), strict=True)
        self._keys = [(role, key.encode()) for role, key in keys if key]
        if not self._keys:
            raise SettingsError(
                "api_key: a server needs a key; set FRESHREC_API_KEY, FRESHREC_ADMIN_KEY or both "
                "to long random text"
            )

    def require(self, needed: Role, authorization: str) -> Role:
        """The role that an Authorization header gives, if it is enough."""
        scheme, _, given = authorization.encode("latin-1").partition(b" ")
        roles = [role for role, key in self._keys if compare_digest(given.strip(), key)]
        if not roles or scheme.lower() != b"bearer":
            raise RequestError(401, "The key is missing or wrong; send the header Authorization: Bearer KEY")
        if roles[0] < needed:
            raise RequestError(403, "This needs admin_key; api_key may not do it")
        return roles[0]
