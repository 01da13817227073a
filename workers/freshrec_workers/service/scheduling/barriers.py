"""Tells when the work that a call of `wait` is waiting for is done."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from freshrec_workers.service.scheduling.queues import Queue


@dataclass
class _Barrier:
    number: int
    stages: Iterator[Sequence[Queue]]
    marks: list[tuple[Queue, float]] = field(default_factory=list)

    def advance(self) -> bool:
        """Enter each stage whose predecessor is done, and say whether the last is done too."""
        while all(queue.passed(mark) for queue, mark in self.marks):
            if (stage := next(self.stages, None)) is None:
                return True
            self.marks = [(queue, queue.mark()) for queue in stage]
        return False


class BarrierTracker:
    """The work of one stage can add to the queues of the next, so a barrier takes the stages in turn. At each
    it waits only for what was due when it got there, so a steady stream of events cannot hold it up."""

    def __init__(self, *stages: Sequence[Queue]) -> None:
        self._stages = stages
        self.waiting: deque[_Barrier] = deque()
        self.passed = self._seen = 0

    def reset(self, passed: int) -> None:
        self.waiting.clear()
        self.passed = self._seen = passed

    def note(self, number: int) -> bool:
        """Take the count of calls so far, and say whether it has changed."""
        if new := number != self._seen:
            self._seen = number
            self.waiting.append(_Barrier(number, iter(self._stages)))
        return new

    def advance(self) -> None:
        done = [barrier.advance() for barrier in self.waiting]
        while done and done.pop(0):
            self.passed = self.waiting.popleft().number
