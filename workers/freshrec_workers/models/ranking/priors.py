"""The weights that the learned ranker starts from. `python -m benchmarks.priors` fits them."""

GATES = ("always", "stranger", "history", "session", "absence", "now", "dormant")

# The last gate's weights are chosen, not fitted. Few users come back after most of a store's history, so
# little can be learned of them, and they would all get the same new hits. Their own tastes lead instead.
DORMANT = {
    "attention-100": -0.15,
    "attention-400": -0.35,
    "attention-6400": -0.3,
    "attention-50000": -0.1,
    "trending": -0.2,
    "novelty": -0.15,
    "missed": -0.15,
    "niche": 0.2,
    "transitions-lift": 0.4,
    "tags-recent": 0.2,
}

# By feature, then by each of the other gates. A feature with no row starts from its signal's weight.
PRIORS: dict[str, tuple[float, ...]] = {
    "attention-100": (0.0, 0.06, 0.08, -0.05, 0.06, 0.01),
    "attention-400": (0.26, 0.09, 0.01, -0.07, 0.09, -0.09),
    "attention-1600": (-0.08, 0.05, -0.04, -0.02, 0.05, 0.0),
    "attention-6400": (0.13, -0.01, 0.07, 0.03, 0.11, 0.02),
    "attention-50000": (-0.04, 0.01, -0.05, -0.12, 0.1, -0.05),
    "trending": (0.21, -0.03, 0.04, 0.08, 0.0, -0.07),
    "likes-16000": (-0.27, -0.12, 0.08, 0.11, -0.09, 0.07),
    "first-likes": (0.45, 0.53, -0.36, 0.01, 0.05, -0.02),
    "popular": (-0.17, -0.09, -0.04, -0.02, -0.08, 0.01),
    "like-share": (0.46, 0.01, -0.11, -0.04, 0.07, -0.06),
    "mean-rating": (0.54, 0.05, -0.05, -0.01, -0.04, -0.04),
    "novelty": (0.13, -0.08, 0.11, -0.08, -0.01, 0.03),
    "missed": (0.22, 0.0, 0.19, 0.21, -0.1, 0.16),
    "neighbours": (0.41, 0.0, 0.08, 0.0, 0.0, -0.05),
    "neighbours-lift": (0.02, 0.0, -0.1, -0.07, 0.04, -0.12),
    "together": (0.16, 0.0, 0.13, -0.06, 0.0, 0.11),
    "together-lift": (0.37, 0.0, 0.06, 0.02, -0.04, 0.05),
    "transitions": (0.12, 0.0, -0.01, 0.01, -0.1, 0.19),
    "transitions-lift": (0.64, 0.0, 0.15, 0.15, -0.21, 0.12),
    "factors-recent": (0.24, 0.0, 0.15, 0.04, -0.08, 0.04),
    "factors": (1.12, 0.0, 0.25, -0.06, 0.2, -0.07),
    "niche": (-0.02, 0.0, 0.01, -0.02, 0.03, 0.11),
    "tags-recent": (0.17, 0.0, -0.03, 0.12, -0.11, 0.05),
    "tags": (0.51, 0.0, -0.03, -0.08, 0.11, -0.02),
    "words-recent": (-0.09, 0.0, 0.22, 0.05, -0.07, 0.07),
    "words": (0.64, 0.0, 0.3, 0.09, -0.03, 0.08),
    "repeats": (1.32, 0.0, -0.17, -0.09, 0.07, -0.07),
    "repeats-last": (-0.32, 0.0, 0.1, -0.09, 0.09, 0.06),
    "repeats-recent": (0.59, 0.0, -0.13, -0.11, -0.04, 0.03),
    "repeats-fresh": (0.0, 0.0, -0.09, -0.04, -0.01, -0.02),
    "repeats-count": (0.46, 0.0, -0.24, -0.07, 0.14, 0.02),
    "repeats-viewed": (-0.68, 0.0, -0.22, -0.05, 0.03, 0.15),
    "repeats-in-cart": (0.42, 0.0, -0.02, 0.01, 0.03, -0.01),
    "repeats-bought": (-0.01, 0.0, 0.03, -0.15, 0.1, -0.17),
}
