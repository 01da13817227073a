"""The groups of settings, put together."""

import json
import re
from typing import Any, Self

from pydantic import field_validator, model_validator

from freshrec.events import FIELDS
from freshrec.settings.api import ApiSettings
from freshrec.settings.connection import ConnectionSettings
from freshrec.settings.events import EventSettings
from freshrec.settings.lists import ListSettings
from freshrec.settings.ratings import RatingSettings
from freshrec.settings.topics import SourceSettings
from freshrec.settings.worker import WorkerSettings


class EngineSettings(ListSettings, RatingSettings, EventSettings):
    """What the engine needs. It is made from keywords alone, never from the environment."""

    @field_validator("scale", mode="before")
    @classmethod
    def _low_and_high(cls, value: Any) -> tuple[float, float] | None:
        if value is None:
            return None
        try:
            low, high = map(float, value.strip("[] ").split(",") if isinstance(value, str) else value)
        except (TypeError, ValueError):
            raise ValueError("should be the lowest and the highest rating, such as 1,5") from None
        if not low < high:
            raise ValueError("should have the lowest rating first and a higher one second, such as 1,5")
        return low, high


class Settings(ApiSettings, WorkerSettings, SourceSettings, EngineSettings, ConnectionSettings):
    """All settings. `load_settings` fills them from flags, the environment and freshrec.toml."""

    @field_validator("fields")
    @classmethod
    def _fields_of_an_event(cls, fields: dict[str, str]) -> dict[str, str]:
        for name, path in fields.items():
            if name not in FIELDS:
                raise ValueError(f"an event has no field {name!r}; use {', '.join(FIELDS)}")
            if not all(path.split(".")) or re.search(r"\[[\d*]*\]|\|\||^'.*'$", path):
                raise ValueError(
                    f"{name} should be a name, or names with dots between them; only a source takes JMESPath"
                )
        return fields

    @model_validator(mode="after")
    def _sources_are_other_topics(self) -> Self:
        if self.topic in self.sources:
            raise ValueError(f"sources: {self.topic} is freshrec's own topic; give `topic` another name")
        return self

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some settings changed."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def environment(self) -> dict[str, str]:
        """The FRESHREC_ variables that give another process these settings. They hold the secrets."""
        values = self.model_dump(mode="json", include=self.model_fields_set | {"home"}, exclude_none=True)
        return {
            f"FRESHREC_{name.upper()}": str(value) if isinstance(value, str) else json.dumps(value)
            for name, value in values.items()
        }
