"""Turns a fetch of `topic` into checked events and rejects. No record can make it fail."""

import time
from typing import Any

from freshrec.errors import InvalidEventError
from freshrec.event_types import USUAL_TYPES, EventTypes
from freshrec.events import check, date_by_arrival
from freshrec_workers.sources.own import OwnRecords
from freshrec_workers.store.layout import EventBatch, Reject


class Decoder:
    def __init__(
        self, fields: dict[str, str], scale: tuple[float, float] | None, types: EventTypes = USUAL_TYPES
    ) -> None:
        self._scale, self._types, self._records = scale, types, OwnRecords(fields, types)
        self.ignored = self._records.ignored

    def decode(self, partition: int, records: list[Any]) -> tuple[EventBatch, list[Reject]]:
        batch, rejects = EventBatch(partition, [], []), []
        add_offset, add_event, event_of = batch.offsets.append, batch.events.append, self._records.event
        scale, types, now = self._scale, self._types, time.time()
        for record in records:
            try:
                event: Any = check(event_of(record.value), scale, now, types)
            except InvalidEventError as error:
                rejects.append(Reject(str(error), partition, record.offset, now))
                continue
            stamped = record.timestamp / 1000
            if event.ts is None or event.ts > stamped or stamped > now:
                # The record's timestamp is its producer's clock, which may be ahead as well.
                date_by_arrival(event, stamped if stamped > 0 else now)
                date_by_arrival(event, now)
            add_offset(record.offset)
            add_event(event)
        return batch, rejects
