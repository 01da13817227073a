"""Any kind of file as rows of text."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Sheet:
    """`rows` is an SQL relation. It has `n`, which rises through the file, and `flaw`, which says
    why a row is unusable in any case. `cells` has an expression for each column: text, or null."""

    form: str
    rows: str
    cells: list[str]
    names: list[str] | None
    whole: str = "null::varchar"  # An expression for the row as it stands in the file.
    exact: bool = False  # Whether the form tells text from numbers and nulls, so ids need no tidying.
    title_rows: int = 0
    ids: list[str] | None = None  # Like `cells`, but null for a value of a type that no id has.
    numbers: dict[int, str] = field(default_factory=dict)  # Columns that need no parsing, as doubles.

    @property
    def width(self) -> int:
        return len(self.cells)

    def label(self, column: int) -> str:
        return self.names[column] if self.names and self.names[column] else f"column {column + 1}"
