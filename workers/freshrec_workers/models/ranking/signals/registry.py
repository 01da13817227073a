"""Every signal that the learned ranker weighs. Earlier ones propose first."""

from freshrec_workers.models.ranking.signals.approval import Approval
from freshrec_workers.models.ranking.signals.exploration import Exploration
from freshrec_workers.models.ranking.signals.factors import ItemEmbeddings
from freshrec_workers.models.ranking.signals.fatigue import Fatigue
from freshrec_workers.models.ranking.signals.neighbours import NeighbourVotes
from freshrec_workers.models.ranking.signals.newcomers import Newcomers
from freshrec_workers.models.ranking.signals.niche import Niche
from freshrec_workers.models.ranking.signals.novelty import Novelty
from freshrec_workers.models.ranking.signals.recency import Recency
from freshrec_workers.models.ranking.signals.repeats import Repeats
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.signals.tags import ItemTags
from freshrec_workers.models.ranking.signals.together import CoOccurrence, Transitions
from freshrec_workers.models.ranking.signals.trending import Trending
from freshrec_workers.models.ranking.signals.vectors import Vectors
from freshrec_workers.models.ranking.signals.words import Words

SIGNALS: list[type[Signal]] = [
    Trending,
    Recency,
    Approval,
    Novelty,
    NeighbourVotes,
    CoOccurrence,
    Transitions,
    ItemEmbeddings,
    Niche,
    ItemTags,
    Words,
    Vectors,
    Newcomers,
    Repeats,
    Fatigue,
    Exploration,
]
