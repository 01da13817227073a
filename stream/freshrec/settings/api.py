"""Settings for the HTTP API."""

from freshrec.settings.base import Group
from freshrec.settings.connection import Password


class ApiSettings(Group):
    api: str | None = None
    """The URL of `freshrec serve`, for `Reader.recommend`. Unset, the one that `freshrec up` started."""
    api_key: Password | None = None
    """The key of an app's own servers. It may ask for lists and send events."""
    admin_key: Password | None = None
    """The key that may do everything, and that opens the web page."""
