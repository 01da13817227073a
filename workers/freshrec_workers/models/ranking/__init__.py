"""Lists: the signals, and the learned ranker that weighs them."""
