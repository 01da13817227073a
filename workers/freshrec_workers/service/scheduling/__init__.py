"""Decides what a worker does next, with no I/O."""
