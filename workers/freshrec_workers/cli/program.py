"""What all commands share: registration, help, and the way they end."""

import os
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from freshrec.errors import FreshrecError
from freshrec_workers.cli.options import with_settings
from freshrec_workers.cli.output import warn

NEGATIVE_NUMBER = re.compile(r"-\.?[0-9][0-9.eE+-]*")
_UsageError: Any = typer.BadParameter.__base__  # Typer gives it no public name.
ABOUT = """A streaming recommender: ratings in through Kafka, fresh top-k lists out of Redis.

Exit status: 0 done, 1 failed or unhealthy, 2 called wrongly.

Examples:
  freshrec demo
  freshrec up --detach
  freshrec load ratings.csv --wait
  freshrec get 42
"""


class Program:
    def __init__(self) -> None:
        # A traceback's local variables could hold secrets, so it stays plain.
        self.app = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode="rich")
        self.app.callback(help=_help(ABOUT))(_version_option)

    def add(self, command: Callable[..., None], panel: str) -> None:
        """Register a function as the command of that name, under a heading of `--help`."""
        help = _help(command.__doc__ or "")
        self.app.command(cls=_Command, help=help, rich_help_panel=panel)(with_settings(command))

    def __call__(self) -> None:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            try:
                status = self.app(sys.argv[1:] or ["--help"], prog_name="freshrec", standalone_mode=False)
                sys.exit(status if sys.argv[1:] else 2)
            finally:
                sys.stdout.flush()
        except _UsageError as error:
            command = error.ctx.command_path if error.ctx else "freshrec"
            warn(f"{' '.join(error.format_message().split())} (see `{command} --help`)")
            sys.exit(2)
        except typer.Abort:
            sys.exit(1)
        except FreshrecError as error:
            warn(str(error))
            sys.exit(2 if isinstance(error, ValueError) else 1)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
            sys.exit(1)


class _Command(TyperCommand):
    """Takes `-3.5` as an argument, and still refuses a mistyped option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = {name for option in self.get_params(ctx) for name in (*option.opts, *option.secondary_opts)}
        before_end = args[: args.index("--")] if "--" in args else args
        unknown = [arg for arg in before_end if arg.startswith("-") and arg.partition("=")[0] not in known]
        ctx.ignore_unknown_options = all(NEGATIVE_NUMBER.fullmatch(arg) for arg in unknown)
        return super().parse_args(ctx, args)


def _help(docstring: str) -> str:
    """Keep the lines of the examples apart, which would be joined like a paragraph's."""
    return re.sub(r"(?m)^( *)(Examples?:)", "\\1\b\n\\1\\2", docstring)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"freshrec {version('freshrec')}")
        raise typer.Exit


def _version_option(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
