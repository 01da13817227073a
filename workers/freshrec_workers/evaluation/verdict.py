"""Says in plain words whether the lists beat the simple ones that need no recommender."""

import numpy as np

from freshrec_workers.evaluation.metrics import CUTOFF, Mean, Scores

YARDSTICKS = {"popular": "the most liked items of all time", "trending": "the items that are trending"}
_CLEAR = 2  # Standard errors, beyond which a difference is unlikely to be chance.
_FEW_LISTS = 200


def verdict(ranker: str, scores: dict[str, Scores]) -> str:
    own = scores[ranker]
    rival = max((name for name in YARDSTICKS if name != ranker), key=lambda name: sum(scores[name].ndcgs))
    theirs, simple = scores[rival], f"a list of {YARDSTICKS[rival]}"
    lead = Mean.of(np.subtract(own.ndcgs, theirs.ndcgs))
    if lead.error is None or abs(lead.value or 0) <= _CLEAR * lead.error:
        judgement = f"On these events, freshrec's lists are not clearly better or worse than {simple}."
    elif (lead.value or 0) < 0:
        judgement = f"On these events, freshrec's lists are worse than {simple}."
    else:
        times = f", {sum(own.ndcgs) / sum(theirs.ndcgs):.2f} times by nDCG" if any(theirs.ndcgs) else ""
        judgement = f"On these events, freshrec's lists are better than {simple}{times}."
    found = (
        f"Its top {CUTOFF} held {np.mean(own.recalls):.1%} of what users went on to choose, "
        f"against {np.mean(theirs.recalls):.1%}."
    )
    caution = f" Only {lead.count} lists were scored, so give more events." if lead.count < _FEW_LISTS else ""
    return f"{judgement} {found}{caution}"
