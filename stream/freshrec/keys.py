"""The Redis keys that apps read."""


class ListKeys:
    """The names of one deployment's published lists. Ids stand in them as they are."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def top(self, user: str) -> str:
        return f"{self.prefix}:top:{user}"

    def similar(self, item: str) -> str:
        return f"{self.prefix}:similar:{item}"

    def popular(self, tag: str | None = None) -> str:
        return f"{self.prefix}:popular" if tag is None else f"{self.prefix}:popular:{tag}"

    def visitor(self, visitor: str) -> str:
        return f"{self.prefix}:visitor:{visitor}"

    def named(self, name: str, user: str | None = None) -> str:
        """A list that the `lists` setting names, for a user or a stranger. A name holds no colon."""
        return f"{self.prefix}:list:{name}" if user is None else f"{self.prefix}:list:{name}:{user}"
