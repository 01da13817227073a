"""Every signal that the blend weighs. Earlier ones propose first."""

from freshrec_workers.models.ranking.signals.approval import Approval
from freshrec_workers.models.ranking.signals.factors import ItemEmbeddings
from freshrec_workers.models.ranking.signals.neighbours import NeighbourVotes
from freshrec_workers.models.ranking.signals.newcomers import Newcomers
from freshrec_workers.models.ranking.signals.novelty import Novelty
from freshrec_workers.models.ranking.signals.repeats import Repeats
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.signals.tags import ItemTags
from freshrec_workers.models.ranking.signals.together import CoOccurrence
from freshrec_workers.models.ranking.signals.trending import Trending

SIGNALS: list[type[Signal]] = [
    Trending,
    Approval,
    Novelty,
    NeighbourVotes,
    CoOccurrence,
    ItemEmbeddings,
    ItemTags,
    Newcomers,
    Repeats,
]
