"""The `freshrec` command. A command's module imports what is slow to load only when the command runs."""

import gc
import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import typer

    from freshrec_workers.cli.program import Program

# Under each heading of `--help`, the commands as module.function.
PANELS = {
    "Run": ["demo.demo", "stack.up", "stack.down", "worker.worker", "serve.serve"],
    "Send": [
        "load.load",
        "send.rate",
        "send.merge",
        "send.dismiss",
        "send.delete",
        "send.erase",
        "send.hide",
        "send.unhide",
        "send.remove",
        "preview.preview",
        "worker.wait",
    ],
    "Read": [
        "read.get",
        "recommend.recommend",
        "recommend.audience",
        "read.similar",
        "read.predict",
        "explain.explain",
        "read.user",
    ],
    "Operate": [
        "status.status",
        "top.top",
        "status.monitor",
        "rejects.rejects",
        "explain.suspects",
        "explain.weights",
        "settings.settings",
        "repair.export",
        "repair.verify",
        "repair.rebuild",
        "repair.replay",
        "repair.resume",
    ],
    "Evaluate": ["evaluate.evaluate", "tune.tune"],
}


class Main:
    @property
    def app(self) -> "typer.Typer":
        """All the commands."""
        return _program().app

    def __call__(self) -> None:
        gc.disable()  # Imports make no garbage, and looking for some slows them down.
        program = _program(*sys.argv[1:2])
        gc.freeze()
        gc.enable()
        program()


def _program(wanted: str | None = None) -> "Program":
    """A program with just the wanted command, which starts sooner; or else with all."""
    from freshrec_workers.cli.program import Program

    commands = [(*path.split("."), panel) for panel, paths in PANELS.items() for path in paths]
    program = Program()
    for module, name, panel in [command for command in commands if command[1] == wanted] or commands:
        program.add(getattr(import_module(f"freshrec_workers.cli.{module}"), name), panel)
    return program


main = Main()
