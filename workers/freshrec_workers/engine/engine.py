"""Takes facts and descriptions into the data, and has the models learn from what changed."""

from collections.abc import Callable, Collection

import numpy as np

from freshrec.settings import EngineSettings
from freshrec.settings.events import seconds_in
from freshrec_workers.data.arrays import MICROSECONDS, NEVER, SHOWN, Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.entries import newest_entry
from freshrec_workers.data.merging import CHANGED, EXPIRED
from freshrec_workers.models.model import Model
from freshrec_workers.models.ranking.ranker import Ranker
from freshrec_workers.models.rating.predictors import Predictors

_LOAD_RUN = 1 << 20
_NONE = indices([])


class Engine:
    """`newest` is the time of the newest interaction, from which retention counts back. `dropped_tags`
    collects the tags that have lost their last item, for whoever publishes their lists to take."""

    def __init__(self, settings: EngineSettings, lists: bool = True, ratings: bool = True) -> None:
        """Without `lists`, the ranker learns nothing, and without `ratings` the models of ratings do not."""
        self.settings = settings
        self.data = Data(settings.scale)
        self.predictors = Predictors(self.data, settings)
        of_ratings = self._stored()
        self.ranker = Ranker(self.data, settings, self.predictors)
        # By model, the names of its stored columns and learned arrays.
        self.stored = {"ratings": of_ratings, "ranking": self._stored() - of_ratings}
        self._models: list[Model] = [self.predictors] if ratings else []
        self._models += [self.ranker] if lists else []
        self._retention = settings.retention and round(seconds_in(settings.retention) * MICROSECONDS)
        self.newest = NEVER
        self.dropped_tags: set[str] = set()

    def subscribe(self, listener: Model) -> None:
        """Tell something outside the engine all that the models are told."""
        self._models.append(listener)

    def add(self, users: list[str], items: list[str]) -> tuple[Indices, Indices]:
        """Give indices to ids that are not known yet."""
        new_users = self.data.add_users(users) if users else _NONE
        new_items = self.data.add_items(items) if items else _NONE
        for model in self._models:
            model.added(new_users, new_items)
        return new_users, new_items

    def learn(self, facts: Array, backlog: int = 0, limited: bool = False) -> Array:
        """Merge facts and learn from them; return each one's outcome. `backlog` more are known to follow."""
        outcomes, matrix = np.empty(len(facts), np.uint8), self.data.matrix
        start = 0
        while start < len(facts):
            stop = start + self.ranker.sampler.run_length(len(facts) - start + backlog)
            run, its_outcomes = facts[start:stop], outcomes[start:stop]
            upcoming = matrix.upcoming(run)
            for model in self._models:
                model.before(run, upcoming, max(len(facts) - stop, 0) + backlog)
            self._teach(matrix.merge(run, its_outcomes, limited))
            any_shown = self._advance(run)
            if any_shown and len(shown := run[(run["kind"] == SHOWN) & (its_outcomes == CHANGED)]):
                for model in self._models:
                    model.shown(shown)
            start = stop
        return outcomes

    def admit(self, facts: Array, described: dict[int, Description]) -> None:
        """Take in what is stored of users who were not in memory. Models count it, but it is no news."""
        self._teach(self.data.matrix.merge_stored(facts.take(np.argsort(facts["ts"], kind="stable"))))
        if described:
            self.describe(described, {})

    def describe(self, users: dict[int, Description], items: dict[int, Description]) -> tuple[list[int], ...]:
        """Merge descriptions; return the users and the items for which something was new."""
        data = self.data
        changed = (
            [user for user, metadata in users.items() if data.user_descriptions.merge(user, metadata)],
            [item for item, metadata in items.items() if data.item_descriptions.merge(item, metadata)],
        )
        self._described(indices(changed[0]), indices(changed[1]))
        if removed := self._note_removals(changed[1]):
            self._purge(data.matrix.removals(indices(removed)))
        return changed

    def hide_expired(self) -> Indices:
        """Hide the items whose `expires` has passed since the last call, and return them. It is cheap."""
        if len(items := self.data.item_descriptions.hide_expired()):
            self._described(_NONE, items)
        return items

    def forget(self, users: Indices, items: Indices = _NONE) -> None:
        """Take users, and items that no fact is about, out of the data and of every model."""
        data = self.data
        self._teach(data.matrix.clear(users))
        data.user_descriptions.drop(users)
        data.item_descriptions.drop(items)
        self._described(users, items)
        for model in self._models:
            model.forget(users, items)
        data.users.retire(users)
        data.items.retire(items)

    def forget_descriptions(self, items: Indices) -> None:
        """Make these items as if they had never been described."""
        descriptions = self.data.item_descriptions
        descriptions.drop(items)
        for column in (
            descriptions.given,
            descriptions.hidden,
            descriptions.expires,
            self.data.matrix.removed,
        ):
            column.values[items] = column.fill
        self._described(_NONE, items)

    def expire(
        self, holds: Callable[[str], bool] = lambda item: True, in_use: Array | None = None
    ) -> dict[int, str]:
        """Purge the facts that have expired, and forget the items of which nothing is left. Return those.

        This reads every row, so it is for spare time. Each replica does it for itself, but only the one
        that `holds` an item's shard may give up its description. Items that are `in_use` elsewhere stay.
        """
        data, matrix = self.data, self.data.matrix
        mentioned = self.purge()
        size, descriptions = len(data.items), data.item_descriptions
        listed = descriptions.given.values[:size] & (descriptions.expires.values[:size] >= matrix.cutoff)
        # A removal is remembered for as long as the events that it removes could come again.
        needed = listed | mentioned | (matrix.removed.values[:size] > matrix.cutoff)
        needed |= False if in_use is None else in_use[:size] > 0
        unused = np.flatnonzero(~needed & (data.rows.items["size"][:size] == 0)).tolist()
        ids = data.items.ids
        forgotten = {
            item: ids[item]
            for item in unused
            if ids[item] and (item not in descriptions.of or holds(ids[item]))
        }
        if forgotten:
            self.forget(_NONE, indices(list(forgotten)))
        return forgotten

    def purge(self) -> Array:
        """Drop the facts that have expired. Return whether a mark or an impression is left of each item."""
        purges, mentioned = self.data.matrix.expired()
        self._purge(purges)
        return mentioned

    def recycle(self) -> None:
        """Let new ids have the indices of those that were forgotten."""
        data = self.data
        for table in (
            data.users,
            data.items,
            data.user_descriptions.tag_table,
            data.item_descriptions.tag_table,
        ):
            table.recycle()

    def restore(self, facts: Array, relearn: Collection[str] | bool) -> None:
        """Take the stored facts into an empty engine. `relearn` names the models, as in `stored`, whose
        stored columns are not in place; True is all of them."""
        matrix, everyone = self.data.matrix, self._models
        if not isinstance(relearn, bool):
            named = {"ratings": self.predictors, "ranking": self.ranker}
            self._models = [model for name, model in named.items() if name in relearn]
        self._note_removals(list(self.data.item_descriptions.of))
        self._advance(facts)
        matrix.reserve(facts)
        order = np.argsort(facts["ts"], kind="stable")
        for start in range(0, len(facts), _LOAD_RUN):
            run = facts.take(order[start : start + _LOAD_RUN])
            if relearn:
                outcomes = self.learn(run, backlog=len(facts) - start - len(run))
                self.data.purged.values[run["user"][outcomes == EXPIRED]] = True
            else:
                self._count(matrix.merge_stored(run))
        self._models = everyone
        self._derive()

    def polish(self) -> bool:
        """Use a little idle time, and say whether there was anything to use it on."""
        return any(model.polish() for model in self._models)

    def _stored(self) -> set[str]:
        columns = (*self.data.users.columns.items(), *self.data.items.columns.items())
        return {*self.data.learned, *(name for name, column in columns if column.stored)}

    def _advance(self, facts: Array) -> bool:
        """Move `newest` and the cutoff on. Say whether any of the facts is an impression."""
        self.newest, shown = newest_entry(facts, self.newest)
        if self._retention and self.newest != NEVER:
            self.data.matrix.cutoff = self.newest - self._retention
        return shown

    def _note_removals(self, items: list[int]) -> list[int]:
        metadata, times = self.data.item_descriptions.of, self.data.matrix.removed.values
        removed = [item for item in items if metadata[item].removed_ts > times[item]]
        times[removed] = [metadata[item].removed_ts for item in removed]
        return removed

    def _purge(self, purges: Array) -> None:
        self.data.purged.values[purges["user"]] = True
        self._teach(self.data.matrix.merge(purges, np.empty(len(purges), np.uint8), limited=False))

    def _described(self, users: Indices, items: Indices) -> None:
        for model in self._models:
            model.described(users, items)
        self.data.user_descriptions.retire_unused_tags()
        self.dropped_tags.update(self.data.item_descriptions.retire_unused_tags())

    def _teach(self, changes: Array) -> None:
        if not len(changes):
            return
        likes_moved = self._count(changes)
        for model in self._models:
            model.learn(changes)
        if likes_moved:
            self._derive()

    def _count(self, changes: Array) -> bool:
        self.data.clock += len(changes)
        return self.data.learn_scale(changes)

    def _derive(self) -> None:
        for model in self._models:
            model.derive()
