"""Turns the records of `topic`, and of other people's topics, into checked events. No I/O."""
