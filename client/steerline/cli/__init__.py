"""The `steerline` command."""

import gc
import io
import os
import sys

import typer

from steerline.cli.commands import app
from steerline.cli.terminal import print_note


def main() -> None:
    # gRPC's own log lines would stand beside the one line that explains an error.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # By default, a tenth of the time for a large table goes on looking for cycles among its rows.
    gc.set_threshold(20_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="steerline", standalone_mode=False))
    except typer.TyperException as error:
        print_note(f"error: {error.format_message()}")
        sys.exit(error.exit_code)
    except OSError as error:
        print_note(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
        sys.exit(1)
    finally:
        # Python would otherwise walk every imported object once more, on its way out.
        gc.freeze()
