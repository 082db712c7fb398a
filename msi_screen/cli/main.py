"""The `msi-screen` program: runs a command, and turns errors into messages."""

import gc
import sys
from contextlib import AbstractContextManager, nullcontext

from msi_core.errors import InputError, MsiError, describe
from msi_screen.cli.statuses import INTERRUPTED, REFUSED, SOME_INPUT_FAILED
from msi_screen.cli.stopping import Stopper

_SLIDE_ASSAY = ("msi_screen.work.tasks", "wsi_msi.scorer", "msi_core.compiled_network")
_WORKERS_NEED = {
    "run": _SLIDE_ASSAY,
    "segment": _SLIDE_ASSAY,
    "confirm": ("msi_core.runtime", "ngs_msi.pairing"),
}


def main() -> None:
    """Run the command that the arguments name."""
    gc.set_threshold(2000, 10, 1000)  # an archive's records are many, and none is garbage
    stopper = Stopper()
    try:
        with _head_start_if_useful(sys.argv[1:]):
            from msi_screen.cli.commands import app

            app(prog_name="msi-screen")
    except (MsiError, OSError) as error:
        from msi_screen.cli.terminal import errors

        errors.print(f"Error: {describe(error)}", style="red")
        sys.exit(REFUSED if isinstance(error, InputError) else SOME_INPUT_FAILED)
    except KeyboardInterrupt:  # before typer has taken over, or after
        sys.exit(INTERRUPTED)
    except Exception:
        if stopper.is_stopping:  # an extension's import turns an interrupt into its own error
            sys.exit(INTERRUPTED)
        raise
    finally:
        stopper.begin()
        # Spares a last walk through all objects. torch's libraries would report those as leaks.
        if "torch" not in sys.modules:
            gc.freeze()


def _head_start_if_useful(words: list[str]) -> AbstractContextManager[None]:
    """Before the commands are imported, which takes as long as starting a process."""
    modules = _WORKERS_NEED.get(words[0]) if words else None
    if not modules or "--help" in words:
        return nullcontext()
    from msi_screen.work.process import head_start

    return head_start(modules)
