"""Chooses the columns of a table of events, and asks where the reading as a whole is not plausible.

A flag settles every doubt about its own role, so each question has an answer that ends it.
"""

import re
from collections import Counter
from typing import NoReturn

from freshrec_workers.files.columns import NAMES, QUANTITY, assign, choices, plain
from freshrec_workers.files.database import Database
from freshrec_workers.files.options import ROLES, FileError, FileOptions
from freshrec_workers.files.sample import (
    AGAINST,
    DATE,
    MANY,
    NESTED,
    NUMBER,
    SMALL,
    TIME,
    YES,
    YES_OR_NO,
    Sample,
)
from freshrec_workers.files.sheet import Sheet

_RATING_NAME = re.compile(r"rating|score|stars|grade|vote").search  # It makes any numbers suspect.
_OPINION_NAME = re.compile(r"like|recommend|thumb|positive").search
_TYPE_WORD = re.compile(r"(?i)(\b|_)(view|click|purchas|return)").search
_OTHER_NAMES = (
    "id",
    "no",
    "number",
    "code",
    "count",
    "price",
    "amount",
    "phone",
    *QUANTITY,
    *NAMES["count"][0],
)
_MARKS = (99, 999, 9999)  # As surveys write "no answer".
_LOW_SCALE, _SCHOOL_SCALE, _HIGH_SCALE = 10, 20, 100  # The tops of the usual scales of ratings.


