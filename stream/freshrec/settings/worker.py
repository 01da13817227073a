"""Settings for the worker process."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from freshrec.settings.base import Group

_UNITS = {"MB": 10**6, "GB": 10**9, "TB": 10**12, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
LEAST_MEMORY = 600 * 2**20


def bytes_in(size: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT]B|[MGT]i)(?:(?<=i)B)?", size)
    if not match or (count := int(float(match[1]) * _UNITS[match[2]])) < LEAST_MEMORY:
        raise ValueError("should be a size of at least 600MiB, such as 2GiB")
    return count


def _size(text: str) -> str:
    bytes_in(text)
    return text


class WorkerSettings(Group):
    worker_memory: Annotated[str, AfterValidator(_size)] | None = None
    """The most memory that a worker or a server takes, such as `2GiB`. Unset, nine tenths of its container's
    limit, or else three quarters of the machine's memory."""
    fields: dict[str, str] = Field(default_factory=dict)
    """Where an existing topic keeps each field of an event, such as `fields.rating = "payload.score"`."""
    http_host: str = "127.0.0.1"
    """The address on which a worker serves /metrics, /live and /ready."""
    http_port: int = Field(0, ge=0, le=65535)
    """Its port. 0 takes a free one, which `status` shows."""
    log_format: Literal["text", "json"] = "text"
    """How a worker writes its log."""
