"""Chooses the columns of a catalogue, and asks where its ids do not meet the events' items."""

import re
from collections.abc import Callable

from freshrec_workers.files.columns import NAMES, assign, choices, find, plain
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.plausibility import Layout
from freshrec_workers.files.sample import DATE, MANY, NUMBER, Sample
from freshrec_workers.files.sheet import Sheet

Ids = Callable[[int], set[str]]  # All the values in a column of the catalogue.

_LEAST_SHARED = 0.2  # Of the ids in whichever file has fewer.
_LINK_OR_PRICE = re.compile(
    r"(?i)https?://.*|\S+\.(jpe?g|png|gif|webp)|[$€£¥₹] ?[\d.,]+|[\d.,]+ ?€"
).fullmatch
_CODE = re.compile(r"\S*\d\S*").fullmatch


def id_column(
    file: str, sheet: Sheet, flag: str | None, ids: Ids, rated: set[str], events: Layout | None
) -> int:
    """Of the columns that are named like an id, the one whose values are the events' items."""
    own = events.sheet.label(events.columns["item"]) if events else "item"
    names, (exact, *usual, titles) = [plain(name) for name in sheet.names or []], NAMES["item"]
    groups = [{plain(own)}, exact, {"id"}.union(*usual), titles if rated else set()]
    ranked = [[at for at, name in enumerate(names) if name in group] for group in groups]
    if flag or not names:
        ranked = [[find("--items-id", flag, sheet) if flag else 0]]
    if not rated:
        if len(named := next(filter(None, ranked), [])) != 1:
            raise FileError(f"Name the column of ids in {file} with --items-id; {choices(sheet)}.")
        return named[0]
    counts = {at: len(ids(at) & rated) for found in ranked for at in found}
    likeliest = [max(found, key=counts.__getitem__) for found in ranked if found]
    at = next((at for at in likeliest if counts[at] >= 0.9 * max(counts.values())), 0)
    found, shared, fewer = ids(at), counts.get(at, 0), min(len(ids(at)), len(rated))
    cause = f"Only {shared:,} of the events' {len(rated):,} items are in {sheet.label(at)} of {file}"
    if len(_loosely(found) & _loosely(rated)) > 1.1 * len(found & rated) and not (flag and shared):
        raise FileError(f"{cause}; more differ by leading zeros or letter case: save both with ids as text.")
    enough = shared > (0 if flag else _LEAST_SHARED * fewer)
    if events and not events.options.item:
        hits = [sum(text in found for text in values) for values in events.sample.columns]
        item, user = events.columns["item"], events.columns.get("user")
        for other, values in enumerate(events.sample.columns):
            alike = names and plain(events.sheet.label(other)) == names[at]
            # Numbers meet by chance, so they count only where the user and the item may be swapped.
            telling = not values.are(NUMBER) or (other == user and not (shared or events.sheet.names))
            if hits[other] > hits[item] and (alike or (telling and not enough)):
                swap = f" --user {events.flag(item)}" if other == user else ""
                events.ask(cause, f"say --item {events.flag(other)}{swap}, whose values it describes")
    if enough:
        return at
    best = max(range(sheet.width), key=lambda other: len(ids(other) & rated))
    if len(ids(best) & rated) > 0.8 * fewer:
        raise FileError(f"{cause}: say --items-id {best + 1} if {sheet.label(best)} has the ids.")
    raise FileError(f"{cause}: check that the files belong together, or load --items alone.")


def other_columns(name: str, sheet: Sheet, sample: Sample, item: int, options: FileOptions) -> dict[str, int]:
    given = {"title": options.items_title, "tags": options.items_tags, "hidden": options.items_hidden}
    columns = assign({"item": str(item + 1), **given, "expires": None, "vector": None}, sheet, "--items-")
    if sheet.names:
        return columns
    # With no header, the first words are the title. Tags follow them at once, or have bars between them.
    values = sample.columns
    words = [at for at in range(sheet.width) if values[at] and at not in columns.values()]
    words = [at for at in words if not any(map(values[at].are, (NUMBER, DATE, _LINK_OR_PRICE)))]
    barred = [at for at in words if values[at].are(lambda text: "|" in text, 0.3)]
    if words and not given["title"] and words[0] not in barred:
        title = columns["title"] = words.pop(0)
        likelier = [at for at in words if not (_recur(values[at]) or values[at].are(_CODE))]
        if len(values[title]) >= MANY and (
            (tags := values[title].distinct < len(values[title]) / 2)
            or (likelier and values[title].are(_CODE))
        ):
            raise FileError(
                f"The titles in column {title + 1} of {name}, such as {values[title][0]!r}, look like "
                f"tags or codes: say --items-title {likelier[0] + 1 if likelier else 'none'}"
                f"{f' --items-tags {title + 1}' if tags else ''}, or else --items-title {title + 1}."
            )
    if not given["tags"]:
        after = [at for at in words[:1] if at == columns.get("title", at - 1) + 1]
        for at in (barred or after)[:1]:
            if len(values[at]) >= MANY and not _recur(values[at]):
                raise FileError(
                    f"The tags in column {at + 1} of {name}, such as {values[at][0][:40]!r}, hardly recur: "
                    f"say --items-tags none, or else --items-tags {at + 1}."
                )
            columns["tags"] = at
    return columns


def _recur(cells: list[str]) -> bool:
    tags = [tag.strip() for cell in cells for tag in re.split("[|;,]", cell)]
    return len(set(tags)) < 0.9 * len(tags)


def _loosely(ids: set[str]) -> set[str]:
    return {id_.lstrip("0").casefold() for id_ in ids}
