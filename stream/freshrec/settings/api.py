"""Settings for the HTTP API."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from freshrec.settings.base import Group
from freshrec.settings.secrets import Secret


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::[0-9]{1,5})?(?:/[\w./~-]*)?", text):
        raise ValueError("should be a URL like http://host:8400, with no login in it")
    return text.rstrip("/")


def _key(text: str) -> Secret:
    if not re.fullmatch(r"[!-~]{1,512}", text):  # What a header can carry.
        raise ValueError("should be 1 to 512 ASCII letters, digits and signs, with no space")
    return Secret(text)


Key = Annotated[str, AfterValidator(_key)]


class ApiSettings(Group):
    api: Annotated[str, AfterValidator(_url)] | None = None
    """The URL of `freshrec serve`, for `Reader.recommend`. Unset, the one that `freshrec up` started."""
    api_key: Key | None = None
    """The key of an app's own servers. It may ask for lists and predictions, and send users' events."""
    admin_key: Key | None = None
    """The key that may do everything, and that opens the web page."""

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        if self.api_key and self.api_key == self.admin_key:
            raise ValueError("api_key: should differ from admin_key, which may do everything")
        return self
