"""Where settings come from: a flag beats FRESHREC_<NAME>, which beats freshrec.toml."""

import json
from pathlib import Path
from typing import Any, get_origin

from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, TomlConfigSettingsSource

from freshrec.errors import SettingsError
from freshrec.settings.base import require_known
from freshrec.settings.groups import Settings

FILE = "freshrec.toml"
VARIABLE = "FRESHREC_"


class _Readable(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, defer_build=True)


def load_settings(**flags: Any) -> Settings:
    """The effective settings. A flag that is None was not given."""
    return load_with_origins(flags)[0]


def given_or_loaded(settings: Settings | None, flags: dict[str, Any]) -> Settings:
    """A client's settings: those that it was given, or else the effective ones, with its flags on top."""
    return settings.replace(**flags) if settings else load_settings(**flags)


def load_with_origins(flags: dict[str, Any]) -> tuple[Settings, dict[str, str]]:
    """The effective settings, and where each one that is not a default came from."""
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    given = [
        *((name, value, FILE) for name, value in _from_file().items()),
        *_from_environment(),
        *((name, value, "flag") for name, value in flags.items() if value is not None),
    ]
    for path, value, origin in given:
        name, dot, key = path.partition(".")
        require_known(name, Settings.model_fields, "" if origin == "flag" else f" in {origin}")
        value = {key: value} if dot else _decoded(name, value)
        if isinstance(value, dict) and isinstance(values.get(name), dict):
            value = values[name] | value
        values[name], origins[name] = value, origin
    try:
        return Settings(**values), origins
    except SettingsError as error:
        origin = origins.get(str(error).partition(":")[0], "flag")
        raise SettingsError(f"{error}" if origin == "flag" else f"{error} (set in {origin})") from None


def _from_file() -> dict[str, Any]:
    try:
        return TomlConfigSettingsSource(_Readable, Path(FILE)).toml_data
    except (ValueError, OSError) as error:
        raise SettingsError(f"{FILE} cannot be read: {error}; mend it, and save it as plain UTF-8") from None


def _from_environment() -> list[tuple[str, str, str]]:
    """Each variable's setting, value and name. FRESHREC_FIELDS__RATING stands for `fields.rating`."""
    known = [VARIABLE + name.upper() for name in Settings.model_fields]
    found = []
    for variable, value in sorted(EnvSettingsSource(_Readable, case_sensitive=True).env_vars.items()):
        if variable.startswith(VARIABLE) and value:
            path = variable.replace("__", ".", 1)
            require_known(path.partition(".")[0], known, what="variable")
            found.append((path.removeprefix(VARIABLE).lower(), value, variable))
    return found


def _decoded(name: str, value: Any) -> Any:
    """Flags and variables are text, in which a list or a table is written as JSON."""
    annotation = Settings.model_fields[name].annotation
    if isinstance(value, str) and get_origin(annotation) in (dict, list, tuple):
        try:
            return json.loads(value)
        except ValueError:
            raise SettingsError(f'{name}: should be JSON, such as [1, 2] or {{"a": "b"}}') from None
    return value
