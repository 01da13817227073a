"""The weights that the learned ranker starts from. `python -m benchmarks.priors` fits them."""

GATES = ("always", "stranger", "history", "session", "absence", "now")

# By feature, then by gate. A feature with no row starts from the weight that its signal gives it.
PRIORS: dict[str, tuple[float, ...]] = {}
