"""What was understood of a file."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from freshrec_workers.files.options import FileError
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.words import counted

EXAMPLES, EXAMPLE_CHARACTERS = 3, 120
# How the reasons begin for which a file that is read rightly may lose any number of rows.
EXPECTED = ("no ", "not ", "ignored", "rated again", "rating outside", "rating: outside")


@dataclass
class LeftOut:
    reason: str
    count: int
    examples: list[str]


@dataclass
class Summary:
    file: str
    form: str
    columns: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    events: int = 0
    ratings: int = 0
    users: int = 0
    visitors: int = 0
    items: int = 0
    types: dict[str, int] = field(default_factory=dict)  # And ops.
    scale: tuple[float, float] | None = None
    span: tuple[float, float] | None = None
    untimed: int = 0
    title_rows: int = 0
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, file: str, sheet: Sheet, columns: dict[str, int]) -> "Summary":
        return cls(
            file,
            sheet.form,
            columns={role: sheet.label(at) for role, at in columns.items()},
            ignored=[sheet.label(at) for at in range(sheet.width) if at not in columns.values()],
            title_rows=sheet.title_rows,
        )

    def leave_out(self, reason: str, row: str) -> None:
        left = next((left for left in self.left_out if left.reason == reason), None)
        if left is None:
            self.left_out.append(left := LeftOut(reason, 0, []))
        left.count += 1
        if len(left.examples) < EXAMPLES:
            left.examples.append(row[:EXAMPLE_CHARACTERS])

    def check(self, remedy: str) -> None:
        """Stop if no row is usable, or if so many are not that the file is probably misread."""
        unreadable = [left for left in self.left_out if not left.reason.startswith(EXPECTED)]
        if not self.events and not self.left_out:
            raise FileError(f"{self.file} has a header and no rows: give a file with a row for each event.")
        if not self.events or sum(left.count for left in unreadable) > max(self.events / 4, 10):
            worst = max(unreadable or self.left_out, key=lambda left: left.count)
            rows = f"{counted(worst.count, 'unusable row')} to {self.events:,} usable"
            raise FileError(
                f"{self.file} has {rows} ({worst.reason}, as in {worst.examples[0]!r}): {remedy}."
            )

    def lines(self, examples: bool = True) -> list[str]:
        lines = [f"{self.file}: {self.form}"]
        if self.columns:
            lines.append("  " + ", ".join(f"{role} = {name}" for role, name in self.columns.items()))
        if self.ignored:
            lines.append(f"  not used: {', '.join(self.ignored)}")
        people = [counted(n, noun) for n, noun in ((self.users, "user"), (self.visitors, "visitor")) if n]
        counts = [counted(self.events, "event"), *people] if people else []
        lines.append("  " + ", ".join([*counts, counted(self.items, "item")]))
        if self.types:
            lines.append("  " + ", ".join(f"{name}: {count:,}" for name, count in self.types.items()))
        if self.scale:
            lines.append(f"  {counted(self.ratings, 'rating')} from {self.scale[0]:g} to {self.scale[1]:g}")
        if self.span:
            lines.append(f"  from {_moment(self.span[0])} to {_moment(self.span[1])} UTC")
        if self.untimed:
            lines.append(f"  {counted(self.untimed, 'event')} with no time")
        if self.title_rows:
            lines.append(f"  rows above the table, taken for a title: {self.title_rows}")
        for left in self.left_out:
            lines.append(f"  left out, {left.reason}: {left.count:,}")
            lines += [f"      {example}" for example in left.examples if examples]
        return lines + [f"  {note}" for note in self.notes]


def _moment(seconds: float) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"
