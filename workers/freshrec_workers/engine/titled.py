"""Lists as a notebook shows them: as tables with titles, and as the columns of a frame."""

from html import escape
from importlib import import_module
from typing import Any

from freshrec.lists import TopList
from freshrec_workers.data.descriptions import BLANK
from freshrec_workers.engine.engine import Engine

COLUMNS = ("rank", "item", "title", "score", "because")


class TitledList(TopList):
    """A list that also knows the titles of its items, and of those that they are there because of."""

    __slots__ = ("titles",)
    titles: dict[str | None, str | None]

    def __eq__(self, other: object) -> bool:
        fields = TopList.__match_args__
        return isinstance(other, TopList) and all(getattr(self, f) == getattr(other, f) for f in fields)

    def without(self, *items: str) -> "TitledList":
        return _with_titles(super().without(*items), self.titles)

    def rows(self) -> list[tuple[int, str, str | None, float, str | None]]:
        """A row of COLUMNS for each item."""
        rows = zip(self.items, self.scores, self.because or [None] * len(self.items), strict=True)
        return [(n, item, self.titles.get(item), score, own) for n, (item, score, own) in enumerate(rows, 1)]

    def __str__(self) -> str:
        rows = [[_printable(cell) for cell in row] for row in self._cells()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        head, *body = [[escape(cell) for cell in row] for row in self._cells()]
        lines = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in body)
        # The classes keep a notebook from reading text between two dollar signs as mathematics.
        table = '<table class="tex2jax_ignore mathjax_ignore">'
        return (
            f"{table}<thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead><tbody>{lines}</tbody></table>"
        )

    def _cells(self) -> list[tuple[str, str, str, str, str]]:
        return [COLUMNS] + [
            (str(rank), item, title or "", f"{score:.3f}", self.titles.get(own) or own or "")
            for rank, item, title, score, own in self.rows()
        ]


class UsersLists(list[TitledList]):
    """A list for each of `users`."""

    def __init__(self, users: list[str], lists: list[TitledList]) -> None:
        super().__init__(lists)
        self.users = users

    def to_dict(self) -> dict[str, list[Any]]:
        """Columns with a row for each place in each list, as pandas, Polars and Arrow all take them."""
        rows = [(user, *row) for user, top in zip(self.users, self, strict=True) for row in top.rows()]
        return {name: [row[at] for row in rows] for at, name in enumerate(("user", *COLUMNS))}

    def to_frame(self) -> Any:
        """The same as a pandas frame, if pandas is installed."""
        return import_module("pandas").DataFrame(self.to_dict())


def titled(engine: Engine, top: TopList) -> TitledList:
    known, metadata = engine.data.items.index, engine.data.item_descriptions.of
    named = [*top.items, *filter(None, top.because)] if metadata else []
    return _with_titles(top, {item: metadata.get(known.get(item, -1), BLANK).title for item in named})


def _with_titles(top: TopList, titles: dict[str | None, str | None]) -> TitledList:
    made = TitledList(top.items, top.scores, top.because, top.updated, top.source, top.details)
    made.titles = titles
    return made


def _printable(text: str) -> str:
    """Without the characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)
