"""The accounts that are not trusted, by id."""

import msgspec
import numpy as np

from freshrec_workers.data.ids import is_visitor, public_id
from freshrec_workers.data.rows import line_entries
from freshrec_workers.data.strength import grading_of
from freshrec_workers.engine.engine import Engine
from freshrec_workers.models.ranking.bursts import IN_STEP, SAME_SIZE, SCATTERED, extreme

_LOOKS = {
    IN_STEP: "many of which look made up",
    SCATTERED: "whose other items are obscure and unrelated",
    SAME_SIZE: "that all have about the same number of items",
}


class Suspect(msgspec.Struct):
    user: str
    weight: float
    item: str
    reason: str


def suspects(engine: Engine) -> list[Suspect]:
    """The accounts that have lost their weight in other users' lists."""
    data, stats, found = engine.data, engine.ranker.stats, []
    if not stats.detector:
        return []
    accounts = stats.detector.accounts.values[: len(data.users)]
    users = np.flatnonzero(accounts["verdict"])
    for user in users.tolist():
        target, row = accounts[user]["target"], line_entries(data.rows.users[user], data.rows.entries)
        [rating] = row["rating"][row["other"] == target]
        did = "pushed" if extreme(rating, grading_of(data.scale)) > 0 else "buried"
        reason = (
            f"{did} this item in a burst of {accounts[user]['burst']:,} accounts, "
            f"made at about the same time, {_LOOKS[accounts[user]['verdict']]}"
        )
        id_, weight = data.users.ids[user], float(stats.trust.values[user])
        who = "is a visitor who " if is_visitor(id_) else ""
        found.append(Suspect(public_id(id_), weight, data.items.ids[target], who + reason))
    return found
