"""What the engine asks of a model."""

from freshrec_workers.data.arrays import Array, Indices


class Model:
    """Owns its arrays, as columns of the tables in `Data`, and overrides the steps that concern it.

    Events come in runs of one to a few thousand. For each run the engine calls `added`, then `before`,
    then changes the rows, then calls `learn`. Every worker does so for every event, its own or not.
    """

    def added(self, users: Indices, items: Indices) -> None:
        """These indices are new, or given out again. A load may overwrite stored columns afterwards."""

    def before(self, run: Array, upcoming: Array, backlog: int) -> None:
        """A `run` of FACTs is about to be merged, of which the `upcoming` ones will add entries. `backlog`
        more events are known to follow."""

    def learn(self, changes: Array) -> None:
        """The rows have just taken these CHANGEs. An erase comes as the removal of each entry."""

    def shown(self, impressions: Array) -> None:
        """These FACTs of the kind SHOWN are new among their users' impressions."""

    def described(self, users: Indices, items: Indices) -> None:
        """These users or items have a new description, or were hidden or shown."""

    def forget(self, users: Indices, items: Indices) -> None:
        """These users or items, which have no entry or description by now, are gone. Their own columns are
        reset afterwards, and their indices will be given to others."""

    def derive(self) -> None:
        """Make anew all that is not stored, from the rows and descriptions: after a load, which calls
        neither `learn` nor `described`, and after `learn` when the scale has changed what a like is."""

    def polish(self) -> bool:
        """Use a millisecond of idle time, marking as dirty what changes. Say whether there was work."""
        return False
