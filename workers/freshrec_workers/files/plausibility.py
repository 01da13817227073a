"""Chooses the columns of a table of events, and asks where the reading as a whole is not plausible.

A flag settles every doubt about its own role, so each question has an answer that ends it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from freshrec_workers.files.columns import QUANTITY, assign, choices, plain
from freshrec_workers.files.database import Database
from freshrec_workers.files.options import ROLES, FileError, FileOptions
from freshrec_workers.files.sample import DATE, FRACTION, MANY, NUMBER, SMALL, TIME, YES_OR_NO, Sample, Values
from freshrec_workers.files.sheet import Sheet

Doubts = Iterator[tuple[str, str]]  # Each has a cause and a remedy.

_RATING_WORD = re.compile(r"rating|score|stars|grade|vote")  # In a name, it makes any numbers suspect.
_NEITHER = ("id", "no", "number", "code", "count", "price", "amount", "phone", *QUANTITY)
_MARK = re.compile(r"-?9{2,}(\.0)?").fullmatch  # As surveys write "no answer".
_HIGHEST_USUAL_RATING = 100


class Layout:
    """`columns` has the column of each role that has one."""

    def __init__(self, sheet: Sheet, sample: Sample, options: FileOptions) -> None:
        self.sheet, self.sample, self._values, self.options = sheet, sample, sample.columns, options
        self._times_at = [at for at, values in enumerate(self._values) if at and _surely_times(values)]
        found = self.columns = assign(options.columns, sheet)
        for role in ("user", "item", "type", "time", "rating") if sheet.names is None else ():
            if not options.columns[role] and (role != "user" or "visitor" not in found):
                found.update((role, at) for at in self._unnamed(role)[:1])
        self.columns = {role: found[role] for role in ROLES if role in found}

    def check(self) -> None:
        for doubts in (self._shape(), self._ids(), self._ratings(), self._times(), self._unused()):
            for cause, remedy in doubts:
                raise self.question(cause, remedy)

    def question(self, cause: str, remedy: str) -> FileError:
        rows = self.sample.rows[:2] if self.columns else []
        shown = [
            ", ".join(f"{role} {(row[at] or '')[:40]!r}" for role, at in self.columns.items()) for row in rows
        ]
        return FileError(
            f"{cause}: {remedy}." + (f" Rows as understood: {'; '.join(shown)}." if rows else "")
        )

    @property
    def _free(self) -> list[int]:
        return [at for at in range(self.sheet.width) if at not in self.columns.values()]

    def _unnamed(self, role: str) -> list[int]:
        """With no header, the columns that are clearly types or times, or else that in the role's place."""
        if role == "type":
            return [
                at for at in self._free if self._values[at].are(self.options.settings.event_types.meaning)
            ]
        times = [at for at in self._times_at if role == "time" and at > 1 and at in self._free]
        return times if len(times) == 1 else [at for at in self._free if at == ROLES.index(role)]

    def flag(self, at: int) -> str:
        """How a flag names the column."""
        return self.sheet.label(at) if re.fullmatch(r"[\w.-]+", self.sheet.label(at)) else str(at + 1)

    def _shape(self) -> Doubts:
        if self.options.item or (self.sheet.names and "item" in self.columns):
            return
        rest = [values for values in self._values[1:] if values]
        small = sum(values.are(NUMBER) and all(abs(x) <= 100 for x in _numbers(values)) for values in rest)
        ragged = len({sum(map(bool, row)) for row in self.sample.rows}) > 3 and not self.sheet.names
        if (len(rest) > 3 and small >= 0.9 * len(rest)) or (ragged and not self._times_at):
            self.columns = {}
            yield (
                "This looks like a matrix or a list, with one row for each user",
                "give each event its own row",
            )

    def _ids(self) -> Doubts:
        for role in ("user", "item"):
            at = self.columns.get(role)
            if at is None and (role == "item" or "visitor" not in self.columns):
                yield f"No column is known to hold the {role}", self._advice(role)
            elif at is not None and not self.options.columns[role] and (kind := self._no_ids(at)):
                yield f"The {role}s in {self.sheet.label(at)} look like {kind}", self._advice(role)

    def _no_ids(self, at: int) -> str | None:
        values, many = self._values[at], len(self._values[at]) >= MANY
        if values.are(DATE):
            return "times"
        if self.sheet.names:
            return None
        if values.are(FRACTION, 0.3):
            return "measurements"
        if many and values.are(self.options.settings.event_types.meaning):
            return "types"
        if many and at and values.are(SMALL) and not self._values[self.columns.get("rating", 0)].are(SMALL):
            return "ratings"
        steps = {
            int(text) - n for text, n in zip(values, self.sample.numbers, strict=False) if text.isdecimal()
        }
        return "row numbers" if many and not at and len(steps) == 1 and self.sheet.width > 3 else None

    def _advice(self, role: str) -> str:
        ids = [at for at, values in enumerate(self._values) if values and not self._no_ids(at)]
        if self.sheet.names or len(ids) < 2:
            return f"name it with --{role}; {choices(self.sheet)}"
        time = "".join(f" --time {at + 1}" for at in self._times_at[-1:] if at not in ids[:2])
        return f"name the columns, which seem to be --user {ids[0] + 1} --item {ids[1] + 1}{time}"

    def _ratings(self) -> Doubts:
        if (at := self.columns.get("rating")) is None or self.options.rating:
            return
        values, flag, unnamed = self._values[at], self.flag(at), not self.sheet.names
        cause, keep = (
            f"The ratings in {self.sheet.label(at)} look like",
            f"if they are ratings, say --rating {flag}",
        )
        numbers = sorted(_numbers(Values(v for v in values if v != self.options.not_rated and not _MARK(v))))
        if values.are(TIME):
            yield f"{cause} times", f"if they are, say --time {flag}; {keep}"
        if unnamed and values and not values.are(NUMBER, 0.5) and not self.options.not_rated:
            yield f"{cause} words", f"say --rating none, or --type {flag} if they are types of event"
        if not numbers or self.options.settings.scale:
            return
        median, high = numbers[len(numbers) // 2], numbers[int((len(numbers) - 1) * 0.98)]
        low = [count for _, count in sorted(Counter(filter(None, numbers)).items())[:3]]
        falling = len(low) == 3 and low[0] > max(MANY, 0.4 * len(numbers)) and low[1] > low[2]
        counts = (high > 10 and high > 5 * max(median, 2)) or (falling and (unnamed or high > 10))
        if numbers[0] >= 0 and counts and not (median == 0 and high <= _HIGHEST_USUAL_RATING and not falling):
            yield (
                f"{cause} counts or amounts",
                f"to read each row as an interaction, say --count {flag}; {keep}",
            )
        odd = high > _HIGHEST_USUAL_RATING or (high > 10 and values.are(FRACTION, 0.3))
        if unnamed and (odd or (len(numbers) >= MANY and numbers[0] == numbers[-1] == 0)):
            yield f"{cause} ids or measurements", f"to leave them out, say --rating none; {keep}"
        for other in self._free if unnamed else ():
            if self._values[other].are(SMALL) and self._values[other].distinct > 2:
                yield (
                    f"The rating could be in column {flag} or {other + 1}",
                    f"say --rating {flag} or --rating {other + 1}",
                )

    def _times(self) -> Doubts:
        if (at := self.columns.get("time")) is None or self.options.time or self.options.time_format:
            return
        values, flag = self._values[at], self.flag(at)
        counter = plain(self.sheet.label(at)) in ("ts", "timestamp") or len(values) < MANY / 2
        days = all(20_000 <= x <= 60_000 for x in _numbers(values))  # A spreadsheet's, which are asked about.
        if values.are(NUMBER) and not (
            values.are(TIME, 0.5) or days or (counter and not values.are(FRACTION, 0.3))
        ):
            remedy = f"if they are no times, say --time none; if they are, --time {flag}"
            yield f"The numbers in {self.sheet.label(at)} would be times decades ago", remedy

    def _unused(self) -> Doubts:
        """A missed rating or type would make every row a like, and a missed time the present."""
        options, tested = self.options, [plain(test) for test in self.options.where]
        missing = {
            role for role in ("rating", "time", "type") if not options.columns[role]
        } - self.columns.keys()
        for at in self._free:
            values, label, flag = self._values[at], self.sheet.label(at), self.flag(at)
            filtered = any(test.startswith((plain(label), flag)) for test in tested)
            if plain(label).endswith(_NEITHER) or values.distinct < 2:
                continue
            if values.are(YES_OR_NO):
                if missing >= {"rating", "type"} and not filtered:
                    yield (
                        f"{label!r} says yes or no, and each no would count as a like",
                        f"say --type {flag} to read likes and dislikes, --where {flag}=true to keep only the "
                        "rows with a yes, or --type none if it does not matter",
                    )
                continue
            looks = {
                "time": values.are(TIME),
                "rating": values.are(NUMBER if _RATING_WORD.search(plain(label)) else SMALL),
                "type": values.distinct <= MANY and values.are(options.settings.event_types.meaning, 0.05),
            }
            for role in [role for role in looks if looks[role] and role in missing]:
                yield (
                    f"No column has a usual name for the {role}, but {label!r} may hold it",
                    (f"say --{role} {flag}, or --{role} none"),
                )

    def check_marks(self, db: Database) -> None:
        """Ask about a lowest or highest rating that stands apart, as a mark for "not rated" does."""
        if "rating" not in self.columns or self.options.not_rated or self.options.settings.scale:
            return
        tally = "select rating, count(*) from events where rating is not null group by 1 order by 1"
        low, high = (db.execute(f"{tally} {order} limit 4").fetchall() for order in ("asc", "desc"))
        if len(low) < 4:
            return
        (lowest, count), (second, next_count) = low[:2]
        # More zeros than chance would give, by three standard deviations.
        spike = lowest == 0 and count > 1.5 * next_count + 3 * (next_count + 1) ** 0.5
        marks = [lowest] if spike or lowest < 0 <= second else []
        marks += [
            end[0][0] for end in (low, high) if _MARK(f"{end[0][0]}") and abs(end[0][0]) > 2 * abs(end[1][0])
        ]
        for mark in marks:
            raise self.question(
                f'The rating {mark:g} in {self.sheet.label(self.columns["rating"])} may mean "not rated"',
                f"say --not-rated {mark:g} to read those rows as interactions, or else --not-rated none",
            )


def _surely_times(values: Values) -> bool:
    """Ids may have nine digits too."""
    return values.are(DATE) or values.are(lambda text: TIME(text) and len(text) > 9)


def _numbers(values: Values) -> Iterator[float]:
    for text in filter(NUMBER, values):
        with suppress(ValueError):
            yield float(text.replace(",", "."))
