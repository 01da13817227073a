"""The options that commands share: `--json`, and flags for settings."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from freshrec.errors import SettingsError
from freshrec.settings import Settings
from freshrec.settings.sources import load_with_origins

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

FLAGS = {
    "kafka": "HOST:PORT",
    "redis": "URL",
    "topic": "NAME",
    "prefix": "NAME",
    "home": "FOLDER",
    "k": "N",
    "scale": "LOW,HIGH",
}
PANEL = "Settings"


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's `settings` parameter into flags. An `origins` one is told where each came from."""
    own = inspect.signature(command, eval_str=True).parameters
    if "settings" not in own:
        return command

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = dict(map(_assignment, arguments.pop("assignments") or []))
        flags |= {name: value for name in FLAGS if (value := arguments.pop(f"flag_{name}", None)) is not None}
        settings, origins = load_with_origins(flags)
        command(settings=settings, **arguments, **({"origins": origins} if "origins" in own else {}))

    parameters = [parameter for name, parameter in own.items() if name not in ("settings", "origins")]
    parameters += [flag for flag in _flags() if flag.name.removeprefix("flag_") not in own]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


@functools.cache
def _flags() -> list[inspect.Parameter]:
    def flag(parameter: str, kind: Any, name: str, metavar: str, help: str) -> inspect.Parameter:
        option = typer.Option(name, metavar=metavar, help=help, rich_help_panel=PANEL, show_default=False)
        return inspect.Parameter(
            parameter, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
        )

    named = [
        flag(f"flag_{name}", str | None, f"--{name}", metavar, describe(name).partition(". ")[0])
        for name, metavar in FLAGS.items()
    ]
    help = "Any setting; may be repeated. `freshrec settings` lists them."
    return [*named, flag("assignments", list[str] | None, "--set", "NAME=VALUE", help)]


def describe(name: str) -> str:
    """A setting's explanation, on one line."""
    return " ".join((Settings.model_fields[name].description or "").split())


def number_or_text(time: str) -> float | str:
    """A flag's time as an event would hold it."""
    try:
        return float(time)
    except ValueError:
        return time


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SettingsError("--set takes NAME=VALUE, such as --set exclude_seen=false")
    return name.strip().replace("-", "_"), value
