"""How much faster `Recommender` learns from a data frame than from dicts."""

from collections.abc import Iterator
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.figures import Figure, spread
from benchmarks.generated import generated
from benchmarks.rig import Rig, timed
from freshrec_workers import Recommender

ROWS = 1_000_000


def measure(rig: Rig) -> Iterator[Figure]:
    history = generated(ROWS)
    frame = pd.DataFrame(
        {
            "user": np.array(history.user_ids)[history.users],
            "item": np.array(history.item_ids)[history.items],
            "rating": history.ratings,
            "ts": history.ts,
        }
    )
    dicts = frame.to_dict("records")
    for events in (frame[:5000], dicts[:5000]):  # Loads the kernels.
        Recommender().apply(events)
    from_frame = [timed(lambda: Recommender().apply(frame)) for _ in range(rig.repeats)]
    for how, events in (
        ("already made", lambda: dicts),
        ("made by `to_dict`", lambda: frame.to_dict("records")),
    ):
        from_dicts = [timed(lambda events=events: Recommender().apply(events())) for _ in range(rig.repeats)]
        yield Figure(
            f"A million rows learned from a pandas frame; from dicts {how}, s",
            f"{spread(from_frame, '.1f')}; {spread(from_dicts, '.1f')}",
            target="twice as fast",
            met=2 * median(from_frame) <= median(from_dicts),
        )