class Layout:
    """`columns` has the column of each role that has one."""

    def __init__(self, sheet: Sheet, sample: Sample, options: FileOptions) -> None:
        self.sheet, self.sample, self.options, self._values = sheet, sample, options, sample.columns
        self._is_type = is_type = options.settings.event_types.meaning
        self._like_a_type = lambda text: is_type(text) or _TYPE_WORD(text) or AGAINST(text)
        # An id may have nine digits too.
        timed = [v.are(DATE) or v.are(lambda text: TIME(text) and len(text) > 9) for v in self._values]
        self._times = [at for at in range(sheet.width) if timed[at]]
        found = self.columns = assign(options.columns, sheet)
        for role in ("user", "item", "type", "time", "rating") if sheet.names is None else ():
            if not options.columns[role] and (role != "user" or "visitor" not in found):
                found.update((role, at) for at in self._unnamed(role)[:1])
        if {"rating", "type"} <= found.keys() and not options.type:
            ratings, types = self._values[found["rating"]], self._values[found["type"]]
            if len(ratings) >= len(types) and not types.are(self._like_a_type, 0):
                del found["type"]  # It is the item's, as "film" or "series" is.
        if found.keys() & {"rating", "type"} and not options.count:
            found.pop("count", None)  # Such a row is an event, even if it has no views or clicks.
        self.columns = {role: found[role] for role in ROLES if role in found}

    def check(self) -> None:
        self._check_shape()
        for role in ("user", "item"):
            self._check_ids(role, self.columns.get(role))
        if "rating" in self.columns and not self.options.rating:
            self._check_ratings(self.columns["rating"])
        if "time" in self.columns and not (self.options.time or self.options.time_format):
            self._check_times(self.columns["time"])
        # A missed rating or type would make every row a like, and a missed time the present.
        unused = [at for at in self._free if not plain(self.sheet.label(at)).endswith(_OTHER_NAMES)]
        for at in sorted(unused, key=lambda at: not _OPINION_NAME(plain(self.sheet.label(at)))):
            if self._values[at].distinct > 1:
                (self._check_yes_or_no if self._values[at].are(YES_OR_NO) else self._check_unused)(at)

    def ask(self, cause: str, remedy: str) -> NoReturn:
        rows = self.sample.rows[:2] if self.columns else []
        cells = [[f"{role} {(row[at] or '')[:40]!r}" for role, at in self.columns.items()] for row in rows]
        shown = f" Rows as understood: {'; '.join(map(', '.join, cells))}." if rows else ""
        raise FileError(f"{cause}: {remedy}.{shown}")

    def flag(self, at: int) -> str:
        """How a flag names the column."""
        return self.sheet.label(at) if re.fullmatch(r"[\w.-]+", self.sheet.label(at)) else str(at + 1)

    @property
    def _free(self) -> list[int]:
        return [at for at in range(self.sheet.width) if at not in self.columns.values()]

    def _unnamed(self, role: str) -> list[int]:
        """With no header, the columns that are clearly types or times, or else that in the role's place."""
        if role == "type":
            return [at for at in self._free if self._values[at].are(self._is_type)]
        times = [at for at in self._times if role == "time" and at > 1 and at in self._free]
        return times if len(times) == 1 else [at for at in self._free if at == ROLES.index(role)]

    def _check_shape(self) -> None:
        item, named = self.columns.get("item"), bool(self.sheet.names)
        rest = [values for values in self._values[1:] if values]
        small = sum(v.are(NUMBER) and all(abs(x) <= _HIGH_SCALE for x in v.numbers) for v in rest)
        matrix = len(rest) > 3 and small >= 0.9 * len(rest) and not (named and item is not None)
        ragged = len({sum(map(bool, row)) for row in self.sample.rows}) > 3 and not (named or self._times)
        if (
            matrix or ragged or (item is not None and self._values[item].are(NESTED))
        ) and not self.options.item:
            raise FileError("This is a matrix or a list, with one row for each user: give each event a row.")

    def _check_ids(self, role: str, at: int | None) -> None:
        if at is None and (role == "item" or "visitor" not in self.columns):
            cause = f"No column is known to hold the {role}"
        elif at is not None and not self.options.columns[role] and (kind := self._other_than_ids(at)):
            cause = f"The {role}s in {self.sheet.label(at)} look like {kind}"
        else:
            return
        ids = [at for at in range(self.sheet.width) if not self._other_than_ids(at)]
        if self.sheet.names:
            self.ask(cause, f"name it with --{role}; {choices(self.sheet)}")
        if len(ids) < 2:
            self.ask(cause, "each row needs a user and an item. If it has both, add a header that names them")
        time = "".join(f" --time {at + 1}" for at in self._times[-1:] if at not in ids[:2])
        self.ask(cause, f"name the columns, which seem to be --user {ids[0] + 1} --item {ids[1] + 1}{time}")

    def _other_than_ids(self, at: int) -> str | None:
        if kind := self._clearly_no_ids(at):
            return kind
        # Ids can look like these too, so they count only where two other columns could be the ids.
        values, others = self._values[at], set(range(self.sheet.width)) - {at, *self._times}
        if self.sheet.names or len(values) < MANY or sum(not self._clearly_no_ids(o) for o in others) < 2:
            return None
        steps = {number - n for number, n in zip(values.numbers, self.sample.numbers, strict=False)}
        counts_rows = not at and len(steps) == 1
        return "times" if self._times == [at] else "row numbers" if counts_rows else None

    def _clearly_no_ids(self, at: int) -> str | None:
        values, many = self._values[at], len(self._values[at]) >= MANY
        if self.sheet.names or values.are(DATE):
            return "times" if values.are(DATE) else None
        rated = self._values[self.columns.get("rating", 0)].are(SMALL) and at != self.columns.get("rating")
        looks = {
            "gaps": self.sample.rows and not values,
            "measurements": values.finer_than(1),
            "types": many and values.are(self._is_type),
            "ratings": many and at and values.are(SMALL) and not (rated and at == 1),
        }
        return next((kind for kind in looks if looks[kind]), None)

    def _check_ratings(self, at: int) -> None:
        values, flag, unnamed = self._values[at], self.flag(at), not self.sheet.names
        cause, keep = f"The ratings in {self.sheet.label(at)} look like", f"or else --rating {flag}"
        if values.are(TIME):
            self.ask(f"{cause} times", f"say --time {flag}, {keep}")
        if values and not values.are(NUMBER, 0.5) and not self.options.not_rated:
            self.ask(f"{cause} words", f"say --rating none, or --type {flag} if they are types of event")
        numbers = sorted(x for x in values.numbers if x and abs(x) not in _MARKS)
        if self.options.settings.scale or not (numbers or (unnamed and len(values) >= MANY)):
            return
        median, high = (numbers[int((len(numbers) - 1) * share)] if numbers else 0 for share in (0.5, 0.98))
        # Counts have a long tail, or grow ever rarer from the lowest on.
        low = [count for _, count in sorted(Counter(numbers).items())[:5]]
        falling = len(low) > 2 and low[0] > max(MANY, 0.4 * len(numbers), 4 * low[-1])
        positive = bool(numbers) and numbers[0] > 0
        if positive and (high > max(_LOW_SCALE, 5 * median) or (falling and (unnamed or high > _LOW_SCALE))):
            self.ask(f"{cause} counts or amounts", f"say --count {flag} to read rows as interactions, {keep}")
        uneven = (
            values.finer_than(1) if high > _LOW_SCALE else values.finer_than(0.1) and values.finer_than(0.25)
        )
        no_scale = (
            len(values) >= MANY and high > _LOW_SCALE and numbers[-1] not in (_SCHOOL_SCALE, _HIGH_SCALE)
        )
        for other in self._free if unnamed else ():
            if self._values[other].are(SMALL) and self._values[other].distinct > 2:
                self.ask("Two columns could hold the rating", f"say --rating {other + 1}, {keep}")
        if high > _HIGH_SCALE or (unnamed and (no_scale or not numbers or (positive and uneven))):
            remedy = f"if the user and the item are right, say --rating none to leave them out, {keep}"
            self.ask(f"{cause} ids or measurements", remedy)

    def _check_times(self, at: int) -> None:
        values, label = self._values[at], self.sheet.label(at)
        counter = (plain(label) in ("ts", "timestamp") or len(values) < MANY / 2) and not values.finer_than(1)
        days = all(20_000 <= x <= 60_000 for x in values.numbers)  # A spreadsheet's, which are asked about.
        if values.are(NUMBER) and not (values.are(TIME, 0.5) or days or counter):
            remedy = f"say --time none if they are no times, or else --time {self.flag(at)}"
            self.ask(f"The numbers in {label} would be times decades ago", remedy)

    def _is_open(self, role: str) -> bool:
        return role not in self.columns and not self.options.columns[role]

    def _check_yes_or_no(self, at: int) -> None:
        label, flag = self.sheet.label(at), self.flag(at)
        tested = any(plain(test).startswith((plain(label), flag)) for test in self.options.where)
        against = AGAINST(label)
        matters = (
            against or _OPINION_NAME(plain(label)) or (self._is_open("rating") and self._is_open("type"))
        )
        if matters and not (tested or self.options.type or "rating" in self.columns):
            other = self.flag(self.columns["type"]) if "type" in self.columns else "none"
            good = next((text for text in self._values[at] if bool(YES(text)) != bool(against)), "true")
            remedy = f"if it is an opinion, say --type {flag} to read dislikes, or --where '{flag}={good}' "
            remedy += f"to leave them out; if it is not, say --type {other}"
            self.ask(f"{label!r} says yes or no, and rows with either would count for their items", remedy)

    def _check_unused(self, at: int) -> None:
        values, label = self._values[at], self.sheet.label(at)
        looks = {
            "time": values.are(TIME),
            "rating": values.are(NUMBER if _RATING_NAME(plain(label)) else SMALL),
            "type": values.distinct <= MANY and values.are(self._like_a_type, 0.02),
        }
        for role in filter(self._is_open, filter(looks.get, looks)):
            cause = f"No column has a usual name for the {role}, but {label!r} may hold it"
            self.ask(cause, f"say --{role} {self.flag(at)}, or --{role} none")

    def check_marks(self, db: Database) -> None:
        """Ask about a lowest or highest rating that stands apart, as a mark for "not rated" does."""
        if "rating" not in self.columns or self.options.not_rated or self.options.settings.scale:
            return
        tally = "select rating, count(*) from events where rating is not null group by 1 order by 1"
        low, high = (db.execute(f"{tally} {order} limit 4").fetchall() for order in ("asc", "desc"))
        if len(low) < 3 or (len(low) == 3 and low[1][0] <= 1):  # Such as -1, 0 and 1.
            return
        (lowest, count), (second, next_count) = low[:2]
        # More zeros than chance would give, by three standard deviations.
        spike = lowest == 0 and count > 1.5 * next_count + 3 * (next_count + 1) ** 0.5
        apart = lowest == 0 and count >= MANY and second > 2 * (low[2][0] - second)
        marks = [lowest] if spike or apart or lowest < 0 <= second else []
        marks += [x for (x, _), (inner, _), *_ in (low, high) if abs(x) in _MARKS and abs(x) > 2 * abs(inner)]
        for mark in marks:
            cause = f'The rating {mark:g} in {self.sheet.label(self.columns["rating"])} may mean "not rated"'
            self.ask(
                cause, f"say --not-rated {mark:g} to read it as an interaction, or else --not-rated none"
            )
