"""A sample of a sheet's rows, and what the values in each column look like."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite, remainder

from freshrec.conditions import as_number
from freshrec_workers.files.database import Database
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.files.values import cell

ROWS = 1000
MANY = 20  # Fewer values say nothing about their distribution.

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{2,4}}([ T].*)?|(\w+,? )?(\d\d?[ -])?{_MONTH}[ -](\d\d?,? )?\d\d[\d:].*"
DATE = re.compile(_DATE, re.IGNORECASE).fullmatch
# Unix time since 1989, in seconds or a finer unit, or a date written as digits.
TIME = re.compile(
    rf"{_DATE}|([6-9]|1\d)\d{{8}}(\d{{3}})*([.,]\d+)?|(19|20)\d\d[01]\d[0-3]\d(\d{{6}})?", re.I
).fullmatch
NUMBER = re.compile(r"[-+\u2212]?(\d{1,3}([,.'\s]\d{3})+|\d*)([.,]?\d+|(?<=\d))([eE][-+]?\d+)?").fullmatch
SMALL = re.compile(r"-?(\d([.,]\d+)?|10([.,]0+)?)").fullmatch
_YES = "true|yes|[ty1]|up|positive|recommended"
YES = re.compile(_YES, re.IGNORECASE).fullmatch
YES_OR_NO = re.compile(rf"{_YES}|false|no|[fn0]|down|negative|not recommended", re.IGNORECASE).fullmatch
# The name of a column in which a yes counts against the item.
AGAINST = re.compile(r"(?i)(dis|un)lik|hated?$|skip|negativ|reject|returned|cancel|refund|remov|delet").search
NESTED = re.compile(r"[\[{].*[\]}]|[\[{].{299}", re.DOTALL).fullmatch  # A list or object, perhaps cut short.


class Values(list[str]):
    """What a column's sampled cells hold, without the gaps."""

    def are(self, test: Callable[[str], object], share: float = 0.9) -> bool:
        return sum(bool(test(text)) for text in self) > share * len(self)

    @property
    def distinct(self) -> int:
        return len(set(self))

    @property
    def numbers(self) -> list[float]:
        return [x for text in self if (x := as_number(text.replace(",", "."))) is not None]

    def finer_than(self, step: float) -> bool:
        """Whether many are numbers that lie between the multiples of `step`."""
        return sum(abs(remainder(x, step)) > 1e-6 for x in self.numbers if isfinite(x)) > 0.3 * len(self)


@dataclass(frozen=True)
class Sample:
    rows: list[tuple[str | None, ...]]
    numbers: list[int]  # Each row's place in the file.
    columns: list[Values]


def sample_of(db: Database, sheet: Sheet, flaw: str = "flaw") -> Sample:
    """From all over the file, which may be sorted."""
    cells = ", ".join(f"left({cell(sheet, at)}, 300)" for at in range(sheet.width))
    drawn = f"from {sheet.rows} where ({flaw}) is null order by hash(n) limit {ROWS}"
    found = db.execute(f"select n, {cells} from ({drawn}) order by n").fetchall()
    columns = [Values(row[at + 1] for row in found if row[at + 1]) for at in range(sheet.width)]
    return Sample([row[1:] for row in found], [row[0] for row in found], columns)
