"""The `msi-screen` program: gathers the commands, and turns errors into messages."""

import importlib
import pkgutil
import sys

import msi_screen.cli
from msi_core.errors import InputError, MsiError, describe
from msi_screen.cli.app import REFUSED, SOME_INPUT_FAILED, app
from msi_screen.cli.terminal import errors

for _module in pkgutil.iter_modules(msi_screen.cli.__path__):
    if _module.name not in ("main", "run_report"):
        importlib.import_module(f"msi_screen.cli.{_module.name}")


def main() -> None:
    """Run the command that the arguments name."""
    try:
        app(prog_name="msi-screen")
    except (MsiError, OSError) as error:
        errors.print(f"Error: {describe(error)}", style="red")
        sys.exit(REFUSED if isinstance(error, InputError) else SOME_INPUT_FAILED)
